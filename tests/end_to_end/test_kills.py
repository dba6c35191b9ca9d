"""A run that is killed at seeded moments, under Prefect and DVC, equals an undisturbed one."""

import os
import random
import re
import shutil
import signal
import subprocess
import time
from contextlib import suppress
from itertools import cycle
from pathlib import Path

import psutil
import pytest
from helpers import BIN, gone, init_arguments, outputs, planned, run_here, shell, wait_until

from flows.dvc.recovery import DVC_WRITERS, is_whole
from flows.workspace import DVC_LOCK

RESUMABLE = ("train_challenger.batches=3", "train_solver.batches=3", "compute.shard_size=24")
# With the seconds that a long stage takes there. Under DVC, each has its imports to do.
RUNNERS = (([BIN / "coevo", "run"], 3), ([BIN / "dvc", "repro"], 9))
STAGE_STARTS = re.compile(r"\] round \d|Running stage")


def a_dvc_file_is_cut_short():
    no_writers = DVC_WRITERS.exists() and not DVC_WRITERS.read_bytes()
    return no_writers or (DVC_LOCK.exists() and not is_whole(DVC_LOCK.read_text()))


def interrupted(command, stages, delay):
    """Kills it that long after it has started so many stages. False if it ended first."""
    path = {"PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}"}
    log, family = Path("../log"), []
    with (
        log.open("w") as output,
        subprocess.Popen(command, env=os.environ | path, stdout=output, stderr=output) as run,
    ):
        while run.poll() is None and len(STAGE_STARTS.findall(log.read_text())) < stages:
            time.sleep(0.05)
        with suppress(subprocess.TimeoutExpired):
            run.wait(delay)
        if run.returncode is None:
            family = psutil.Process(run.pid).children(recursive=True)
            run.kill()
    wait_until(lambda: all(map(gone, family)), seconds=30)
    assert run.returncode in (0, -9), log.read_text()
    return bool(run.returncode)


@pytest.mark.slow
def test_a_run_that_is_killed_again_and_again_ends_with_the_same_files(cli, playing_model):
    kills = 30
    cli(*init_arguments("unbroken", playing_model, *RESUMABLE))
    fresh = shutil.copytree(Path.cwd(), Path.cwd().with_name("fresh"))
    run_here(track=True)
    unbroken, rng, runners = outputs(Path()), random.Random(kills), cycle(RUNNERS)
    while kills:
        os.chdir(shutil.copytree(fresh, fresh.with_name(f"killed-{kills}")))
        for command, seconds in runners:
            if not interrupted(command, rng.randint(0, 3), rng.uniform(0, seconds)):
                break
            if not (kills := kills - 1):
                assert not interrupted(RUNNERS[0][0], stages=99, delay=None)
                break
        assert outputs(Path()) == unbroken


def test_a_lock_file_that_was_cut_short_costs_one_stage_at_most(cli, playing_model):
    cli(*init_arguments("w", playing_model, "rounds=0"))
    run_here(track=True)
    whole = DVC_LOCK.read_text()
    for length in (0, 20, whole.index("md5") + 9, whole.rindex("size")):
        DVC_LOCK.write_text(whole[:length])
        assert a_dvc_file_is_cut_short()
        DVC_WRITERS.write_text("")
        (stray := Path("rounds/0/.left.tmp")).touch()
        assert planned(cli) == [] and not stray.exists()
        assert not a_dvc_file_is_cut_short()
    DVC_LOCK.write_text(conflict := f"<<<<<<< HEAD\n{whole}=======\n>>>>>>> theirs\n")
    assert "dvc.lock" in cli("plan", code=2).stderr
    assert DVC_LOCK.read_text() == conflict


@pytest.mark.slow
@pytest.mark.parametrize("kill", [os.kill, os.killpg])
def test_dvc_goes_on_by_itself_after_a_kill_that_cut_its_files_short(cli, playing_model, kill):
    cli(*init_arguments("w", playing_model, "rounds=0"))
    path = {"PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}"}
    options = {"env": os.environ | path, "stdout": subprocess.DEVNULL, "start_new_session": True}
    with subprocess.Popen([BIN / "dvc", "repro"], **options) as dvc:
        wait_until(Path(".coevo/work/evaluate-0").exists)
        os.kill(dvc.pid, signal.SIGSTOP)
        DVC_LOCK.write_text(DVC_LOCK.read_text()[:90])
        DVC_WRITERS.write_text("")
        kill(dvc.pid, signal.SIGKILL)
    assert "Running stage 'evaluate_0'" in shell("dvc", "repro", cwd=".").stdout
    assert planned(cli) == []


def test_the_flow_never_leaves_half_a_lock_file(cli, playing_model, monkeypatch):
    cli(*init_arguments("w", playing_model, "rounds=0"))
    DVC_LOCK.touch()
    assert planned(cli)

    def cut_short(lockfile, stages):
        Path(lockfile.path).write_text("")
        raise KeyboardInterrupt

    monkeypatch.setattr("dvc.dvcfile.Lockfile.dump_stages", cut_short)
    with pytest.raises(KeyboardInterrupt):
        run_here()
    assert not DVC_LOCK.exists()
