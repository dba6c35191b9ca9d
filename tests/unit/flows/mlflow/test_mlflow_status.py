"""A run's status and times in MLflow, as commands fail, are interrupted and go on."""

import os
import shutil
import signal
import subprocess
import time
from contextlib import chdir, contextmanager
from pathlib import Path

import pytest
from helpers import BIN, init_arguments, run_here, shell, wait_until
from mlflow_view import NOTE, View, seconds

from flows import workspace
from flows.cli import main
from flows.results.timings import invocations
from flows.run.preparation import prepare

pytestmark = pytest.mark.slow
RUNNERS = {"prefect": ("coevo", "run"), "dvc": ("dvc", "repro")}
RECIPE = """
import time
from pathlib import Path
from coevo.extend import RZero

class Mine(RZero):
    def challenger_reward(self, *given):
        if Path("fail").exists():
            raise ValueError("<b>no</b> reward")
        while Path("wait").exists():
            Path("waiting").touch()
            time.sleep(0.1)
        return super().challenger_reward(*given)
"""


@pytest.fixture(scope="module")
def scored(tmp_path_factory, playing_model):
    """The base model is scored, and MLflow has heard nothing."""
    with chdir(tmp_path_factory.mktemp("runs")):
        assert main(init_arguments("run", playing_model, "rounds=0")) == 0
        Path("troubled.py").write_text(RECIPE)
        workspace.enter()
        prepare(["recipe=troubled:Mine"], Path())
        run_here()
        prepare(["rounds=1"], Path())
        return Path.cwd()


@pytest.fixture
def view(scored, isolated):
    os.chdir(shutil.copytree(scored, "run"))
    return View()


def start(runner):
    """Starts it as a terminal would, also if this test runs in the background."""
    program, *arguments = RUNNERS[runner]
    return subprocess.Popen(
        [BIN / program, *arguments],
        env=os.environ | {"PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}"},
        process_group=0,
    )


@contextmanager
def waiting_in_training(runner):
    Path("wait").touch()
    with start(runner) as run:
        try:
            wait_until(Path("waiting").exists, 240)
            yield run
        finally:
            run.kill()
    for flag in ("wait", "waiting"):
        Path(flag).unlink()


@pytest.mark.parametrize("runner", RUNNERS)
def test_a_run_fails_is_interrupted_is_killed_and_finishes(view, runner):
    began = time.time()
    Path("fail").touch()
    assert start(runner).wait() and view.run.info.status == "FAILED"
    shell("coevo", "report", cwd=".")
    assert view.run.info.status == "FAILED"
    assert "train_challenger" in (cause := view.run.data.tags["cause"]) and "<b>no</b>" in cause
    assert "Failed" in (note := view.run.data.tags[NOTE]) and "reward" in note and "<b>" not in note
    Path("fail").unlink()

    with waiting_in_training(runner) as run:
        assert view.run.info.status == "RUNNING" and "cause" not in view.run.data.tags
        os.killpg(run.pid, signal.SIGINT)
        run.wait()
    wait_until(lambda: view.run.info.status != "RUNNING")
    assert view.run.info.status == "KILLED" and "interrupted" in view.run.data.tags[NOTE]

    with waiting_in_training(runner) as run:
        assert view.run.info.status == "RUNNING"
        os.killpg(run.pid, signal.SIGKILL)
        run.wait()
    shell("coevo", "query", "select 1", cwd=".")
    wait_until(lambda: view.run.info.status == "KILLED")

    shell(*RUNNERS[runner], cwd=".")
    run = view.run
    assert run.info.status == "FINISHED" and "**Stopped" not in run.data.tags[NOTE]
    worked = [(one.end - one.start) / 1000 for one in invocations()]
    assert len(worked) == 4 and seconds(run) == pytest.approx(sum(worked))
    assert began <= run.info.start_time / 1000
    for child in (one for one in view.everything if "role" in one.data.tags):
        name = child.info.run_name
        spans = [span for one in invocations() for span in one.stages if span.name == name]
        assert len(spans) == (4 if "challenger" in name else 1)
        assert seconds(child) == pytest.approx(sum(s.end - s.start for s in spans) / 1000)
    view.assert_no_doubled_points()
