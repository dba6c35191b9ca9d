import csv
import json
from pathlib import Path

import pytest
from helpers import TINY_RUN, outputs, query, sets, shell
from mlflow import MlflowClient

from flows.sweep.running import rounds_within

ARMS = ("ttrl", "r_zero control=random_reward")
BUDGET = 600


def test_a_run_ends_at_the_round_nearest_to_its_budget():
    assert [rounds_within([100] * 3, n) for n in (1, 149, 151, 349, 351)] == [1, 1, 2, 3, None]


@pytest.mark.slow
def test_a_sweep_spends_its_budget_pools_seeds_and_resumes(playing_model):
    Path("sums.csv").write_text("question\nSum 1 2\nSum 3 4\n")
    tiny = sets(f"model.name={playing_model}", "given.source=sums.csv", "eval.seen=[]", *TINY_RUN)
    command = ("sweep", "s", *ARMS, "--tokens", BUDGET, "--format", "json", *tiny)
    first = shell("coevo", *command, cwd=".")
    rows = json.loads(first.stdout)
    assert [(row["arm"], row["seeds"], row["split"]) for row in rows] == [
        (arm, 2, "test") for arm in ARMS
    ]
    assert "of the budget" in first.stderr  # one round of R-Zero is too large

    folders = sorted(Path("s").glob("ttrl-seed*"))
    costs = [[row["tokens"] for row in query(f, "from health order by round")] for f in folders]
    assert all(rounds_within(own, BUDGET) == len(own) > 1 for own in costs)
    assert rows[0]["tokens"] == round(sum(map(sum, costs)) / 2)
    compared = json.loads(shell("coevo", "compare", *folders, "--format", "json", cwd=".").stdout)
    assert compared[0]["change_low"] == rows[0]["change_low"]
    assert len([*csv.DictReader(Path("s/gains.csv").read_text().splitlines())]) == 2

    before = [outputs(folder) for folder in folders]
    again = shell("coevo", *command, cwd=".")
    assert (again.stdout, [outputs(folder) for folder in folders]) == (first.stdout, before)
    assert "samples to draw" not in again.stderr
    client = MlflowClient(f"sqlite:///{Path('s/.coevo/mlflow.db').resolve()}")
    assert len(client.search_experiments()) == 6  # with MLflow's default one
    found = client.search_runs([client.get_experiment_by_name("s").experiment_id])
    runs = {run.info.run_name: run for run in found}
    assert len(found) == 3
    assert not any("mlflow.parentRunId" in run.data.tags for run in found)
    assert runs["ttrl"].data.metrics["tokens"] == rows[0]["tokens"]
    files = client.list_artifacts(runs[f"{BUDGET} tokens"].info.run_id)
    assert [file.path for file in files] == ["gains.csv", "gains.png"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["ttrl", "ttrl"], "the same arm"),
        (["ttrl", "tttrl"], "unknown recipe"),
        (["ttrl 'a"], "is no arm"),
        ([""], "is no arm"),
        (["ttrl seed=3"], "chooses seed itself"),
        (["ttrl", "mae solver.max_tokens=9"], "differ in solver.max_tokens"),
        (["ttrl", "--set", "judge.samples=2"], "judge"),
        (["ttrl", "--set", "given.source=null"], "given.source"),
        (["ttrl", "--seeds", "1", "1"], "distinct"),
    ],
)
def test_a_bad_sweep_is_refused_before_anything_is_made(cli, arguments, cause):
    assert cause in cli("sweep", "s", *arguments, "--tokens", 9, code=2).stderr
    assert not Path("s").exists()
