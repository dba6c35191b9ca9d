"""The recipes of docs/extending.md, run as a reader would run them."""

import json
from pathlib import Path

import pytest
from helpers import change, needs_bwrap, outputs, run_here, save_example, sets
from mlflow import MlflowClient
from mlflow.pyfunc import load_model
from tiny_coder import PROBLEMS

from coevo_core.recipes.catalog import configure, preset_values
from coevo_core.training.training_log import TrainingLog
from flows.pipeline import Pipeline
from flows.workspace import Params
from flows.workspace.servers import tracking_uri

slow = pytest.mark.slow


@pytest.fixture
def run(cli, versatile_model):
    rows = [f"Sum {a} {b},{1 + a % 2}" for a in range(1, 5) for b in range(1, 5)]
    Path("sums.csv").write_text("\n".join(["question,answer", *rows]))

    def run(recipe, *more, track=False):
        tiny = (f"model.name={versatile_model}", "model.precision=float32", "eval.limit=2")
        cli("init", "w", "--recipe", recipe, "--preset", "smoke", *sets(*tiny, *more))
        run_here(track)

    return run


def assert_eval_repeats_the_last_round(cli, select):
    """It does so only if it answers with the same roles and the same state."""
    cli("eval", "--model", "latest", "--replies", "../replies.jsonl")
    again = [json.loads(line)["text"] for line in Path("../replies.jsonl").read_text().splitlines()]
    stored = select("select text from evals where round = (select max(round) from evals)")
    assert again[: len(stored)] == [row["text"] for row in stored]


def test_a_changed_reward_trains_the_challenger(run, select):
    run(save_example("Brief"), "train_solver.prompts=2")
    rows = select("select role, max(parts['words']) > 0 paid from rollouts group by all")
    assert {row["role"]: bool(row["paid"]) for row in rows} == {"challenger": True, "solver": False}


def test_a_tool_of_ones_own_is_offered_and_called(monkeypatch):
    monkeypatch.syspath_prepend(".")
    toolbox = configure(preset_values(save_example("Counting"), "smoke")).solver_prompt("?").toolbox
    assert "choose: Counts the ways" in toolbox.manual
    assert toolbox.result('```choose\n{"n": 5, "k": 2}\n```\n') == "10"


def test_a_revision_trains_on_its_second_turn_and_is_scored_on_it(run, select):
    run(save_example("Revise"), "given.source=sums.csv", "train_solver.temperature=1.0")
    rows = select("select reward, parts['match'] right_, parts['progress'] progress from rollouts")
    assert len(rows) == 4 * 4
    assert all(row["reward"] == row["right_"] + row["progress"] / 2 for row in rows)
    assert {row["progress"] for row in rows} - {0}
    assert select("from steps where grad_norm > 0 and sampler_gap < 1e-3")
    assert select("from scores where round = 1 and change is not null")


@slow
def test_the_changelogs_upgraded_recipe_trains_both_its_roles(run, select):
    run(save_example("Echo", "CHANGELOG.md"), "given.source=sums.csv")
    rows = select("select distinct role from rollouts where advantage != 0")
    assert {row["role"] for row in rows} == {"challenger", "solver"}


@slow
def test_questions_are_written_ahead_by_the_usual_phases(run, select):
    run(save_example("Variants"), "given.source=sums.csv")
    stages = [node.stage.name for node in Pipeline(Params.read()).nodes if node.round]
    assert stages[:6] == [
        "train_challenger",
        "generate",
        "solve",
        "verify",
        "filter",
        "train_solver",
    ]
    assert select("from rollouts join curriculum using (question_id) where kept")
    assert select("from rollouts join training_votes using (question_id) where reward > 0")


@slow
def test_a_map_fills_a_table_that_sft_imitates_and_the_report_owns_up_to_labels(run, cli, select):
    run(save_example("Rejection"), "given.source=sums.csv")
    assert 0 < len(right := select("select text from solutions")) < 16 * 4
    assert {row["text"] for row in select("from rollouts")} <= {row["text"] for row in right}
    assert select("from steps where grad_norm > 0")
    assert "(with true answers)" in Path(cli("report").stdout.strip()).read_text()
    change("seed=1")
    plan = json.loads(cli("plan", "--format", "json").stdout)
    assert [row["samples"] for row in plan if row["stage"] == "solutions"] == [16 * 4]


@slow
def test_an_error_in_a_users_episode_names_its_line(run, capsys):
    save_example("Revise")
    Path("slip.py").write_text(Path("my_Revise.py").read_text().replace("n.text", "n.txet"))
    with pytest.raises(AssertionError):
        run("slip:Revise", "given.source=sums.csv")
    said = capsys.readouterr().err
    assert "slip.py, line 20, in revise: chat = " in said and "Traceback" not in said


@slow
def test_state_passes_between_rounds_and_survives_an_interruption(run, cli, select, monkeypatch):
    run(save_example("Skilled"), "given.source=sums.csv", "rounds=2", "train_solver.batches=2")
    counts = [row["n"] for row in select("select count(*) n from skills group by round order by 1")]
    assert len(counts) == 2 and counts[0] < counts[1]
    assert select("from scores where round = 2 and change is not null")
    unbroken, save_log = outputs(Path()), TrainingLog.save

    def save_and_stop(log, checkpoint):
        save_log(log, checkpoint)
        raise KeyboardInterrupt

    arguments = Pipeline(Params.read()).find("train", 2).arguments
    with monkeypatch.context() as patch:
        patch.setattr(TrainingLog, "save", save_and_stop)
        cli(*arguments, code=130)
    assert "resuming after step 1" in cli(*arguments).stderr
    assert outputs(Path()) == unbroken
    assert_eval_repeats_the_last_round(cli, select)


@slow
@needs_bwrap
def test_given_programs_choose_the_task_for_training_evaluation_and_serving(
    monkeypatch, cli, select, run
):
    Path("code.jsonl").write_text("\n".join(map(json.dumps, PROBLEMS)))
    save_example("Skilled")
    Path("coder.py").write_text(
        "from my_Skilled import Skilled\n\n"
        "class Coder(Skilled):\n"
        "    async def answer(self, run, prompt):\n"
        "        return run.solver.force(prompt, self.task.name)\n"
    )
    run("coder:Coder", "given.source=code.jsonl", "eval.datasets=code_problems", track=True)
    assert select("select distinct text from evals") == [{"text": "code"}]
    assert "correct Python" in cli("plan", "--prompts").stdout
    assert_eval_repeats_the_last_round(cli, select)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", tracking_uri())
    assert load_model("models:/w-solver/1").predict(["?"])[0]["reply"] == "code"


@slow
def test_three_models_train_apart_and_merge(run, cli, select):

    members = ("ann", "bob", "cy")
    short = [f"{name}.max_tokens=12" for name in members]
    run(save_example("Debate"), "given.source=sums.csv", *short, track=True)
    moved = select("select role from steps where grad_norm > 0")
    assert {row["role"] for row in moved} == set(members)
    cards = {
        n: json.loads(Path(f"rounds/1/{n}/coevo.json").read_text()) for n in (*members, "solver")
    }
    assert cards["solver"]["parents"] == [cards[name]["hash"] for name in members]
    assert len({card["hash"] for card in cards.values()}) == 4
    assert len(MlflowClient(tracking_uri(), tracking_uri()).search_model_versions()) == 4
    assert "Verdict" in Path(cli("report").stdout.strip()).read_text()
    assert_eval_repeats_the_last_round(cli, select)
    cli("export", "../model")
    change("rounds=2")
    run_here()
