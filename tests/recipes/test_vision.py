"""The recipes for images: their formulas, their rounds, and a whole job from folder to export."""

import base64
import json
import re
import subprocess
import sys
from pathlib import Path

import mlflow
import pytest
from chat_server import chat_server, said
from helpers import DEVICE, outputs, planned, run_here, sets
from PIL import Image
from recipes import taught
from recipes.playing import policies
from reports import parse
from tiny_seer import QUESTION, write_squares

from coevo_core import scheduler
from coevo_core.config.validation import merge
from coevo_core.images import store
from coevo_core.images.geometry import Thing, as_json
from coevo_core.images.marks import BLANK, with_image
from coevo_core.recipe.in_memory import in_memory, play_phase
from coevo_core.recipes.catalog import configure, preset_values
from coevo_core.recipes.vision import evolmm, mstar, spatial_evo
from coevo_core.records import IMAGES, HeldOut, PoolEntry, Question, Vote
from coevo_core.sampling.reply import Reply
from coevo_core.training import fitting
from coevo_core.training.training_log import TrainingLog
from flows.pipeline import Pipeline
from flows.workspace import Params
from flows.workspace.servers import tracking_uri

TINY = (
    "model.precision=float32",
    f"compute.device={DEVICE}",
    "compute.gradient_checkpointing=false",
)
TESTED = ("--eval", "tested.csv")


def recipe_on(name, *scenes, round=1, **changes):
    recipe = configure(merge(preset_values(name, "smoke"), changes))
    pool = [
        PoolEntry(0, str(n), with_image(f"{n + 1}" * 13), None, as_json(one), kind=IMAGES)
        for n, one in enumerate(scenes)
    ]
    return in_memory(recipe, round, pool=pool)


def circles(count):
    return [Thing(kind="circle", colour="red", x=5, y=5, size=20)] * count


@pytest.fixture
def start(cli, seeing_model):
    def start(*flags, code=0, images=24):
        if not Path("pictures").exists():
            write_squares(images)
        own = ("--task", "images", "--preset", "smoke", "--model", seeing_model)
        return cli("init", "w", *own, *sets(*TINY), *flags, code=code)

    return start


def test_the_check_values_of_the_methods():
    question, vote = (
        Question(1, "q", "", None, None, "", ""),
        Vote(1, "q", "no", 0.6, 10, 0, False, 0),
    )
    reward = recipe_on("visplay").challenger_reward(question, vote, 0.125)
    assert (reward.value, reward.parts["yes_or_no"]) == (pytest.approx(0.275), 1)
    assert recipe_on("active_zero").worth(question, vote, {}) - 0.125 - 0.25 == pytest.approx(0.085)
    assert (spread := evolmm.entropy([*"aaabc"])) == pytest.approx(0.9503, abs=1e-4)
    assert evolmm.question_reward(spread) == pytest.approx(0.9897, abs=1e-4)
    assert evolmm.answer_reward(0.6, 9) == pytest.approx(0.6644, abs=1e-4)
    assert spatial_evo.weight(7, 10) == pytest.approx(0.3583, abs=1e-4)
    assert [spatial_evo.score(one, "3") for one in ("3", "4", "1", "6", "red", None)] == [
        1,
        0.3,
        0.1,
        0,
        0,
        0,
    ]
    steady, uneven = mstar.Solution(None, (0.6, 0.7), True), mstar.Solution(None, (0.9, 0.4), False)
    assert mstar.ranked([uneven, steady]) == [steady, uneven]
    assert mstar.reward_pass([[uneven, uneven, steady], [uneven]]) == 0.5


def test_the_oracle_answers_only_what_it_knows_and_pays_both_roles(seeing_model):
    update = {"train_solver_grpo": {"prompts": 1, "samples": 3}, "challenger": {"max_tokens": 99}}
    recipe = recipe_on("spatial_evo", circles(3), round=2, **update)
    asked = ["how many Circles are there?", "How many circles are left of the square?", "Circles."]
    script = {"challenger": [("Topic", asked)], "solver": [("", ["Three.", "4", "red"])]}
    rollouts = play_phase(recipe, "train", policies(recipe, seeing_model, script))
    paid = {one.reply.text: one.reward.value for one in rollouts}
    assert paid == pytest.approx(
        dict(zip([*asked, "Three.", "4", "red"], [1, 0.1, 0, 1, 0.37, 0.1], strict=True))
    )
    assert recipe.tables.counts == pytest.approx({"count_right": 1 / 3, "count_asked": 3})


def test_an_easy_problem_moves_to_a_fuller_scene_and_a_hard_one_waits(seeing_model):
    def played(*answers):
        own = {"train_solver": {"steps": 1, "examples": 2}, "filter": {"samples": len(answers)}}
        recipe = recipe_on("c2_evo", circles(2), circles(3), **own)
        roles = policies(recipe, seeing_model, {"solver": [("", answers)]})
        lessons = play_phase(recipe, "train", roles)
        decisions = recipe.tables.ledger.rows("curriculum")
        return sorted((one.label, one.reason) for one in decisions), [r.reply.text for r in lessons]

    assert played("2", "2") == ([("2", "above_band"), ("3", "below_band"), ("3", "below_band")], [])
    assert played("3", "7") == ([("2", "below_band"), ("3", "kept")], [" 3."])


def test_geometry_teaches_colours_and_a_blank_image_gains_nothing(cli, select, start):
    steps = (
        "train_solver.steps=60",
        "train_solver.learning_rate=0.004",
        "train_solver.examples=16",
    )
    assert "spatial_evo" in start("--data", "pictures", *TESTED, *sets(*steps)).stderr
    run_here(track=True)
    base, trained = taught.headlines(select)
    blank = select("select score from scores where split = 'no_image' and headline order by round")
    assert base < 0.7 and trained == 1 and blank[-1]["score"] < 0.4
    assert len([*Path("rounds/given_images").iterdir()]) == 24
    page = parse(Path(cli("report").stdout.strip()).read_text())
    assert page.select("#answers img[src^='data:image/jpeg']") and page.select("#questions img")
    assert "With a blank image it scores 33.3%" in page.text and "<image:" not in page.text

    asked = cli("ask", QUESTION, "--image", "../tested/1.png", "--format", "json").stdout
    assert json.loads(asked)[0]["trained"]["answer"] == "green"
    assert "always needs one" in cli("ask", QUESTION, code=2).stderr
    edited = cli("eval", "--model", "latest", "--edit", "border", "--format", "json")
    assert "0 of the 12 questions are left unedited" in edited.stderr
    assert {row["change"] for row in json.loads(edited.stdout) if row["headline"]} == {0}

    mlflow.set_tracking_uri(tracking_uri())
    (version,) = mlflow.search_model_versions()
    model = mlflow.pyfunc.load_model(f"models:/{version.name}/{version.version}")
    file = base64.b64encode(Path("../tested/2.png").read_bytes()).decode()
    assert model.predict({"question": [QUESTION], "image": [file]})[0]["answer"] == "blue"
    with pytest.raises(Exception, match="a file's bytes"):
        model.predict({"question": [QUESTION], "image": ["../tested/2.png"]})

    cli("export", "../rows", "--questions")
    row = json.loads(Path("../rows/train.jsonl").read_text().splitlines()[0])
    assert Image.open(Path("../rows", row["image"])).size == (16, 16) and "<image" not in str(row)

    cli("export", "../out")
    Image.open("../tested/1.png").save("../out/image.png")
    program = re.search(r"```python\n(.*)```", Path("../out/README.md").read_text(), re.DOTALL)[1]
    command = [sys.executable, "-c", program.replace("<the question>", QUESTION)]
    assert (
        subprocess.run(command, cwd="../out", capture_output=True, text=True).stdout == " Green.\n"
    )


def test_a_new_test_image_is_scored_anew_and_never_trains(cli, select, start):
    write_squares()
    Path("pictures/copy.png").write_bytes(Path("tested/0.png").read_bytes())
    start("--data", "pictures.csv", *TESTED, "--recipe", "sft")
    run_here()
    assert len(select("from given")) == 24  # their questions have the test's very words
    Path("../tested/1.png").write_bytes(Path("../pictures/1.png").read_bytes())
    assert {"load_data_0", "evaluate_1"} <= {*planned(cli)} and "train_1" not in planned(cli)
    run_here()
    assert len(select("from evals where round = 1 and greedy and split = 'test'")) == 5


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", ["spatial_evo", "visplay", "evolmm", "active_zero", "c2_evo", "mstar", "ttrl", "grpo"]
)
def test_a_recipe_trains_and_resumes_from_its_saved_images(cli, select, start, name, monkeypatch):
    data = "pictures.csv" if name in ("mstar", "ttrl", "grpo") else "pictures"
    start("--data", data, *TESTED, "--recipe", name, *sets("rounds=2", "early_stop.retries=null"))
    run_here(track=True)
    assert select("from steps where role = 'solver' and grad_norm > 0")
    assert not select("from steps where sampler_gap > 1e-3")
    cli("report")

    unbroken, save = outputs(Path()), TrainingLog.save
    node = next(one for one in Pipeline(Params.read()).nodes if "solver" in one.weights)

    def save_and_stop(log, checkpoint):
        save(log, checkpoint)
        raise KeyboardInterrupt

    monkeypatch.setattr(fitting, "STEPS_PER_CHECKPOINT", 1)
    with monkeypatch.context() as patch:
        patch.setattr(TrainingLog, "save", save_and_stop)
        cli(*node.arguments, code=130)
    monkeypatch.setattr(store, "_added", {})
    assert "resuming after step 1" in cli(*node.arguments).stderr
    assert outputs(Path()) == unbroken


def test_a_hosted_solver_gets_each_image_as_a_part_of_its_message(cli, random_model):
    def reply(body):
        image, text = body["messages"][-1]["content"]
        assert "<image" not in text["text"]
        return said("red" if image["image_url"]["url"] != store.data_url(BLANK) else "nothing")

    write_squares()
    with chat_server(reply) as server:
        own = sets("solver.model=big", f"solver.server={server.url}", "rounds=1")
        flags = ("--recipe", "opro", "--preset", "smoke", "--model", random_model)
        cli("init", "w", "--task", "images", "--data", "pictures.csv", *TESTED, *flags, *own)
        scores = json.loads(cli("eval", "--model", "base", "--format", "json").stdout)
    found = {row["split"]: row["score"] for row in scores if row["headline"]}
    assert found == {"test": pytest.approx(1 / 3), "no_image": 0}


def test_bad_input_is_refused_before_anything_is_made(start, random_model):
    def refusal(*flags):
        return start(*flags, code=2).stderr

    assert "cannot show an image" in refusal("--data", "pictures", "--model", random_model)
    assert "writes no questions" in refusal("--data", "pictures", "--recipe", "grpo")
    assert "a test needs a file" in refusal("--data", "pictures", "--eval", "tested")
    Image.new("RGB", (9, 9)).save("pictures/new.png")
    assert "1 of the 25 in" in refusal("--data", "pictures")
    Path("tested/3.png").unlink()
    assert "line 5: there is no file" in refusal("--data", "pictures.csv", *TESTED)
    Path("pictures/notes.jpg").write_text("no photo")
    assert "notes.jpg is no image" in refusal("--data", "pictures")
    assert not Path("w").exists()


@pytest.mark.parametrize(
    ("said", "label", "strict", "lenient"),
    [
        (" Three.", "3", True, True),
        ("A gray cat", "grey cat", True, True),
        ("1,200.50", "1200.5", True, True),
        ("-3", "3", False, False),
        (".5", "5", False, False),
        ("\N{MINUS SIGN}.5", "-0.5", True, True),
        ("There are 3 cups.", "3", False, True),
        ("2 or 3", "3", False, False),
        ("No, it is above it.", "no", False, True),
        ("red or blue", "red", False, False),
    ],
)
def test_a_reply_is_graded_by_its_words(said, label, strict, lenient):
    item = HeldOut(0, "test", "own", "1", "", label, IMAGES)
    grade = scheduler.run(recipe_on("visplay").task.grade(item, Reply((), text=said), None))
    assert (grade.strictly.is_right, grade.is_right) == (strict, lenient)
