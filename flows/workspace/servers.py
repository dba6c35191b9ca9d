"""Starts a workspace's Prefect and MLflow servers, which listen on loopback and want a secret."""

import os
import re
import socket
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import quote

from coevo_core.children import python_child
from coevo_core.errors import InputError, RunError
from flows.access.credentials import (
    APPS,
    SECRET_FILE,
    kept,
)
from tasks.stage import LOCAL

HOST = "127.0.0.1"
START_SECONDS = 180
MLFLOW_PORT, MLFLOW_DATABASE = 5000, LOCAL / "mlflow.db"
MLFLOW_ADDRESS, MLFLOW_PAGE = LOCAL / "mlflow-address", LOCAL / "mlflow-page"
USER_INFO = re.compile(r"(?<=://)(?!/)\S*@")  # also one with an unescaped / or #


def home() -> Path:
    """Finds the workspace, also from the passing copy in which a queued DVC experiment runs."""
    origin = Path(os.environ.get("DVC_ROOT", ".")).resolve()
    return origin if Path.cwd().is_relative_to(origin / ".dvc") else Path.cwd()


def tracking_uri() -> str:
    database = quote(str(home() / MLFLOW_DATABASE))
    return os.environ.get("MLFLOW_TRACKING_URI") or f"sqlite:///{database}"


def mlflow_link() -> str:
    """Leads to the present run's page, or to MLflow's first if an outage kept the run from it."""
    address, page = (
        file.read_text() if file.exists() else "" for file in (MLFLOW_ADDRESS, MLFLOW_PAGE)
    )
    if tracking_uri().startswith(("http://", "https://")):
        address = public_uri()
    return f"{address or f'http://{HOST}:{MLFLOW_PORT}'}/{page}"


def public_uri() -> str:
    """Gives the tracking URI without its user, its password or its options."""
    return USER_INFO.sub("", tracking_uri()).partition("?")[0].rstrip("/")


@contextmanager
def mlflow_server(port: int, secret: str) -> Iterator[str]:
    uri = tracking_uri()
    if uri.startswith(("http://", "https://")):
        yield public_uri()
        return
    LOCAL.mkdir(exist_ok=True)
    # Its job runners are for features that coevo does not use, and take gigabytes.
    environment = {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false", "MLFLOW_BACKEND_STORE_URI": uri}
    with serving("MLflow", port, secret, "health", environment):
        MLFLOW_ADDRESS.write_text(address := f"http://{HOST}:{port}")
        yield address


def check_port(port: int, flag: str) -> None:
    try:
        socket.create_server((HOST, port)).close()
    except (OSError, OverflowError):
        raise InputError(f"port {port} is not free; choose another with {flag}") from None


@contextmanager
def serving(
    name: str, port: int, secret: str, health: str, environment: dict[str, str]
) -> Iterator[None]:
    app = name.lower()
    log, secret_file = LOCAL / f"{app}.log", LOCAL.resolve() / f"{app}-secret"
    arguments = [f"{APPS}:{app}", "--factory", f"--host={HOST}", f"--port={port}"]
    arguments += ["--workers=1", "--log-level=warning"]
    arguments += [f"--app-dir={os.devnull}"]  # or a user's own flows/ would shadow ours
    environment = os.environ | environment | {SECRET_FILE: str(secret_file)}
    with (
        kept(secret, secret_file),
        log.open("w") as output,
        python_child("uvicorn", arguments, stdout=output, env=environment) as server,
    ):
        await_health(f"http://{HOST}:{port}/{health}", name, server, log)
        yield


def await_health(
    url: str, name: str, server: subprocess.Popen[str] | None = None, log: Path | None = None
) -> None:
    import httpx  # a run with nothing to do starts no server

    deadline = time.monotonic() + START_SECONDS
    with httpx.Client(trust_env=False, timeout=5) as client:
        while time.monotonic() < deadline and not (server and server.poll() is not None):
            try:
                client.get(url).raise_for_status()
                return
            except httpx.HTTPError:
                time.sleep(0.2)
    raise RunError(f"the {name} server did not start; see {log or 'its output'}")


def free_port() -> int:
    with socket.create_server((HOST, 0)) as probe:
        return probe.getsockname()[1]
