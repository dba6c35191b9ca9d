"""Finds or starts the Prefect server of a workspace, without importing Prefect."""

import os
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from coevo_core.children import python_child
from coevo_core.errors import InputError, RunError
from flows.access.credentials import (
    LOOPBACK,
    REPORTS_FOLDER,
    new_secret,
    prefect_credentials,
)
from flows.workspace import find_root, is_held
from flows.workspace.servers import HOST, await_health, free_port, serving
from tasks.stage import LOCAL

PREFECT_SETTINGS = (".env", "prefect.toml", "pyproject.toml")  # in the working folder
ASK_URL = "from prefect.settings import PREFECT_API_URL as url; print(url.value() or '')"
PREFECT_HOME = LOCAL / "prefect"
PREFECT_LOCK = PREFECT_HOME / "lock"
PREFECT_ADDRESS = PREFECT_HOME / "address"
PREFECT_REPORTS = PREFECT_HOME / "reports"
RUNNER = "flows.ui.runner"


def users_server() -> str:
    """Returns the API that PREFECT_API_URL, Prefect's profile or its other settings name, if any.

    Prefect reads its settings once, on import, so another process asks it.
    """
    if "PREFECT_API_URL" in os.environ:
        return os.environ["PREFECT_API_URL"]
    profiles = Path(os.environ.get("PREFECT_HOME", "~/.prefect"), "profiles.toml").expanduser()
    files = (os.environ.get("PREFECT_PROFILES_PATH", profiles), *PREFECT_SETTINGS)
    if not any(os.access(file, os.R_OK) and _names_prefect(Path(file)) for file in files):
        return ""  # asking takes seconds
    asked = subprocess.run([sys.executable, "-P", "-c", ASK_URL], capture_output=True, text=True)
    if asked.returncode:
        raise InputError("Prefect cannot read its settings; `prefect config view` says why")
    return asked.stdout.splitlines()[-1]  # a warning may come first


def _names_prefect(file: Path) -> bool:
    text = file.read_bytes() if file.is_file() else b""
    return file.name == "prefect.toml" or b"PREFECT_" in text or b"tool.prefect" in text


@contextmanager
def prefect_api() -> Iterator[None]:
    """Points Prefect, which must not be imported yet, at a server for the length of a run.

    That is the user's own, or the server of a running `coevo ui`, or else a temporary one.
    """
    if use_users_server():
        yield
        return
    with prefect_server(free_port(), new_secret()) as address:
        os.environ.update(_client_of(f"{address}/api"))
        yield


def use_users_server() -> bool:
    """Tells whether the user names a server, and takes its secret if `coevo ui` runs it."""
    os.environ.update(prefect_credentials(api := users_server()))
    return bool(api)


def _client_of(api: str) -> dict[str, str]:
    return {"PREFECT_API_URL": api, **prefect_credentials(api)}


def use_running_server() -> bool:
    """Points Prefect, which must not be imported yet, at this workspace's server if it is up."""
    root = find_root(Path.cwd())
    if not (root and (root / PREFECT_ADDRESS).exists() and is_held(FileLock(root / PREFECT_LOCK))):
        return False
    address = (root / PREFECT_ADDRESS).read_text()
    await_health(f"{address}/api/health", "Prefect")
    os.environ.update(_client_of(f"{address}/api"), PREFECT_HOME=str(root / PREFECT_HOME))
    return True


@contextmanager
def prefect_server(port: int, secret: str) -> Iterator[str]:
    """Finds or starts the workspace's one server, since two would fight over its database."""
    PREFECT_HOME.mkdir(parents=True, exist_ok=True)
    os.environ["PREFECT_HOME"] = str(PREFECT_HOME.resolve())
    try:
        owner = FileLock(PREFECT_LOCK).acquire(blocking=False)
    except Timeout:
        address = PREFECT_ADDRESS.read_text()
        await_health(f"{address}/api/health", "Prefect")
        yield address
        return
    address = f"http://{HOST}:{port}"
    environment = {
        "PREFECT_API_URL": f"{address}/api",
        "PREFECT_API_AUTH_STRING": secret,
        "PREFECT_SERVER_CORS_ALLOWED_ORIGINS": address,
        "PREFECT_UI_API_URL": "/api",  # so the pages also work at localhost, and through a tunnel
        "PREFECT_UI_STATIC_DIRECTORY": str(PREFECT_HOME.resolve() / "pages"),
        "PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT": "false",
        "PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL": "WARNING",
        "PREFECT_API_BLOCKS_REGISTER_ON_START": "false",  # coevo uses none, and it takes seconds
        REPORTS_FOLDER: str(PREFECT_REPORTS.resolve()),
    }
    with owner:
        PREFECT_ADDRESS.write_text(address)
        with serving("Prefect", port, secret, "api/health", environment):
            yield address


def keep_prefect_up(port: int, secret: str) -> Iterator[str]:
    """Yields the server's address whenever it changes, and serves the deployments there.

    A run under way has a temporary server. That is shown until the run ends, then replaced.
    """
    external = users_server()
    # A profile often names Prefect's usual port, where this is the server that it means.
    if external and external.rstrip("/") not in (f"http://{h}:{port}/api" for h in LOOPBACK):
        yield from _with_runner(external.rstrip("/"), time.time(), "shared")
    while True:
        since = time.time()
        with prefect_server(port, secret) as address:
            if address == f"http://{HOST}:{port}":
                yield from _with_runner(f"{address}/api", since, "own")
            yield address
            with FileLock(PREFECT_LOCK):
                pass


def _with_runner(api: str, since: float, server: str) -> Iterator[str]:
    """Yields the address once the runner has tidied up and deployed, and never returns."""
    LOCAL.mkdir(exist_ok=True)
    log, environment = LOCAL / "runner.log", os.environ | _client_of(api)
    ours, theirs = os.pipe()
    arguments = [str(theirs), str(since), server]
    with (
        os.fdopen(ours, "rb") as ready,
        log.open("w") as output,
        python_child(
            RUNNER, arguments, stdout=output, env=environment, pass_fds=[theirs]
        ) as runner,
    ):
        os.close(theirs)
        if ready.read(1):
            yield api.removesuffix("/api")
        runner.wait()
    raise RunError(f"the process that runs the deployments stopped; see {log}")
