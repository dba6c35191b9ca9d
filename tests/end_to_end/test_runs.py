"""Trained work outlives changed settings, edited files, upgrades, moves and early stops."""

import json
import os
import re
import shutil
import sqlite3
import stat
import subprocess
import sys
from contextlib import chdir, closing
from dataclasses import replace
from pathlib import Path

import mlflow
import pytest
from dvc.repo import Repo
from dvc.repo.reproduce import plan_repro
from helpers import change, init_arguments, outputs, planned, run_here, sets, shell
from tiny import save_random_model

from coevo_core.errors import InputError
from flows.cli import main
from flows.results.history import find_run
from flows.results.rounds import finished_here
from flows.results.verdict import NO_CONTROL, conclude
from flows.run.preparation import prepare
from flows.workspace import PARAMS, Params
from flows.workspace.servers import tracking_uri
from tasks import catalog, files

TEST_FILE = "question,answer\nWhat is 2 plus 9?,11\nAnd 0 plus 1?,1\n"
SCORING = ["load_data_0", "evaluate_0", "evaluate_1", "watch_1"]


@pytest.fixture(scope="module")
def finished(tmp_path_factory, playing_model):
    with chdir(tmp_path_factory.mktemp("runs")):
        assert main(init_arguments("run", playing_model)) == 0
        Path("mine.csv").write_text(TEST_FILE)
        shutil.copytree(playing_model, "model")
        change("eval.datasets=mine.csv", "model.name=model", "eval.samples=0")
        run_here(track=True)
        return Path.cwd()


@pytest.fixture(autouse=True)
def run(finished, isolated):
    os.chdir(shutil.copytree(finished, "run"))


def go(*assignments, retrain=False, track=True):
    """Does what `coevo run` does, in this process. Returns the stages that it planned."""
    _, nodes = prepare(assignments, Path(), retrain)
    run_here(track)
    return [node.name for node in nodes if not node.is_bookkeeping]


def kept(cli):
    return {row.pop("run"): row for row in json.loads(cli("runs", "--format", "json").stdout)}


def weights():
    return {path: hash for path, hash in outputs(Path()).items() if path.endswith("safetensors")}


def upgrade(monkeypatch, *names, reads=(), **changes):
    """Stands for a later coevo, in which these stages have changed and read more files."""

    def upgraded(recipe, stage, made, fitted=catalog._fitted):
        if stage.name in names:
            stage = replace(stage, inputs=(*stage.inputs, *reads), **changes)
        return fitted(recipe, stage, made)

    monkeypatch.setattr(catalog, "_fitted", upgraded)


def test_a_replaced_run_can_be_listed_compared_and_restored(cli, caplog):
    before, settings = outputs(Path()), PARAMS.read_text()
    Path("report.html").write_text("The first run was better.")
    go("train_solver.learning_rate=0.01")
    assert not Path("report.html").exists()
    after = outputs(Path())
    assert "kept as run-1" in caplog.text and after != before
    listed = kept(cli)
    assert [*listed] == ["run-1", "."]
    assert listed["run-1"]["differs"] == "train_solver.learning_rate=0.001"
    assert (listed["run-1"]["rounds"], listed["run-1"]["verdict"]) == (1, "inconclusive")
    compared = json.loads(cli("compare", ".", "run-1", "--format", "json").stdout)
    assert compared[-1]["against"] == "train_solver.learning_rate=0.001"
    assert "Did you mean 'run-1'" in cli("restore", "run-7", code=2).stderr

    assert "kept as run-2" in cli("restore", "run-1").stderr
    assert (outputs(Path()), PARAMS.read_text(), planned(cli)) == (before, settings, [])
    cli("restore", "run-2")
    assert outputs(Path()) == after and [*kept(cli)] == ["run-1", "run-2", "."]
    assert subprocess.run(["git", "rev-parse", "HEAD"], capture_output=True).returncode


@pytest.mark.slow
def test_a_control_in_the_same_workspace_is_found_if_it_is_that_runs(cli):
    def controls(results):
        conclusion = conclude(results)
        found = [one.control for one in conclusion.comparisons if one.is_control]
        assert bool(found) != (NO_CONTROL in conclusion.cautions)
        return found

    go("control=format_only", track=False)
    assert conclude(finished_here()).reasons[0].startswith("This run is a control")
    assert controls(find_run("run-1").results) == ["format_only"]
    cli("restore", "run-1")
    assert controls(finished_here()) == ["format_only"]
    assert (
        "A control run, which rewards any"
        in Path(cli("report", "--against", "run-2").stdout.strip()).read_text()
    )
    go("rounds=2", track=False)
    assert "also differs from this run in rounds" in conclude(finished_here()).cautions[-1]
    go("rounds=1", "train_solver.learning_rate=0.01", track=False)
    assert controls(finished_here()) == []


@pytest.mark.slow
def test_a_run_is_kept_when_settings_are_edited_by_hand_and_the_new_run_fails(cli):
    before, settings = outputs(Path()), Params.read().values
    edited = re.sub(r"(?m)^filter:.*\n(  .*\n)+", "", Params.read(["seed=11"]).text)
    PARAMS.write_text(edited.replace("  prompts: 2 ", "  prompts: 99 "))
    with pytest.raises(AssertionError):
        go()
    assert not Path("rounds/1/solver").exists() and not Path("rounds/1/metrics.json").exists()
    cli("restore", "run-1")
    assert (outputs(Path()), Params.read().values) == (before, settings)


@pytest.mark.slow
def test_a_resumed_run_names_the_same_kept_run(cli):
    go("rounds=2", track=False)
    go("filter.low=0.8", "filter.high=1", "rounds=1", track=False)
    prepare(["rounds=2"], Path())
    assert {name: row["rounds"] for name, row in kept(cli).items()} == {"run-1": 2, ".": 1}
    prepare(["seed=4"], Path())
    assert kept(cli)["run-2"]["differs"] == "seed=0"


def test_only_replaced_weights_make_a_kept_run(cli):
    for harmless in ("rounds=2", "eval.limit=1", "compute.train_batch=2"):
        prepare([harmless], Path())
    cli("init", "../branch", "--from", ".", "--round", 0, *sets("seed=3"))
    for folder in ("../run", "../branch"):
        os.chdir(folder)
        assert [*kept(cli)] == ["."]


@pytest.mark.slow
def test_a_run_whose_files_left_the_cache_is_not_half_restored(cli):
    go("train_solver.learning_rate=0.01")
    shell("dvc", "gc", "--all-tags", "--force", cwd=".")
    assert kept(cli)["run-1"]["rounds"] == 1
    shell("dvc", "gc", "--workspace", "--force", cwd=".")
    before = outputs(Path())
    assert "cache lacks" in cli("restore", "run-1", code=2).stderr
    assert outputs(Path()) == before


@pytest.mark.slow
def test_a_query_never_mixes_runs(cli, select):
    go("rounds=2", track=False)
    go("seed=11", "rounds=1", track=False)
    change("rounds=2")
    assert select("select distinct round from curriculum") == [{"round": 1}]
    assert "left out, because 'seed' in params.yaml" in cli("query", "from steps").stderr
    change("seed=0")
    assert select("from steps") == []


def test_files_that_are_not_those_of_the_lock_are_no_result(cli, select):
    shutil.copyfile("rounds/0/scores.parquet", "rounds/1/scores.parquet")
    assert select("select distinct round from scores") == [{"round": 0}]
    assert "is not what round 1 evaluate wrote" in cli("compare", ".", "--round", 1, code=2).stderr


@pytest.mark.slow
def test_an_upgrade_retrains_nothing_unless_asked(cli, monkeypatch, caplog):
    before = weights()
    upgrade(monkeypatch, "verify", "train_solver", version=99)
    upgrade(monkeypatch, "filter", reads=[files.ATTEMPTS])
    upgrade(monkeypatch, "evaluate", version=99)
    assert "--retrain" in cli("plan").stderr
    shutil.rmtree("rounds/1")
    shutil.rmtree(".dvc/cache/runs")
    go("rounds=2")
    assert before.items() < weights().items()
    cards = [json.loads(Path(f"rounds/{n}/solver/coevo.json").read_text()) for n in (1, 2)]
    assert [card["version"] == "99" for card in cards] == [False, True]
    assert "another version of coevo (train_solver v" in cli("export", "out").stderr

    assert go(retrain=True)[0] == "verify_1"
    assert json.loads(Path("rounds/1/solver/coevo.json").read_text())["version"] == "99"
    assert "another version" not in cli("report").stderr
    cli("restore", "run-1")
    assert planned(cli) == []
    client = mlflow.MlflowClient(tracking_uri())
    for one in client.search_runs(["1"], "params.recipe = 'r_zero'"):
        steps = [
            point.step for point in client.get_metric_history(one.info.run_id, "solver/reward")
        ]
        assert len(steps) == len(set(steps))


def test_an_edited_test_file_locks_no_model_and_reruns_only_scoring(cli):
    Path("mine.csv").write_text(TEST_FILE + "What is 5 plus 5?,10\n")
    assert "before mine.csv changed" in cli("export", "../a").stderr
    assert planned(cli) == SCORING
    # As if the run that scores again were cut short.
    change("eval.limit=3")
    cli("export", "../b", "--round", 1)
    assert "not been scored" in Path("../b/README.md").read_text()
    cli("eval", "--model", 1)
    cli("init", "../branch", "--from", ".")
    assert planned(cli)[:4] == SCORING and "train_solver_1" not in planned(cli)


@pytest.mark.slow
def test_a_test_file_that_grows_retrains_no_given_question_and_takes_it_from_later_rounds(
    cli, select, playing_model
):
    given = [f"What is {n} plus {n + 3}?" for n in range(4)]
    Path("given.csv").write_text("\n".join(["question", *given]))
    own = (f"model.name={playing_model}", "given.source=given.csv", "eval.datasets=mine.csv")
    small = ("solver.max_tokens=16", "eval.validation=[]", "eval.samples=0")
    cli("init", "../ttrl", "--recipe", "ttrl", *sets(*own, *small, "model.precision=float32"))
    go(track=False)
    Path("../run/mine.csv").write_text(f"{TEST_FILE}Question: {given[0]},3\n")
    assert go("rounds=2", track=False)[:5] == [*SCORING, "train_2"]
    assert select(f"select max(round) as last from pool where text = '{given[0]}'") == [{"last": 1}]
    scored = select("select items from scores where headline and split = 'test' order by round")
    assert [row["items"] for row in scored] == [3, 2, 2]
    assert "mine (2)" in cli("eval", "--model", 1).stdout


def test_a_replaced_base_model_is_refused_everywhere(cli, monkeypatch, finished):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", tracking_uri())
    shutil.rmtree("model")
    save_random_model(Path("model"))
    for command in (["export", "../out", "--round", 1], ["eval", "--model", 1], ["report"]):
        assert "model has changed since" in cli(*command, code=2).stderr
    for command in (["eval", "--model", "rounds/1/solver"], ["stage", "solve", "--round", 1]):
        assert "no longer the base model" in cli(*command, code=2).stderr
    (spec,) = Path(".coevo").rglob("serving.json")
    spec.write_text(spec.read_text().replace(str(finished), str(Path.cwd())))
    with pytest.raises(InputError, match="no longer the base model"):
        mlflow.pyfunc.load_model("models:/run-solver@latest")
    assert not Path("../out").exists()


@pytest.mark.parametrize("paths", ["portable", "absolute"])
def test_a_moved_workspace_loads_its_models_and_leaves_its_old_place_alone(cli, monkeypatch, paths):
    old = Path.cwd()
    if paths == "absolute":
        with closing(sqlite3.connect(".coevo/mlflow.db")) as database:
            dump = "\n".join(database.iterdump()).replace("coevo:", (old / ".coevo").as_uri())
        Path(".coevo/mlflow.db").unlink()
        with closing(sqlite3.connect(".coevo/mlflow.db")) as database:
            database.executescript(dump)
    old.with_name("else where").mkdir()
    os.chdir(old.rename(old.with_name("else where") / "run"))
    monkeypatch.setenv("MLFLOW_TRACKING_URI", tracking_uri())
    if paths == "absolute":
        assert go("train_solver.learning_rate=0.01") == ["train_solver_1", *SCORING[2:]]
    with chdir("/"):
        assert mlflow.pyfunc.load_model("models:/run-solver/1").predict("What is 1 plus 2?")
    assert not old.exists()


def test_a_base_model_in_a_new_place_retrains_nothing(cli):
    before = weights()
    Path("model").rename("../model")
    assert not [name for name in go("model.name=../model") if name not in SCORING]
    assert weights() == before and [*kept(cli)] == ["."]
    Path("../model").rename("../elsewhere")
    prepare(["model.name=../elsewhere", "seed=3"], Path())
    cli("restore", "run-1")
    cli("export", "../out")


@pytest.mark.slow
def test_a_module_that_a_recipe_imports_is_watched_and_kept_with_its_run(cli):
    Path("my_recipe.py").write_text(
        "from coevo.extend import RZero\nclass Mine(RZero):\n from my_parts.idea import summary\n"
    )
    Path("my_parts").mkdir()
    (module := Path("my_parts/idea.py")).write_text("summary = 'old'\n")
    sys.path.append(str(Path.cwd()))
    go("recipe=my_recipe:Mine", "seed=1")
    module.write_text("summary = 'new'\n")
    assert "my_parts/idea.py has changed" in cli("report", code=2).stderr
    *_, name, _ = kept(cli)
    assert "train_solver_1" in go()
    remedy = re.search("`(git .*)`", cli("restore", name, code=2).stderr)[1]
    subprocess.run(remedy.split(), check=True)
    cli("restore", name)
    assert (module.read_text(), planned(cli)) == ("summary = 'old'\n", [])


def test_a_full_disk_is_named_before_anything_is_changed(cli, monkeypatch):
    settings, usage = PARAMS.read_text(), shutil.disk_usage(".")._replace(free=3_000_000)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    assert "the disk is full: 3 MB" in cli("run", *sets("seed=1"), code=1).stderr
    assert PARAMS.read_text() == settings


def test_an_export_follows_the_umask(cli):
    cli("export", "../out")
    modes = {stat.S_IMODE(file.stat().st_mode) for file in Path("../out").iterdir()}
    assert modes == {stat.S_IMODE(PARAMS.stat().st_mode)}


def test_dvc_takes_a_file_name_as_it_is(cli):
    Path("mine.csv").rename("q${seed}.csv")
    assert go("eval.datasets=q${seed}.csv", track=False) == SCORING
    assert planned(cli) == []


def test_dvc_loads_the_test_sets_before_a_targeted_training_stage(cli, playing_model):
    cli("init", "../ttrl", "--recipe", "ttrl", *sets(f"model.name={playing_model}"))
    with Repo() as repo:
        ran = plan_repro(repo.index.graph, repo.stage.collect("start_pool_0"))
    assert [stage.name for stage in ran] == [
        "check_0",
        "load_data_0",
        "check_data_0",
        "start_pool_0",
    ]


@pytest.mark.slow
def test_dvc_keeps_the_run_that_it_replaces(cli):
    before = outputs(Path())
    change("train_solver.learning_rate=0.01")
    assert "kept as run-1" in shell("dvc", "repro", cwd=".").stderr
    assert "run-1" in shell("dvc", "metrics", "show", "--all-tags", cwd=".").stdout
    assert "kept in run-2" in shell("dvc", "repro", "-sf", "train_solver_1", cwd=".").stderr
    cli("restore", "run-1")
    assert outputs(Path()) == before


@pytest.mark.slow
def test_an_early_stop_succeeds_under_dvc_and_the_run_can_go_on(cli, select):
    frozen = ("train_solver.learning_rate=1e-12", "eval.validation=word_problems_validation")
    change(*frozen, "rounds=3", "early_stop.patience=1")
    assert "stopped early after round 1" in shell("dvc", "repro", cwd=".").stderr
    assert "Running stage" not in shell("dvc", "repro", cwd=".").stdout
    assert select("select max(round) as last from scores") == [{"last": 1}]
    assert "exported" in cli("export", "../out").stderr
    shell("dvc", "plots", "show", cwd=".")
    PARAMS.write_text(Params.read(["early_stop.patience=2"]).text)
    assert "stopped early after round 2" in shell("dvc", "repro", cwd=".").stderr
    assert select("select max(round) as last from steps") == [{"last": 2}]
    go("early_stop.patience=null")
    assert select("select max(round) as last from scores") == [{"last": 3}]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("assignments", "cause"),
    [
        (["compute.device=mps"], "no such device"),
        (["compute.device=mps", "seed=3"], "no such device"),
        (["model.name=../bare"], "has no weights"),
        (["model.name=../huge"], "of memory"),
        (["seed=3", "eval.datasets=absent.csv"], "absent.csv"),
        (["seed=3", "compute.pool=cuda"], "no pool"),
        (["recipe=spice"], "a workspace of its own"),
    ],
)
def test_refused_settings_change_no_file_and_keep_no_run(cli, playing_model, assignments, cause):
    def refuse(pool):
        raise InputError("no pool")

    for name in ("../bare", "../huge"):
        shutil.copytree(playing_model, name, ignore=shutil.ignore_patterns("*.safetensors"))
    config = json.loads((file := Path("../huge/config.json")).read_text())
    file.write_text(json.dumps(config | {"intermediate_size": 10**10}))
    files = [Path(name) for name in ("params.yaml", "dvc.yaml", "dvc.lock")]
    before = outputs(Path()), [file.read_bytes() for file in files]
    with pytest.raises(InputError, match=cause):
        prepare(assignments, Path(), check_pool=refuse)
    assert (outputs(Path()), [file.read_bytes() for file in files]) == before
    assert list(kept(cli)) == ["."]


@pytest.mark.slow
def test_a_run_leaves_a_report_and_stands_without_one(cli, monkeypatch):
    assert "nothing to run" in cli("run").stderr
    assert Path("report.html").read_text() == Path(cli("report").stdout.strip()).read_text()
    monkeypatch.setattr("flows.report.page.render", lambda *_: 1 / 0)
    Path("report.html").unlink()
    assert "report.html was not renewed (ZeroDivisionError" in cli("run").stderr
