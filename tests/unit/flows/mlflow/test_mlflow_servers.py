"""A real `mlflow server` with its own artifact store, behind a proxy that misbehaves on demand."""

import os
import select
import shutil
import socket
import socketserver
import threading
import time
from contextlib import chdir, suppress
from pathlib import Path
from types import SimpleNamespace

import pytest
from helpers import change, init_arguments, run_here, shell
from mlflow_view import NOTE, View, snippet

from coevo_core.children import python_child
from flows.cli import main
from flows.mlflow import client
from flows.mlflow.tracking import tracked
from flows.pipeline import Pipeline
from flows.workspace import Params
from flows.workspace.servers import await_health, free_port

pytestmark = pytest.mark.slow
PATIENCE, WARNING = 4, "MLflow was not updated"


class Proxy(socketserver.BaseRequestHandler):
    """Hangs on the requests that hold `hang`, and hangs up after passing on those with `cut`."""

    def handle(self):
        rules, user, is_cut = self.server.rules, self.request, False
        with suppress(OSError), socket.create_connection(rules.server) as server:
            while source := select.select([user, server], [], [])[0][0]:
                if not (data := source.recv(2**14)) or (source is server and is_cut):
                    return
                if source is server:
                    user.sendall(data)
                elif rules.hang is not None and rules.hang in data:
                    rules.hung += 1
                    while user.recv(2**14):
                        pass
                    return
                else:
                    time.sleep(len(data) * rules.seconds_a_byte)
                    server.sendall(data)
                    is_cut |= bool(rules.cut and rules.cut in data)


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    port, quiet = free_port(), os.environ | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    command = ["server", "--backend-store-uri=sqlite:///remote.db", "--serve-artifacts"]
    command += ["--workers=1", f"--port={port}"]
    with python_child("mlflow", command, cwd=tmp_path_factory.mktemp("server"), env=quiet) as child:
        await_health(f"http://127.0.0.1:{port}/health", "MLflow", child)
        yield "127.0.0.1", port


@pytest.fixture(scope="module")
def finished(tmp_path_factory, playing_model):
    with chdir(tmp_path_factory.mktemp("runs")):
        assert main(init_arguments("run", playing_model)) == 0
        run_here()
        return Path.cwd()


@pytest.fixture
def proxy(server, finished, isolated, monkeypatch, tmp_path):
    os.chdir(shutil.copytree(finished, tmp_path.name))  # each test has an experiment of its own
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Proxy) as front:
        front.daemon_threads = True
        front.rules = SimpleNamespace(server=server, hang=None, hung=0, cut=None, seconds_a_byte=0)
        threading.Thread(target=front.serve_forever, daemon=True).start()
        uri = f"http://me:s3cret@127.0.0.1:{front.server_address[1]}"
        monkeypatch.setenv("MLFLOW_TRACKING_URI", uri)
        yield front.rules
        front.shutdown()


@pytest.fixture
def view(server, proxy):
    return View("http://{}:{}".format(*server))


def assert_whole(view, rounds):
    assert view.run.info.status == "FINISHED" and view.steps(view.run) == [*range(rounds + 1)]
    assert len(view.everything) == 1 + 2 * rounds
    assert [model.status for model in view.models] == ["READY"] * 2 * rounds
    assert [int(one.tags["round"]) for one in view.versions()] == [*range(1, rounds + 1)]
    view.assert_no_doubled_points()


def test_a_server_that_hangs_is_given_up_with_a_word(proxy):
    proxy.hang, patience = b"", {client.TIMEOUT: str(PATIENCE)}
    said = shell("coevo", "report", cwd=".", env=patience).stderr
    assert f"waiting up to {PATIENCE} seconds for MLflow at http://127.0.0.1" in said
    assert WARNING in said and "s3cret" not in said
    assert proxy.hung == 1 and Path("report.html").exists()


def test_a_run_pays_for_a_hang_once_and_catches_up_at_its_end(proxy, view, monkeypatch):
    change("rounds=2")
    with tracked(Pipeline(Params.read())):
        assert view.run.info.status == "RUNNING"
        with monkeypatch.context() as patch:
            patch.setenv(client.TIMEOUT, str(PATIENCE))
            proxy.hang = b""
            run_here(track=True)
        assert proxy.hung == 1
        proxy.hang = None
    assert_whole(view, 2)


def test_breaks_at_every_kind_of_request_leave_nothing_twice_or_by_half(
    proxy, view, cli, monkeypatch
):
    """The server obeys each request that is cut, and its answer is lost."""
    for proxy.cut in (
        b"runs/create",
        b"log-batch",
        b'"step"',
        b"POST /api/2.0/mlflow/logged-models ",
    ):
        assert WARNING in cli("report").stderr, proxy.cut
    proxy.cut = None
    with monkeypatch.context() as patch:
        patch.setenv(client.TIMEOUT, str(PATIENCE))
        patch.setattr(client, "LONG", 1)
        for proxy.hang in (b"PUT /api/2.0/mlflow-artifacts", b".safetensors"):
            assert WARNING in cli("report").stderr
            assert view.run.info.status == "FINISHED" and not view.versions("challenger")
    proxy.hang, proxy.cut = None, b"model-versions/create"
    assert WARNING in cli("report").stderr
    proxy.cut = None
    assert WARNING not in cli("report").stderr
    assert_whole(view, 1)
    assert len(view.versions("challenger")) == 1

    description = view.alias("latest").description
    assert "s3cret" not in description + view.run.data.tags[NOTE] + view.solver.description
    shutil.rmtree("rounds")
    assert "boxed" in shell("python", "-c", snippet(description), cwd="/").stdout


def test_a_slow_upload_is_not_cut_off(proxy, view, monkeypatch, caplog):
    run = view.client.create_run("0")
    Path("large").write_bytes(os.urandom(size := 40 * 10**6))
    monkeypatch.setenv(client.TIMEOUT, "1")
    proxy.seconds_a_byte = 2 * client.LONG / size  # twice as long as it may stand still
    client.Client().upload(Path("large"), run.info.artifact_uri)
    assert [file.file_size for file in view.client.list_artifacts(run.info.run_id)] == [size]
    assert "sending large (40.0 MB)" in caplog.text
