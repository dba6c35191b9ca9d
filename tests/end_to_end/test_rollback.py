"""A run protects its model from a harmful round, and ends cleanly with nothing to train on."""

import csv
import json
from pathlib import Path

import pytest
from helpers import DEVICE, change, init_arguments, planned, run_here, sets, shell

from coevo_core.data.word_problems import word_problems
from flows.pipeline import Pipeline
from flows.results.rounds import Results
from flows.results.verdict import conclude
from flows.workspace import Params

HARMFUL = ("train_solver.learning_rate=0.02", "train_solver.steps=12")


def results():
    return Results(Pipeline(Params.read()))


@pytest.fixture
def init(cli, playing_model):
    """The model mostly answers 1, as the held-out sets want, and the training teaches it 3."""
    questions = iter(word_problems("validation"))
    for name, answer in (("train", 3), ("validation", 1), ("test", 1)):
        with Path(f"{name}.csv").open("w", newline="") as file:
            rows = [(next(questions).question, answer) for _ in range(16)]
            csv.writer(file).writerows([("question", "answer"), *rows])

    def start(*assignments):
        job = ("--recipe", "sft", "--task", "maths", "--data", "train.csv", "--eval", "test.csv")
        own = ("model.precision=float32", f"compute.device={DEVICE}", "solver.max_tokens=16")
        own += ("eval.limit=null", "eval.samples=0")
        own += ("eval.grading=strict", *assignments)  # a harmed model's gibberish may end in 1
        cli("init", "w", *job, "--model", playing_model, "--preset", "smoke", *sets(*own))

    return start


def test_a_harmful_round_is_rolled_back_and_tried_again(init, cli, select):
    init("eval.validation=validation.csv", "train_solver.learning_rate=1e-9")
    run_here()
    cli("init", "../branch", "--from", ".", *sets("rounds=3", *HARMFUL))
    run_here()
    assert [row["kept"] for row in select("from gates order by round")] == [1, 1, 1]
    first, second, third = (results().lineage("solver", round) for round in (1, 2, 3))
    assert second["parent"] == third["parent"] == first["hash"]
    assert second["hash"] != third["hash"]
    assert results().trained_round("latest") == 1
    (row,) = (
        r
        for r in json.loads(cli("compare", ".", "--format", "json").stdout)
        if r["split"] == "test"
    )
    assert (row["round"], row["change"], row["gain"]) == (1, 0, "nothing")
    said = " ".join(conclude(results()).reasons)
    assert "Round 3 was rolled back, because it is clearly worse than the base model on val" in said
    assert "ends with the model of round 1" in said

    change("rounds=9")
    assert "2 rounds in a row were rolled back" in str(results().stop_reason)
    change("rounds=3", "eval.validation=[]")
    assert not [stage for stage in planned(cli) if stage.startswith("train")]


def test_a_bad_test_score_rolls_nothing_back_and_a_set_to_keep_does(init, select):
    init(*HARMFUL)
    run_here()
    assert select("select verdict from scores where headline and round = 1") == [
        {"verdict": "worse"}
    ]
    assert results().trained_round("latest") == 1
    change("eval.keep=../validation.csv")
    run_here()
    assert results().trained_round("latest") == 0
    assert "worse than the base model on validation, by -" in select("from gates")[0]["reason"]
    assert conclude(results()).verdict == "worse"


@pytest.mark.slow
@pytest.mark.parametrize("command", [("coevo", "run"), ("dvc", "repro")])
def test_a_run_stops_after_its_retries_and_registers_no_harmful_model(init, cli, select, command):
    from mlflow import MlflowClient

    init("eval.validation=validation.csv", "rounds=4", *HARMFUL)
    assert "stopped early after round 2, because 2 rounds" in shell(*command, cwd=".").stderr
    assert select("select max(round) as last from steps") == [{"last": 2}]
    assert len({results().lineage("solver", round)["parent"] for round in (1, 2)}) == 1
    assert "this is the base model" in cli("export", "../out").stderr
    (store,) = Path().rglob("mlflow.db")
    assert not MlflowClient(f"sqlite:///{store.resolve()}").search_model_versions()


@pytest.mark.slow
@pytest.mark.parametrize("command", [("coevo", "run"), ("dvc", "repro")])
def test_a_filter_that_keeps_nothing_ends_the_run_cleanly(cli, random_model, command):
    cli(*init_arguments("w", random_model, "prompts.style=paper", "rounds=2"))
    said = shell(*command, cwd=".").stderr
    assert "stopped early after round 0, because the filter kept none of round 1's 16" in said
    assert "truncated: raise challenger.max_tokens" in said
    assert results().is_complete
    assert "Verdict:" in shell("coevo", "run", cwd=".").stderr
    cli("export", "../out")
