"""A worker runs this flow for one stage, or for one shard of it."""

import logging
import os
import signal
import socket
import time
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory
from uuid import UUID

from httpx import HTTPError
from prefect import flow, get_client
from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.actions import LogCreate, WorkPoolCreate
from prefect.exceptions import ObjectAlreadyExists
from prefect.runtime import flow_run
from prefect.settings import PREFECT_CLIENT_MAX_RETRIES, temporary_settings
from prefect.workers.process import ProcessWorker

from coevo_core.children import python_child, shell_status
from coevo_core.errors import WARNING, InputError, RunError
from flows.pool import protocol
from flows.pool.protocol import LOST, POLL_SECONDS, Request
from flows.process.tail import Tail

PRE_EMPTED = shell_status(-signal.SIGTERM)
REQUEST_SECONDS = 10
LINES_PER_REQUEST = 500


@flow(name="piece")
def piece(request: Request) -> None:
    """Does a part of the work of an `evolve` run, whose task shows this log too."""
    with (
        temporary_settings({PREFECT_CLIENT_MAX_RETRIES: 0}),  # the next heartbeat is the retry
        get_client({"timeout": REQUEST_SECONDS}, sync_client=True) as client,
        TemporaryDirectory(dir=os.environ.get(protocol.WORKER_FOLDER)) as folder,
    ):
        reporter = Reporter(client, request, Path(folder))
        reporter.deliver()
        status = _run(request, Path(folder), reporter)
        reporter.deliver(status)
    if status:
        raise RunError(f"its process ended with status {status}")


def _run(request: Request, folder: Path, reporter: "Reporter") -> int:
    suffix = "" if request.shard is None else f" (shard {request.shard})"
    tail = Tail(folder / "log", reporter.add_line, suffix)
    arguments = [request.model_dump_json(), str(folder)]
    with (
        tail.path.open("w") as log,
        python_child("flows.pool.replica", arguments, stdout=log) as replica,
    ):
        while replica.poll() is None:
            time.sleep(POLL_SECONDS)
            tail.pass_on()
            reporter.report()
    tail.pass_on()
    status = LOST if replica.returncode == PRE_EMPTED else replica.returncode
    tail.on_line = lambda line: reporter.add_line(line, failed=bool(status))
    tail.pass_on(ended=True)
    return status


class Reporter:
    """Sends a try's lines and labels to Prefect, and raises once nobody wants its work."""

    def __init__(self, client: SyncPrefectClient, request: Request, folder: Path) -> None:
        self._client, self._request, self._folder = client, request, folder
        self._run, self._name = UUID(flow_run.id), str(flow_run.name)
        self._labels: dict[str, str] = {}
        self._unsent: list[LogCreate] = []
        self._stamp, self._heard = datetime.now(UTC), time.monotonic()

    def add_line(self, line: str, failed: bool = False) -> None:
        # The flow orders the lines by their stamps, and drops any that were sent twice.
        self._stamp = max(datetime.now(UTC), self._stamp + timedelta(microseconds=1))
        level = logging.WARNING if line.startswith(WARNING) else logging.INFO
        entry = {"message": line, "timestamp": self._stamp, "flow_run_id": self._run}
        entry |= {"name": protocol.LOGGER, "level": logging.ERROR if failed else level}
        self._unsent.append(LogCreate.model_validate(entry))

    def deliver(self, status: int | None = None) -> None:
        while not self.report(status):
            time.sleep(POLL_SECONDS)

    def report(self, status: int | None = None) -> bool:
        """Sends a heartbeat, and tells whether it arrived."""
        try:
            self._send(status)
            if status is None:
                self._require_wanted()
        except HTTPError:
            if time.monotonic() - self._heard > self._request.timeout:
                raise RunError("the Prefect server was out of reach for too long") from None
            return False
        self._heard = time.monotonic()
        return True

    def _send(self, status: int | None) -> None:
        protocol.send_heartbeat(self._client, self._run, self._name)
        while self._unsent:
            self._client.create_logs(self._unsent[:LINES_PER_REQUEST])
            del self._unsent[:LINES_PER_REQUEST]
        files = (self._folder / label for label in (protocol.CHECKPOINT, protocol.RESULT))
        labels = {file.name: file.read_text() for file in files if file.exists()}
        labels[protocol.HOST] = socket.gethostname()
        if status is not None:
            labels[protocol.STATUS] = str(status)
        if labels != self._labels:
            self._client.update_flow_run_labels(self._run, dict(labels))
            self._labels = labels

    def _require_wanted(self) -> None:
        own, asking = map(self._client.read_flow_run, (self._run, UUID(self._request.flow_run)))
        is_over = any(run.state and run.state.is_final() for run in (own, asking))
        assert own.updated and asking.updated
        if is_over or (own.updated - asking.updated).total_seconds() > self._request.timeout:
            raise RunError("the run that asked for this no longer waits for it")


def deploy(client: SyncPrefectClient, pool: str) -> UUID:
    """Deploys `piece` to the pool, and makes the pool if it is new."""
    template = ProcessWorker.get_default_base_job_template()
    with suppress(ObjectAlreadyExists):
        client.create_work_pool(
            WorkPoolCreate(name=pool, type=ProcessWorker.type, base_job_template=template)
        )
    if (kind := client.read_work_pool(pool).type) != ProcessWorker.type:
        raise InputError(f"the pool '{pool}' has the type {kind}, and coevo needs a process pool")
    return client.create_deployment(
        client.create_flow(piece),
        name=pool,
        description=piece.description,
        entrypoint=f"{__name__}.{piece.name}",
        work_pool_name=pool,
    )
