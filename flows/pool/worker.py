"""Lends a machine to a pool as slots, each a Prefect worker that sees only its own GPUs."""

import os
import shutil
import signal
import socket
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from subprocess import Popen
from tempfile import TemporaryDirectory, gettempdir
from typing import NoReturn

from filelock import FileLock
from prefect import get_client
from prefect.settings import PREFECT_API_URL

from coevo_core.children import python_child
from coevo_core.errors import InputError, RunError
from coevo_core.models.hardware import visible_gpus
from coevo_core.progress import log
from flows.access.credentials import prefect_credentials
from flows.pool.protocol import WORKER_FOLDER
from flows.workspace import is_held

DEFAULTS = {"PREFECT_WORKER_QUERY_SECONDS": "2", "PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL": "INFO"}
PREFIX = "coevo-worker-"
START_SECONDS = 60  # a slot that stops sooner than this will not do better next time
RETRY_SECONDS = 5


def slots(gpus: list[str], each: int) -> list[str]:
    """Gives each slot's CUDA_VISIBLE_DEVICES, and one slot to a machine with no GPU."""
    if len(gpus) % each or (not gpus and each > 1):
        raise InputError(f"--gpus-per-slot {each} does not divide this machine's {len(gpus)} GPUs")
    return [",".join(gpus[start : start + each]) for start in range(0, len(gpus), each)] or [""]


def work(pool: str, gpus_per_slot: int) -> NoReturn:
    devices = slots(visible_gpus(), gpus_per_slot)
    if devices == [""]:
        log.warning("this machine has no GPU, so its one slot works on the CPU")
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that its files are removed
    with _own_folder() as folder, ExitStack() as stack:
        running = [Slot(pool, number, gpus, folder) for number, gpus in enumerate(devices)]
        for slot in running:
            stack.callback(slot.stop)
        while True:
            for slot in running:
                slot.keep_up()
            time.sleep(1)


class Slot:
    """Keeps a Prefect worker running, which stops when its server is out of reach for long."""

    def __init__(self, pool: str, number: int, gpus: str, folder: str) -> None:
        name = f"{socket.gethostname()}-{os.getpid()}-{number}"
        self._arguments = ["worker", "start", f"--pool={pool}", f"--name={name}", "--limit=1"]
        self._arguments += ["--type=process", "--install-policy=never"]
        self._environment = {**os.environ, **DEFAULTS, "CUDA_VISIBLE_DEVICES": gpus}
        self._environment[WORKER_FOLDER] = folder
        self._stack, self._started = ExitStack(), 0.0
        self._process: Popen[str] | None = None
        self._secret: dict[str, str] = {}

    def keep_up(self) -> None:
        if self._process:
            if self._process.poll() is None:
                return
            self.stop()
            is_early = time.monotonic() - self._started < START_SECONDS
            if is_early and _server_answers() and self._secret == _secret():
                raise RunError("a slot's Prefect worker stopped; its output is above")
            log.warning("a slot stopped, and starts again as soon as the Prefect server answers")
            while not _server_answers():
                time.sleep(RETRY_SECONDS)
        self._secret = _secret()
        # A Prefect worker that is asked to stop goes on taking work.
        child = python_child(
            "prefect", self._arguments, grace=0, env=self._environment | self._secret
        )
        self._process, self._started = self._stack.enter_context(child), time.monotonic()

    def stop(self) -> None:
        self._stack.close()


def _secret() -> dict[str, str]:
    """Looks up the server's secret, which is new each time that `coevo ui` starts."""
    return prefect_credentials(PREFECT_API_URL.value())


def _server_answers() -> bool:
    with get_client(sync_client=True) as client:
        return client.api_healthcheck() is None


@contextmanager
def _own_folder() -> Iterator[str]:
    """Makes this worker's folder, and removes those that the user's killed workers left."""
    prefix = f"{PREFIX}{socket.gethostname()}-"
    for lock in Path(gettempdir()).glob(f"{prefix}*/lock"):
        with suppress(OSError):
            if lock.parent.lstat().st_uid == os.getuid() and not is_held(FileLock(lock)):
                shutil.rmtree(lock.parent)
    with (
        TemporaryDirectory(prefix=prefix, ignore_cleanup_errors=True) as folder,
        FileLock(Path(folder, "lock")),
    ):
        yield folder
