"""Hands a stage to the pool and follows it, from inside the stage's task."""

import logging
import time
from collections.abc import Callable, Generator, Sequence
from contextlib import ExitStack, closing
from datetime import UTC, datetime
from typing import Any
from uuid import UUID

from prefect import get_client
from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.filters import LogFilter
from prefect.client.schemas.objects import FlowRun, State, WorkerStatus
from prefect.deployments import run_deployment
from prefect.runtime import flow_run
from prefect.states import Cancelled, Crashed

from coevo_core.errors import WARNING, RunError
from coevo_core.progress import SHARDS, Progress
from flows.pipeline import Node, Pipeline
from flows.pool import protocol
from flows.pool.piece import deploy
from flows.pool.protocol import LOST, POLL_SECONDS
from flows.pool.remote import Remote
from flows.pool.transfer import Transfer
from flows.prefect.connection import require_server

TRIES = 4
START_SECONDS = 180  # between a worker's taking a piece and its first heartbeat
REMINDER_SECONDS = 300

OnLine = Callable[[str], None]
Steps = Generator[None, None, int]  # it yields between looks, and returns an exit status


def dispatch(pool: str, pipeline: Pipeline, node: Node, on_line: OnLine) -> int:
    """Runs the shards first. The whole stage then finds them done, and does any that is missing."""
    transfer = Transfer(pipeline, node)
    with get_client(sync_client=True) as client:
        dispatcher = Dispatcher(client, pool, transfer, on_line)
        apart = transfer.unfinished if transfer.shards > 1 else []
        progress = Progress(
            transfer.shards, SHARDS, done=transfer.shards - len(transfer.unfinished)
        )
        return dispatcher.side_by_side(apart, progress) or dispatcher.side_by_side([None])


def check_pool(pool: str) -> None:
    """Refuses a pool, or a remote, that no stage could be handed to."""
    protocol.timeout_seconds()
    Remote.of_workspace()
    require_server()
    with get_client(sync_client=True) as client:
        deploy(client, pool)


class Dispatcher:
    def __init__(
        self, client: SyncPrefectClient, pool: str, transfer: Transfer, on_line: OnLine
    ) -> None:
        self._client, self._pool, self._transfer, self._on_line = client, pool, transfer, on_line
        self._timeout = protocol.timeout_seconds()
        self._deployment = deploy(client, pool)
        self._next_reminder = self._next_heartbeat = 0.0
        self._now = datetime.now(UTC)  # on the server's clock, from the first heartbeat on

    def side_by_side(self, shards: Sequence[int | None], progress: Progress | None = None) -> int:
        """Returns the status of the first piece to fail, which stops the others, or else 0."""
        with ExitStack() as stack:
            running = [stack.enter_context(closing(self._retried(shard))) for shard in shards]
            while running:
                time.sleep(POLL_SECONDS)
                for piece in [*running]:
                    try:
                        next(piece)
                    except StopIteration as end:
                        if end.value:
                            return end.value
                        running.remove(piece)
                        if progress:
                            progress.advance()
        return 0

    def _retried(self, shard: int | None) -> Steps:
        name = str(self._transfer.node) + f" shard {shard}" * (shard is not None)
        for _ in range(TRIES):
            run = self._submit(name, shard)
            if (status := (yield from self._followed(run, shard))) != LOST:
                return status
            lost: State[None] = Crashed(message="Its worker was lost.")
            self._client.set_flow_run_state(run, lost, force=True)
            self._on_line(f"{WARNING}the worker of {name} was lost")
        raise RunError(f"{name} lost its worker {TRIES} times; see the workers' output")

    def _submit(self, name: str, shard: int | None) -> UUID:
        request = self._transfer.request(shard, str(flow_run.id), self._timeout)
        self._beat()
        parameters = {"request": request.model_dump()}
        run: Any = run_deployment(
            self._deployment, parameters=parameters, flow_run_name=name, timeout=0
        )
        return run.id

    def _followed(self, id: UUID, shard: int | None) -> Steps:
        log = Log(self._client, id, self._on_line)
        try:
            while True:
                yield
                self._beat()
                run = self._client.read_flow_run(id)
                status = self._status(run)
                if protocol.HOST in run.labels:
                    log.pass_on(with_failure=status not in (None, LOST))
                if checkpoint := run.labels.get(protocol.CHECKPOINT):
                    self._transfer.keep_checkpoint(str(checkpoint))
                if status is not None:
                    break
        except BaseException:
            self._client.set_flow_run_state(id, Cancelled(), force=True)
            raise
        if status == 0:
            self._transfer.receive(str(run.labels[protocol.RESULT]), shard)
        return status

    def _status(self, run: FlowRun) -> int | None:
        """Gives the try's exit status, or None while it goes on."""
        assert run.state and run.updated
        if protocol.STATUS in run.labels:
            return int(run.labels[protocol.STATUS])
        has_started = protocol.HOST in run.labels
        if run.state.is_final():
            if has_started or run.state.is_crashed():
                return LOST
            raise RunError(f"{run.name} did not start: {run.state.message or run.state.name}")
        if run.state.is_scheduled():
            self._remind_if_idle()
            return None
        patience = self._timeout if has_started else max(self._timeout, START_SECONDS)
        return LOST if (self._now - run.updated).total_seconds() > patience else None

    def _beat(self) -> None:
        if time.monotonic() >= self._next_heartbeat:
            own = UUID(flow_run.id)
            protocol.send_heartbeat(self._client, own, str(flow_run.name))
            self._now = self._client.read_flow_run(own).updated or self._now
            self._next_heartbeat = time.monotonic() + POLL_SECONDS

    def _remind_if_idle(self) -> None:
        if time.monotonic() < self._next_reminder:
            return
        workers = self._client.read_workers_for_work_pool(self._pool)
        if self._client.read_work_pool(self._pool).is_paused:
            cause = "is paused; resume it in the Prefect UI"
        elif not any(worker.status == WorkerStatus.ONLINE for worker in workers):
            cause = f"has no worker; start one with `coevo worker --pool {self._pool}`"
        else:
            return
        self._on_line(f"{WARNING}waiting, because the pool '{self._pool}' {cause}")
        self._next_reminder = time.monotonic() + REMINDER_SECONDS


class Log:
    """Passes on a try's lines, and holds a failure's back so that no others come between."""

    def __init__(self, client: SyncPrefectClient, run: UUID, on_line: OnLine) -> None:
        self._client, self._run, self._on_line = client, run, on_line
        self._last = datetime.fromtimestamp(0, UTC)

    def pass_on(self, with_failure: bool) -> None:
        before = None
        while before != self._last:  # the server answers a page at a time
            before = self._last
            wanted = {"flow_run_id": {"any_": [self._run]}, "timestamp": {"after_": before}}
            wanted["level"] = {"le_": logging.ERROR if with_failure else logging.WARNING}
            for entry in self._client.read_logs(LogFilter.model_validate(wanted)):
                if entry.name == protocol.LOGGER and entry.timestamp > self._last:
                    self._last = entry.timestamp
                    self._on_line(entry.message)
