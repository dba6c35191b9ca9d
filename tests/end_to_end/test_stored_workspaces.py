"""Workspaces of earlier releases open whole, keep their rounds and go on.

Never remake an archive: a change that fails here needs a migration.
"""

import json
import shutil
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest
from helpers import change, outputs, planned, run_here, save_example, shell
from paths import WORKSPACES
from reports import enter_stored
from ruamel.yaml import YAML

from flows.dvc.finished import kept_training
from flows.dvc.lock import read_lock
from flows.pipeline import Pipeline
from flows.results import history
from flows.results.rounds import Results
from flows.workspace import DVC_LOCK, Params

STORED = sorted(path.name.split("-")[2].split(".")[0] for path in WORKSPACES.glob("*.tar.xz"))
SCORING = {"load_data", "evaluate", "watch"}
slow = pytest.mark.slow


@pytest.fixture
def enter(monkeypatch):
    """Enters a stored workspace, and returns the rows that its release read from it."""

    def stored(name, rewrite=True):
        enter_stored(name)
        if name == "Echo" and rewrite:
            save_example("Echo", "CHANGELOG.md")
        monkeypatch.syspath_prepend(Path.cwd())
        return json.loads(Path("../expected.json").read_text())

    yield stored
    sys.modules.pop("my_Echo", None)


@contextmanager
def stored_stages():
    yield (document := YAML().load(DVC_LOCK))["stages"]
    YAML().dump(document, DVC_LOCK)


def retrained(*assignments):
    """Lists the stages of round 1 that shape weights and are not kept."""
    pipeline = Pipeline(Params.read(assignments))
    kept = kept_training(pipeline, read_lock())
    nodes = (node for node in pipeline.nodes if node.round == 1 and node.shapes_weights)
    return [node.stage.name for node in nodes if node not in kept]


def assert_whole(tables, expected):
    for view, rows in expected.items():
        assert tables.rows(f"select {', '.join(rows[0])} from {view}") == rows, view


def stages_planned(cli):
    return {name.rpartition("_")[0] for name in planned(cli)}


@pytest.mark.parametrize("name", STORED)
def test_it_opens_whole_retrains_nothing_and_is_not_written_to(name, enter):
    expected = enter(name)
    before = outputs(Path()), DVC_LOCK.read_text()
    results = Results(Pipeline(Params.read()))
    assert_whole(results.tables_so_far(), expected)
    assert results.last == 1 and not retrained()
    roles = results.tables.rows("from attempts where answered_by = 'solver'")
    assert len(roles) == len(expected.get("attempts", ()))  # a new column has its default
    assert (outputs(Path()), DVC_LOCK.read_text()) == before


def test_a_recipe_on_a_removed_class_is_told_where_to_look(enter, cli):
    enter("Echo", rewrite=False)
    assert "OnePolicy, which is gone from coevo.extend. CHANGELOG.md" in cli("plan", code=2).stderr


@slow
@pytest.mark.parametrize("name", STORED)
def test_it_goes_on(name, enter, cli, select):
    expected = enter(name)
    cli("export", "../exported")
    assert "Verdict" in Path(cli("report").stdout.strip()).read_text()
    trained = {path: md5 for path, md5 in outputs(Path()).items() if "/solver/" in path}
    assert stages_planned(cli) <= SCORING
    assert_whole(Results(Pipeline(Params.read())).tables_so_far(), expected)
    written = DVC_LOCK.read_text()
    change("rounds=2")
    assert DVC_LOCK.read_text() == written
    run_here()
    assert trained.items() <= outputs(Path()).items() and not planned(cli)
    assert select("select distinct weights from evals where round = 1") == [
        {"weights": expected["evals"][-1]["weights"]}
    ]
    assert select("select tokens from health where round = 1") == [
        {"tokens": expected["health"][0]["tokens"]}
    ]
    assert select("from steps where round = 2")


@slow
@pytest.mark.parametrize(
    ("name", "assignment", "first"),
    [
        ("socratic_zero", "train_challenger.learning_rate=0.5", "train_challenger"),
        ("socratic_zero", "teacher.max_tokens=7", "train_solver"),
        ("ttcs", "train_solver.learning_rate=0.5", "train_solver"),
        ("ttcs", "sandbox.seconds=7", "train_challenger"),  # a section that the file lacks
        ("darc", "judge.max_tokens=7", "train_challenger"),
        ("r_zero", "filter.low=0.01", "filter"),
        ("Echo", "seed=7", "train"),
    ],
)
def test_a_change_of_settings_with_the_upgrade_is_noticed_and_can_be_undone(
    name, assignment, first, enter, cli
):
    enter(name)
    settings = Path("params.yaml").read_text()
    change(assignment)
    assert f"{first}_1" in planned(cli) and first in retrained()
    Path("params.yaml").write_text(settings)
    assert stages_planned(cli) <= SCORING


@slow
def test_only_the_forced_edit_of_a_recipe_is_forgiven(enter, cli):
    enter("Echo")
    assert stages_planned(cli) <= SCORING
    Path("my_Echo.py").write_text(Path("my_Echo.py").read_text().replace("harder", "longer"))
    assert "train_1" in planned(cli)


@slow
@pytest.mark.parametrize("is_redone", [False, True])
def test_half_a_round_keeps_what_it_finished(is_redone, enter):
    enter("darc")
    with stored_stages() as stages:
        if is_redone:  # the challenger was trained again, and the solver was not
            stages["challenge_1"]["outs"][0]["md5"] = "0" * 32 + ".dir"
        else:
            for name in ("practise_1", "evaluate_1", "watch_1", "track_1"):
                del stages[name]
    change()
    assert retrained() == ["generate", "solve", "verify", "filter", "train_solver"]


@slow
def test_a_branch_inherits_rounds_that_were_not_migrated(enter, cli):
    expected, before = enter("socratic_zero"), DVC_LOCK.read_text()
    source = Path.cwd()
    cli("init", "../branch", "--from", ".", "--set", "seed=7")
    assert (source / DVC_LOCK).read_text() == before
    assert {name[:-2] for name in planned(cli) if name.endswith("_1")} <= SCORING
    assert_whole(Results(Pipeline(Params.read())).tables_so_far(), expected)


@slow
def test_rounds_that_an_earlier_release_inherited_stay(enter, cli):
    expected = enter("socratic_zero")
    with stored_stages() as stages:
        for name in ("train", "distil"):
            command = f"coevo stage {name} --round 1 --stamp inherited"
            stages[f"{name}_1"] = {"cmd": command, "outs": stages[f"{name}_1"]["outs"]}
    change("inherited_rounds=1", "seed=7")
    assert stages_planned(cli) <= SCORING
    assert_whole(Results(Pipeline(Params.read())).tables_so_far(), expected)


@slow
def test_a_run_that_was_kept_before_the_migration_is_read_and_restored(enter, cli):
    expected = enter("socratic_zero")
    history._tag({path: path.read_bytes() for path in (DVC_LOCK, Path("params.yaml"))})
    assert_whole(history.find_run("run-1").results.tables, expected)
    assert "one run counted twice" in cli("compare", ".", "run-1", code=2).stderr
    shutil.rmtree("rounds")
    cli("restore", "run-1")
    assert stages_planned(cli) <= SCORING
    assert_whole(Results(Pipeline(Params.read())).tables_so_far(), expected)


@slow
def test_dvc_asks_for_a_plan_and_then_reproduces_pushes_and_pulls(enter):
    enter("ttcs")
    here, remote = Path.cwd(), Path("../remote").resolve()
    Path("params.yaml").write_text(Path("params.yaml").read_text() + "# edited\n")
    assert "coevo plan" in shell("dvc", "repro", cwd=here, code=255).stderr
    shell("coevo", "plan", cwd=here)
    assert "stage train" not in shell("dvc", "repro", cwd=here).stdout
    shell("dvc", "remote", "add", "--default", "storage", remote, cwd=here)
    shell("dvc", "push", cwd=here)
    clone = here.with_name("clone")
    shutil.copytree(here, clone, ignore=shutil.ignore_patterns("cache", "tmp", ".coevo", "rounds"))
    shell("dvc", "pull", cwd=clone)
    shell("coevo", "plan", cwd=clone)
    shell("dvc", "status", "--quiet", cwd=clone)
    assert outputs(clone) == outputs(here)
