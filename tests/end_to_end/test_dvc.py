"""Branches, remotes and experiments, as DVC's users work."""

import json
import os
import shutil
import subprocess
from contextlib import chdir
from pathlib import Path

import pytest
from helpers import R_ZERO_STAGES, change, init_arguments, outputs, planned, run_here, sets, shell
from mlflow import MlflowClient

from flows.cli import main
from flows.workspace import PARAMS
from flows.workspace.servers import tracking_uri

SECOND_ROUND = [f"{stage}_2" for stage in R_ZERO_STAGES]
IDENTITY = {
    f"GIT_{who}_{what}": "test" for who in ("AUTHOR", "COMMITTER") for what in ("NAME", "EMAIL")
}


@pytest.fixture(scope="module")
def finished(tmp_path_factory, playing_model):
    with chdir(tmp_path_factory.mktemp("runs")):
        assert main(init_arguments("run", playing_model)) == 0
        Path("mine.csv").write_text("question,answer\nWhat is 2 plus 9?,11\nAnd 0 plus 1?,1\n")
        shutil.copytree(playing_model, "model")
        change("eval.datasets=mine.csv", "model.name=model")
        run_here(track=True)
        return Path.cwd()


@pytest.fixture(autouse=True)
def run(finished, isolated):
    os.chdir(shutil.copytree(finished, "run"))


def dvc(*arguments):
    return shell("dvc", *arguments, cwd=Path.cwd(), env=IDENTITY).stdout


def git(*arguments):
    subprocess.run(["git", *arguments], check=True, env=os.environ | IDENTITY)


def commit():
    git("add", "--all")
    git("commit", "--quiet", "--message", "One round")


@pytest.mark.slow
def test_a_branch_applies_its_settings_after_the_rounds_that_it_inherits(cli, select):
    before = outputs(Path())
    cli("init", "../deeper/branch", "--from", ".", *sets("filter.high=1", "seed=4"))
    assert planned(cli) == SECOND_ROUND
    shutil.rmtree("rounds/1/solver")
    run_here()
    after = outputs(Path())
    assert {name: after[name] for name in before} == before
    cards = [json.loads(Path(f"rounds/{n}/solver/coevo.json").read_text()) for n in (1, 2)]
    assert cards[1]["parent"] == cards[0]["hash"]
    assert select("select distinct round from curriculum where reason = 'above_band'") == [
        {"round": 1}
    ]
    assert "is inherited" in cli("stage", "solve", "--round", 1, code=2).stderr
    change("tuning.method=full")
    assert "change it back" in cli("stage", "train_solver", "--round", 2, code=2).stderr


def test_a_branch_finds_the_files_that_it_did_not_copy(cli):
    Path("mine.csv").rename("../mine.csv")
    change("eval.datasets=../mine.csv", "rounds=0")
    run_here()
    cli("init", "../deeper/branch", "--from", ".", "--round", 0)
    assert "../../mine.csv" in PARAMS.read_text()
    assert "train_solver_1" in planned(cli)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--from", "absent"], "no such folder"),
        (["--from", ".."], "not in a coevo workspace"),
        (["--from", ".", "--round", 2], "no finished round is called '2'"),
        (["--from", ".", "--preset", "smoke"], "its own recipe, task and data"),
        (["--from", ".", "--set", "tuning.rank=4"], "tuning cannot change"),
        (["--from", ".", "--set", "filter.low=7"], "filter.low"),
        (["--round", 1], "--from takes --round"),
    ],
)
def test_a_refused_branch_makes_nothing(cli, arguments, message):
    assert message in cli("init", "../branch", *arguments, code=2).stderr
    assert not Path("../branch").exists()


def test_a_site_cache_that_cannot_be_written_is_replaced(cli, monkeypatch):
    monkeypatch.setenv("DVC_SITE_CACHE_DIR", str(PARAMS.resolve() / "below a file"))
    assert planned(cli) == []
    assert ".coevo/dvc" in Path(".dvc/config.local").read_text()


def test_metrics_and_plots_hold_the_headline(select):
    scores = [row["score"] for row in select("from scores where headline order by round")]
    shown = json.loads(dvc("metrics", "show", "--json"))[""]["data"]
    assert [shown[f"rounds/{n}/metrics.json"]["data"]["mine"]["score"] for n in (0, 1)] == scores
    (plot,) = json.loads(dvc("plots", "show", "--json"))["data"]["headline"]
    assert [float(point["test"]) for point in plot["content"]["data"]["values"]] == scores


def test_a_clone_that_pulls_goes_on_with_the_next_round(cli):
    dvc("remote", "add", "--default", "shared", Path("../remote").resolve())
    commit()
    dvc("push")
    before = outputs(Path())
    git("clone", "--quiet", ".", "../clone")
    os.chdir("../clone")
    dvc("pull")
    change("rounds=2")
    assert planned(cli) == SECOND_ROUND
    assert outputs(Path()) == before


@pytest.mark.slow
def test_experiments_run_in_place_and_from_the_queue_and_reach_mlflow():
    commit()
    dvc("exp", "run", "--queue", "--name", "queued", "-S", "eval.limit=1")
    dvc("exp", "run", "--run-all")
    assert "Success" in dvc("queue", "status")
    dvc("exp", "run", "--name", "here", "-S", "eval.metric=pass@1")
    assert "change_high" in dvc("metrics", "diff", "HEAD", "queued")
    assert "train_solver_1" in dvc("dag", "--dot")
    client = MlflowClient(tracking_uri())
    runs = client.search_runs([client.get_experiment_by_name("run").experiment_id])
    logged = [run.data.params for run in runs if run.data.params]
    assert sorted((one["eval.limit"], one["eval.metric"]) for one in logged) == [
        ("1", "accuracy"),
        ("4", "accuracy"),
        ("4", "pass@1"),
    ]
