"""Which run won, and how its model loads, as settings change in one workspace."""

import json
import os
import shutil
import subprocess
import tarfile
from contextlib import chdir
from dataclasses import replace
from pathlib import Path

import mlflow
import pytest
from helpers import init_arguments, run_here, shell
from mlflow_view import NOTE, View, snippet
from paths import WORKSPACES

from flows.cli import main
from flows.mlflow.metrics import CHANGE, SCORE
from flows.mlflow.mirror import mirror
from flows.pipeline import Pipeline
from flows.results.rounds import Results
from flows.run.preparation import prepare
from flows.workspace import Params
from flows.workspace.servers import tracking_uri

pytestmark = pytest.mark.slow
VALIDATED = "eval.validation=word_problems_validation"
RELEASED = WORKSPACES / "mlflow/format-1.tar.xz"


@pytest.fixture(scope="module")
def finished(tmp_path_factory, playing_model):
    with chdir(tmp_path_factory.mktemp("runs")):
        assert main(init_arguments("run", playing_model, "rounds=2")) == 0
        Path("mine.csv").write_text("question,answer\nWhat is 2 plus 9?,1\nAnd 0 plus 1?,2\n")
        go("eval.datasets=mine.csv")
        return Path.cwd()


@pytest.fixture(autouse=True)
def view(finished, isolated, caplog):
    os.chdir(shutil.copytree(finished, "run"))
    yield View()
    assert not [one for one in caplog.get_records("call") if "MLflow was not" in one.getMessage()]


def go(*assignments):
    """Does what `coevo run` does in this process, and tells MLflow only at the end."""
    prepare(assignments, Path())
    run_here()
    mirror(present())


def present():
    return Results(Pipeline(Params.read()))


def weights(round):
    return json.loads(Path(f"rounds/{round}/solver/coevo.json").read_text())["hash"]


def test_a_run_shows_its_verdict_its_headline_and_a_model_that_loads(view, cli, select):
    cli("report")
    run, note = view.run, view.run.data.tags[NOTE]
    (last,) = select("from scores where headline and round = 2")
    assert sorted(run.data.metrics)[:2] == [SCORE, CHANGE] and "mine/greedy" in run.data.metrics
    assert (run.data.metrics[SCORE], run.data.metrics[CHANGE]) == (last["score"], last["change"])
    assert f"Verdict: {last['verdict']}" in note and "no `best`, because `eval.validation`" in note
    assert all(one["message"] in note for one in select("from alarms where round = 2"))
    replies = json.loads(view.text(run, "replies.json"))
    texts = [row["text"] for row in select("from evals where greedy and round = 2")]
    assert sorted(
        row[replies["columns"].index("trained reply")] for row in replies["data"]
    ) == sorted(texts)

    version = view.alias("latest")
    assert (version.tags["round"], version.tags["run"]) == ("2", "r_zero")
    assert version.description.startswith(f"Round 2, {last['score']:.1%}")
    assert view.client.get_run(version.run_id).data.metrics[SCORE] == last["score"]
    (model,) = (one for one in view.models if one.name == "solver-round-2")
    assert {one.key: one.value for one in model.metrics}[SCORE] == last["score"]
    texts = (
        version.description,
        note,
        view.solver.description,
        view.versions("challenger")[0].description,
    )
    printed = shell("python", "-c", "\n".join(map(snippet, texts)), cwd="/").stdout.splitlines()
    assert all("boxed" in line for line in printed[:3]) and Path(printed[3], "coevo.json").exists()
    view.assert_no_doubled_points()


def test_a_control_takes_no_alias_and_enters_the_real_runs_verdict(view):
    real = weights(2)
    assert "No control run" in view.run.data.tags[NOTE]
    go("control=random_reward")
    assert view.statuses == {"r_zero": "FINISHED", "control: random_reward": "FINISHED"}
    assert view.runs["control: random_reward"].data.tags["control"] == "random_reward"
    assert "A control run, which rewards" in view.runs["r_zero"].data.tags[NOTE]
    assert view.alias("latest").tags["hash"] == real != weights(2)
    assert view.versions("solver-control")[-1].tags["hash"] == weights(2)

    # The real run is now a kept one, and still comes back with the database.
    Path(".coevo/mlflow.db").unlink()
    shutil.copytree(".", "../again/run")
    os.chdir("../again/run")
    mirror(present())
    assert View().statuses.keys() == {"r_zero", "control: random_reward"}
    assert [one.tags["hash"] for one in View().versions()][1:] == [real]
    assert "boxed" in shell("python", "-c", snippet(View().solver.description), cwd="/").stdout


def test_a_control_that_is_run_again_counts_again_and_leaves_best_alone(view, cli):
    def real():
        (run,) = (
            one
            for one in view.runs.values()
            if "validation" in one.data.params["eval.validation"]
            and one.data.params["control"] == "none"
        )
        return run

    go("control=random_reward")
    go("control=none", VALIDATED)
    assert "was tested in another way" in real().data.tags[NOTE]
    cli("report")
    view.client.set_registered_model_alias("run-solver", "best", best := view.versions()[0].version)
    go("control=random_reward")
    assert (
        view.runs["control: random_reward, eval.validation=word_problems_validation"]
        .data.tags["verdict"]
        .startswith("control only")
    )
    assert "A control run, which rewards" in real().data.tags[NOTE]
    assert view.alias("best").version == best
    go("control=none")
    assert "A control run, which rewards" in real().data.tags[NOTE]


def test_a_report_leaves_its_run_when_the_verdict_is_another(view, cli):
    def files():
        return {file.path for file in view.client.list_artifacts(view.run.info.run_id)}

    cli("report")
    mirror(present())
    assert "report.html" in files()
    view.client.set_tag(view.run.info.run_id, "verdict", "no clear gain over its control")
    mirror(present())
    assert "report.html" not in files()


def test_latest_follows_the_present_run_and_the_users_words_stay(view, cli):
    first, run = weights(2), view.run.info.run_id
    go("train_solver.learning_rate=0.01")
    names = [f"train_solver.learning_rate={rate}" for rate in (0.001, 0.01)]
    assert view.runs.keys() == {*names} and view.alias("latest").tags["hash"] == weights(2)
    assert [one.tags["settings"] for one in view.versions()[1::2]] == names
    view.client.update_run(run, name="mine")
    view.client.set_tag(run, NOTE, "My note.")
    view.client.update_model_version("run-solver", 2, "My version.")

    for _ in range(2):
        cli("restore", "run-1")
    assert view.alias("latest").tags["hash"] == first and len(view.versions()) == 5
    assert view.runs.keys() == {"mine", names[1]} and view.alias("latest").tags["run"] == "mine"
    assert view.runs["mine"].data.tags[NOTE] == "My note."
    assert view.versions()[1].description == "My version."
    view.assert_no_doubled_points()


def test_scoring_otherwise_adds_no_version_and_best_is_never_untrained(view):
    go(VALIDATED)
    results = present()
    for best in (0, 1, 0):
        results.scores = [replace(row, change=float(row.round == best)) for row in results.scores]
        mirror(results)
        assert view.solver.aliases == ({"best": 1} if best else {})
        assert ("prefers the base model" in view.solver.description) == (not best)
    Path("mine.csv").write_text("question,answer\nWhat is 3 plus 9?,1\n")
    go()
    assert view.runs.keys() == {
        "eval.validation=none",
        "eval.validation=word_problems_validation, original test questions",
        "eval.validation=word_problems_validation, changed test questions",
    }
    assert [one.tags["round"] for one in view.versions()] == ["1", "2"]


def test_a_runs_metrics_settings_and_report_agree_after_rounds_change(view, cli):
    def attached(run):
        return Params.from_text(view.text(run, "params.yaml")).recipe.settings.rounds

    cli("report")
    go("rounds=1")
    longer, shorter = (view.runs[f"r_zero, rounds={n}"] for n in (2, 1))
    assert (view.steps(longer), attached(longer)) == ([0, 1, 2], 2)
    assert (view.steps(shorter), attached(shorter)) == ([0, 1], 1)
    assert view.files(longer) - view.files(shorter) == {"report.html"}
    assert view.alias("latest").tags["hash"] == weights(1)

    go("rounds=3")
    longer = view.runs["r_zero, rounds=3"]
    assert (view.steps(longer), attached(longer), len(view.runs)) == ([0, 1, 2, 3], 3, 2)
    assert "report.html" not in view.files(longer)
    assert [one.tags["round"] for one in view.versions()] == ["1", "2", "1", "3"]
    assert set(view.statuses.values()) == {"FINISHED"}


def test_a_released_database_keeps_everything_and_gets_its_aliases_right(cli, monkeypatch):
    """It holds a run, the same with validation, whose base model was registered, and a control."""
    with tarfile.open(RELEASED) as stored:
        stored.extractall("../stored", filter="data")
    os.chdir("../stored/workspace")
    subprocess.run(["git", "init", "--quiet"], check=True)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", tracking_uri())
    view = View()
    before, (real, *_) = {run.info.run_id for run in view.everything}, view.versions()
    assert [one.tags["round"] for one in view.versions()] == ["1", "0", "1"]
    assert view.solver.aliases == {"best": 2}

    cli("report")
    go()  # scores the rounds again, as any first run after an upgrade does
    assert {run.info.run_id for run in view.everything} == before
    assert view.runs.keys() == {
        "eval.validation=none",
        "eval.validation=word_problems_validation",
        "control: random_reward, eval.validation=word_problems_validation",
    }
    assert all(view.steps(run) == [0, 1] for run in view.runs.values())
    assert view.alias("latest").tags["hash"] == real.tags["hash"] and not view.solver.aliases
    assert "prefers the base model" in view.solver.description
    assert len(view.versions()) == 4 and "score" in view.alias("latest").tags
    for version in view.versions():
        assert mlflow.pyfunc.load_model(f"models:/{version.name}/{version.version}").predict("1?")
    view.assert_no_doubled_points()


def test_a_run_with_nothing_to_do_opens_mlflow_only_if_its_database_has_changed():
    def opens_mlflow():
        printed = shell("coevo", "run", cwd=".", env={"PYTHONPROFILEIMPORTTIME": "1"}).stderr
        assert "nothing to run" in printed
        return "flows.mlflow.mirror" in printed

    shell("coevo", "run", cwd=".")  # the stages that only keep the books
    opens_mlflow()
    assert not opens_mlflow()
    Path(".coevo/mlflow.db").unlink()
    assert [opens_mlflow(), opens_mlflow()] == [True, False]
