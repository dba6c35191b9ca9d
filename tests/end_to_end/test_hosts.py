"""A pool whose workers share only a Prefect server and an S3 bucket with the flow."""

import os
import re
import shutil
from contextlib import suppress
from pathlib import Path

import psutil
import pytest
from helpers import BIN, gone, init_arguments, outputs, run_here, sets, shell, wait_until
from network import network

from flows.process.environment import DEFAULTS

pytestmark = pytest.mark.slow

HEAD, WORKERS = "head", ("ada", "bea", "cyd")
KEY_ID, SECRET = "key-of-the-test", "secret-of-the-test"
SETTINGS = (
    *("train_challenger.batches=6", "generate.questions=8", "compute.shard_size=18"),
    *("eval.datasets=[sums.jsonl]", "eval.validation=[]", "eval.limit=2"),
)
BUCKET = """
import sys, boto3
s3 = boto3.client("s3", endpoint_url=sys.argv[1])
s3.create_bucket(Bucket="runs")
print(*(one["Key"] for one in s3.list_objects_v2(Bucket="runs").get("Contents", ())))
"""


class Cluster:
    def __init__(self, hosts, root):
        self.hosts, self.root, self.head = hosts, root, root / HEAD
        self.store, self.api = (f"http://{hosts.addresses[HEAD]}:{port}" for port in (9000, 4200))
        self.keys = {"AWS_ACCESS_KEY_ID": KEY_ID, "AWS_SECRET_ACCESS_KEY": SECRET}
        self.workers = {}

    def start(self, host, program, *arguments, cwd=None, **more):
        (home := self.root / host).mkdir(exist_ok=True)
        env = {name: os.environ.get(name, "") for name in ("PATH", "PYTHONPATH", "OMP_NUM_THREADS")}
        env = {name: value for name, value in env.items() if value} | DEFAULTS | more
        env |= {"HOME": str(home), "TMPDIR": str(home), "PREFECT_API_URL": f"{self.api}/api"}
        env |= {"AWS_EC2_METADATA_DISABLED": "true", "AWS_DEFAULT_REGION": "us-east-1"}
        env |= {"HF_HUB_OFFLINE": "1", "COEVO_POOL_TIMEOUT": "15"}
        log = self.root / f"{len(list(self.root.glob('*.log')))}-{host}-{program}.log"
        options = {"cwd": cwd or home, "env": env, "log": log}
        hidden = None if host == HEAD else self.head
        return self.hosts.start(host, BIN / program, *arguments, hidden=hidden, **options)

    def finish(self, *command, **options):
        process = self.start(*command, **options)
        assert process.wait(120) == 0, process.output()
        return process.output()

    def objects(self):
        return self.finish(HEAD, "python", "-c", BUCKET, self.store, **self.keys).split()

    def running(self, *words):
        """Finds a host that runs a stage with these arguments, and that stage's process."""
        for host, worker in self.workers.items():
            with suppress(psutil.NoSuchProcess):
                for one in psutil.Process(worker.pid).children(recursive=True):
                    line = one.cmdline()
                    if line[2:5] == ["-m", "flows", "stage"] and set(words) <= set(line):
                        return host, one
        return None


@pytest.fixture
def cluster(tmp_path):
    with network((HEAD, *WORKERS)) as hosts:
        yield Cluster(hosts, tmp_path)


def test_three_hosts_give_one_machines_result_though_one_dies_and_one_is_cut_off(
    cluster, cli, playing_model
):
    listening = ("--host", cluster.hosts.addresses[HEAD], "--port")
    store = cluster.start(HEAD, "moto_server", *listening, "9000")
    quick = {"PREFECT_API_BLOCKS_REGISTER_ON_START": "false", "PREFECT_UI_ENABLED": "false"}
    cluster.start(HEAD, "prefect", "server", "start", *listening, "4200", **quick)
    shutil.copytree(playing_model, cluster.head / "model")
    rows = (f'{{"question": "What is {n} plus 3?", "answer": "{n + 3}"}}\n' for n in (4, 5))
    (cluster.head / "sums.jsonl").write_text("".join(rows))
    for name in ("pooled", "alone"):
        os.chdir(cluster.head)
        cli(*init_arguments(name, "model", *SETTINGS))
    run_here(track=True)

    folder = cluster.head / "pooled"
    remote = {"endpointurl": cluster.store, "access_key_id": KEY_ID, "secret_access_key": SECRET}
    options = "".join(f"{key} = {value}\n" for key, value in remote.items())
    shell("dvc", "remote", "add", "--default", "bucket", "s3://runs/dvc", cwd=folder)
    with (folder / ".dvc/config.local").open("a") as config:
        config.write(f"['remote \"bucket\"']\n{options}")
    wait_until(lambda: "Running on" in store.output())
    assert cluster.objects() == []
    health = f"{cluster.api}/api/health"
    healthy = f"from flows.workspace.servers import *; await_health('{health}', 'Prefect')"
    cluster.finish(HEAD, "python", "-c", healthy)
    for host in WORKERS:
        seen = cluster.finish(
            host, "python", "-c", f"import os; print(os.listdir('{cluster.head}'))"
        )
        assert seen == "[]\n"
        cluster.workers[host] = cluster.start(host, "coevo", "worker", "--pool=far", **cluster.keys)
    run = cluster.start(HEAD, "coevo", "run", *sets("compute.pool=far"), cwd=folder)

    def until(condition):
        def checked():
            assert run.poll() is None, run.output()
            return condition()

        return wait_until(checked, seconds=600)

    # One worker dies in training. Its stage is held still until a checkpoint has left the host.
    dead, stage = until(lambda: cluster.running("train_challenger"))
    until(lambda: any(Path(stage.cwd()).glob(".coevo/work/*/*/checkpoint-*/seal")))
    stage.suspend()
    until(lambda: any(folder.glob(".coevo/work/train_challenger-1/*.key")))
    cluster.workers.pop(dead).kill()
    stage.kill()

    # Another loses its link in a shard, and has it back once the flow has given it up.
    cut_off, stage = until(lambda: cluster.running("solve", "--shard=0"))
    cluster.hosts.cut(cut_off)
    until(lambda: "the worker of round 1 solve shard 0 was lost" in run.output())
    cluster.hosts.mend(cut_off)

    # The run can end only if that one works again, because the third is stopped at its next stage.
    host, _ = until(lambda: cluster.running("train_solver"))
    if host != cut_off:
        cluster.workers[host].terminate()

    assert run.wait(600) == 0, run.output()
    assert outputs(folder) == outputs(cluster.head / "alone")
    assert gone(stage)
    assert "the worker of round 1 train_challenger was lost" in run.output()
    assert re.search(r"resuming after step [1-5]\b", run.output())
    assert "in float32 on cpu" in run.output()  # a worker's line, from pin_model
    objects = cluster.objects()
    assert any(key.startswith("dvc/files/md5/") for key in objects)
    assert not [key for key in objects if "train_challenger" in key]
    database = list(cluster.head.glob(".prefect/prefect.db*"))
    written = b"".join(file.read_bytes() for file in (*database, *cluster.root.glob("*.log")))
    assert b"s3://runs/dvc" in written and b"round 0 pin_model" in written
    assert KEY_ID.encode() not in written and SECRET.encode() not in written
