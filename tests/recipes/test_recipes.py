"""One suite for every recipe, through the stages that `coevo run` and `dvc repro` share."""

import json
from pathlib import Path

import pytest
from helpers import change, outputs, planned, run_here, sets
from mlflow import MlflowClient
from recipes import tiny_runs
from recipes.tiny_runs import AHEAD, CARD, CODING, cases, check_tables, count_training_tokens
from reports import check_against_tables, parse
from ruamel.yaml import YAML

from coevo_core.config.training import Imitation
from coevo_core.recipe.base import Recipe
from coevo_core.recipe.traits import has_corpus, trained_roles, updated_roles
from coevo_core.training import fitting
from coevo_core.training.training_log import TrainingLog
from flows.pipeline import Pipeline
from flows.workspace import Params
from flows.workspace.servers import tracking_uri

QUICK = "sage"  # with the other files' R-Zero, it uses most shared parts
# Their labels do not come from the solver's votes.
CHECKED = ("sage", "sage on code", "socratic_zero", "absolute_zero", "tool_r0")
CHECKED += ("spice", "dr_zero", "infuser", "scope", "seif")


@pytest.fixture
def start(cli, request):
    tiny_runs.write_files()

    def start(name, *more, code=0):
        recipe, tiny = tiny_runs.tiny_settings(request, name)
        chosen = sets(*tiny, *more)
        return cli("init", "w", "--recipe", recipe, "--preset", "smoke", *chosen, code=code)

    return start


def audit_with_passages(cli, model):
    sheet = json.loads(cli("audit", "--format", "json").stdout)
    assert all("sails at" in row["passage"] for row in sheet)
    Path("sheet.json").write_text(json.dumps([row | {"answer": "at no time"} for row in sheet]))
    cli("audit", "--labels", "sheet.json")
    audits = json.loads(cli("audit", "--model", model, "--format", "json").stdout)
    assert {row["auditor"] for row in audits if row["agreed"]} == {model}


@pytest.mark.parametrize("recipe", cases(is_slow=lambda name: name != QUICK))
def test_a_recipe_trains_resumes_and_is_tracked(cli, select, start, recipe, monkeypatch, caplog):
    start(recipe, "rounds=2")
    drawn = count_training_tokens(monkeypatch)
    run_here(track=True)
    pipeline, unbroken = Pipeline(Params.read()), outputs(Path())
    check_tables(select, pipeline.recipe, drawn)
    assert not select("from pool a anti join (from pool where round = 2) b using (question_id)")
    stages = YAML().load(Path("dvc.yaml"))["stages"]
    for stage, table in CARD.items():
        assert (f"{stage}_2" in stages) == (recipe in AHEAD)
        assert recipe not in AHEAD or f"rounds/2/{table}.parquet" in stages[f"{stage}_2"]["outs"]

    page = Path(cli("report").stdout.strip()).read_text()
    check_against_tables(parse(page), select, pipeline.settings.eval.grading)
    assert ("Is the judge right?" in page) == bool(select("from verdicts"))
    assert ("seen in training" in page) == bool(pipeline.settings.eval.seen)
    assert ("model-judged" in page.lower()) == (recipe == "scope")
    assert ("By the teacher." in page) == (recipe == "socratic_zero")
    assert ("not labelled by the solver's votes" in page) == (recipe in CHECKED)
    assert "sails at" in page.partition('id="questions"')[2] or not has_corpus(pipeline.recipe)
    assert ("own checks choose" in page) == (type(pipeline.recipe).pick is not Recipe.pick)
    assert ("Other ways to answer" in page) == bool(select("from evals where others is not null"))
    assert ("Accuracy against tokens" in page) == pipeline.recipe.shortens
    if recipe in CODING.keys() - {"agent0", "cleaner"}:  # these two run programs on maths
        assert "checks short answers" in cli("audit", code=2).stderr
    if recipe in ("spice", "dr_zero"):
        audit_with_passages(cli, pipeline.settings.model.name)
    if recipe in ("agent0", "dr_zero", "tool_r0", "cure"):
        cli("export", "../model")
        card = Path("../model/README.md").read_text()
        assert ("ends at a call of a tool" in card) == (recipe in ("agent0", "dr_zero"))
        assert ("boxed" in card) == (recipe in ("agent0", "dr_zero"))
    versions = MlflowClient(tracking_uri(), tracking_uri()).search_model_versions()
    assert len(versions) == 2 * len(trained_roles(pipeline.recipe))

    monkeypatch.setattr(fitting, "STEPS_PER_CHECKPOINT", 1)
    node = next(node for node in pipeline.nodes if node.round == 2 and node.stage.trains)
    save = TrainingLog.save

    def save_and_stop(log, checkpoint):
        save(log, checkpoint)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(TrainingLog, "save", save_and_stop)
        cli(*node.arguments, code=130)
    assert "resuming after step 1" in cli(*node.arguments).stderr
    assert outputs(Path()) == unbroken

    change("control=random_reward", "rounds=1")
    run_here()
    replaced = select("select distinct role, parts['method'] is not null yes from rollouts")
    first = type(pipeline.recipe)(pipeline.settings, 1)
    solving = {*updated_roles(first)} - {"challenger"}
    if recipe != "adastar":  # the others' SFT is on given replies, which change places instead
        solving = {role for role in solving if type(first.training(role)) is not Imitation}
    assert all(row["yes"] == (row["role"] in solving) for row in replaced)


def test_unlabelled_questions_serve_only_the_recipes_that_need_no_answers(cli, select, start):
    Path("sums.csv").write_text('question\nSum 1 2\n"Sum 3, 4"\n')
    assert "given.columns.answer" in start("adastar", code=2).stderr
    start("ttrl")
    run_here()
    assert [row["text"] for row in select("from given")] == ["Sum 1 2", "Sum 3, 4"]
    Path("../sums.csv").write_text("question\nSum 5 6\n")
    assert {"start_pool_0", "train_1"} <= {*planned(cli)} and "load_data_0" not in planned(cli)


def test_given_questions_that_are_held_out_never_train(cli, start):
    start("ttrl", "eval.datasets=sums.csv")
    for name in ("check", "load_data"):
        cli("stage", name, "--round", 0)
    assert "list it in eval.seen" in cli("stage", "start_pool", "--round", 0, code=2).stderr


def test_bad_settings_are_refused_before_anything_is_made(start):
    assert "no challenger to freeze" in start("ttrl", "control=frozen_challenger", code=2).stderr
    assert "embeddings.model: the folder" in start("opensir", "embeddings.model=.", code=2).stderr
    assert not Path("w").exists()
