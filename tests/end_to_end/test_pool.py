"""Stages on the workers of a real Prefect pool. The workers share the workspace's folder."""

import os
import re
import subprocess
from base64 import b64encode
from contextlib import ExitStack, suppress
from pathlib import Path
from types import SimpleNamespace

import httpx
import psutil
import pytest
from helpers import BIN, gone, init_arguments, outputs, run_here, sets, shell, wait_until

from coevo_core.errors import InputError
from flows.pool.worker import slots
from flows.prefect.server import prefect_api, users_server
from flows.process.tail import Tail
from flows.workspace.servers import free_port

SHARDED = ("generate.questions=8", "compute.shard_size=12", "eval.limit=2")


def test_a_slot_has_gpus_of_its_own():
    assert slots(["0", "1", "4", "5"], 1) == ["0", "1", "4", "5"]
    assert slots(["0", "1", "4", "5"], 2) == ["0,1", "4,5"]
    assert slots([], 1) == [""]
    with pytest.raises(InputError, match="does not divide this machine's 3 GPUs"):
        slots(["0", "1", "2"], 2)


def test_a_worker_needs_a_server_and_a_name_that_prefect_takes(cli):
    assert "a worker needs a Prefect server" in cli("worker", "--pool=cuda", code=2).stderr
    assert "use letters, digits" in cli("worker", "--pool=a/b", code=2).stderr


def test_prefects_profile_names_the_server_unless_the_variable_does(monkeypatch):
    assert users_server() == ""
    address = f"http://127.0.0.1:{free_port()}/api"
    Path("mine.toml").write_text(f'active = "a"\n[profiles.a]\nPREFECT_API_URL = "{address}"\n')
    monkeypatch.setenv("PREFECT_PROFILES_PATH", "mine.toml")
    monkeypatch.setenv("PREFECT_HOME", "home")
    assert users_server() == address
    with prefect_api():
        assert os.environ["PREFECT_HOME"] == "home" and not Path(".coevo").exists()
    monkeypatch.setenv("PREFECT_API_URL", "")
    assert users_server() == ""


def test_half_a_line_and_a_failure_wait_for_the_end():
    lines, log = [], Path("log")
    tail = Tail(log, lines.append, " (2)")
    for text in ("one\ntw", "one\ntwo\nerror: bad\n  more\n"):
        log.write_text(text)
        tail.pass_on()
    assert lines == ["one (2)", "two (2)"]
    tail.pass_on(ended=True)
    assert lines[2:] == ["error: bad", "  more"]


def test_shards_done_apart_and_in_any_order_give_the_same_tables(cli, playing_model):
    cli(*init_arguments("w", playing_model, "compute.shard_size=5", "generate.questions=10"))
    run_here()
    together = outputs(Path())
    for stage in ("generate", "solve", "evaluate"):
        cli("stage", stage, "--round=1", "--shard=1")
        assert len(list(Path(".coevo/work").glob(f"{stage}-1/*/*.parquet"))) == 1
        cli("stage", stage, "--round=1")
    assert outputs(Path()) == together
    assert "has 2 shards" in cli("stage", "generate", "--round=1", "--shard=2", code=2).stderr


@pytest.fixture(scope="module")
def cluster(tmp_path_factory, playing_model):
    home, port = tmp_path_factory.mktemp("cluster"), free_port()
    for name in ("pooled run", "alone"):
        shell("coevo", *init_arguments(name, playing_model, *SHARDED), cwd=home)
    folder, address = home / "pooled run", f"http://127.0.0.1:{port}/api"
    temporary = tmp_path_factory.mktemp("workers")
    with ExitStack() as stack:

        def start(*arguments, cwd=folder, **environment):
            log = home / f"{len(list(home.iterdir()))}.log"
            output = stack.enter_context(log.open("w"))
            environment["COEVO_POOL_TIMEOUT"] = "15"
            options = {
                "env": os.environ | environment | {"TMPDIR": str(temporary)},
                "stdout": output,
                "stderr": output,
            }
            process = subprocess.Popen([BIN / "coevo", *arguments], cwd=cwd, **options)
            stack.enter_context(process)
            stack.callback(process.kill)
            process.output = log.read_text
            return process

        def runs():
            secret = b64encode((folder / ".coevo/prefect-secret").read_bytes()).decode()
            headers = {"Authorization": f"Basic {secret}"}
            return httpx.post(
                f"{address}/flow_runs/filter", headers=headers, trust_env=False
            ).json()

        def stage_under(worker, pattern):
            found = []
            for one in psutil.Process(worker.pid).children(recursive=True):
                with suppress(psutil.NoSuchProcess):
                    found += [one] * (pattern in " ".join(one.cmdline()))
            return found

        ui = start("ui", f"--prefect-port={port}", f"--mlflow-port={free_port()}")
        wait_until(lambda: "MLflow " in ui.output())
        yield SimpleNamespace(**locals())


@pytest.mark.slow
def test_two_workers_give_one_machines_tables_though_one_is_lost(cluster):
    run = cluster.start("run", *sets("compute.pool=cuda"))
    wait_until(lambda: "the pool 'cuda' has no worker" in run.output())
    elsewhere = {"PREFECT_API_URL": cluster.address, "PREFECT_HOME": str(cluster.home / "prefect")}
    doomed = cluster.start("worker", "--pool=cuda")
    cluster.start("worker", "--pool=cuda", cwd=cluster.home, **elsewhere)

    def taken():
        assert run.poll() is None, run.output()
        return cluster.stage_under(doomed, "--shard")

    processes = wait_until(taken, seconds=600)
    doomed.kill()
    assert run.wait(900) == 0, run.output()
    assert all(map(gone, processes))
    (lost,) = re.findall(r"the worker of (.* shard \d) was lost", run.output())
    states = [one["state_type"] for one in cluster.runs() if one["name"] == lost]
    assert sorted(states) == ["COMPLETED", "CRASHED"]
    pieces = {one["name"].split()[2] for one in cluster.runs() if one["work_pool_name"]}
    assert pieces == {"pin_model", "evaluate", "generate", "solve"} | {
        f"train_{role}" for role in ("challenger", "solver")
    }
    shell("coevo", "run", cwd=cluster.home / "alone")
    assert outputs(cluster.folder) == outputs(cluster.home / "alone")


@pytest.mark.slow
def test_a_killed_flow_frees_its_worker_and_a_workers_error_is_the_runs(cluster):
    cluster.start("worker", "--pool=cuda")
    run = cluster.start("run", *sets("compute.pool=cuda", "train_solver.batches=9999"))
    wait_until(lambda: re.search(r"/9,999 steps", run.output()), seconds=900)
    shown = r"now: round 1 train_solver, \d+/9,999 steps, [\d:]+ left"
    wait_until(lambda: re.search(shown, str([one["tags"] for one in cluster.runs()])))
    working = cluster.stage_under(psutil.Process(), "stage train_solver --round 1")
    run.kill()
    wait_until(lambda: working and all(map(gone, working)), seconds=60)

    failed = cluster.start("run", *sets("train_solver.batches=1", "train_solver.prompts=99"))
    assert failed.wait(300) == 2
    assert failed.output().count("train_solver: the filter kept") == 1
    wait_until(lambda: "RUNNING" not in {one["state_type"] for one in cluster.runs()}, seconds=30)
