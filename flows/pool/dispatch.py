"""Hands a stage to the pool and follows it, from inside the stage's task."""

import shutil
import signal
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any
from uuid import UUID, uuid4

from prefect import get_client
from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.objects import State, WorkerStatus
from prefect.deployments import run_deployment
from prefect.states import Cancelled, Crashed

from coevo_core.children import shell_status
from coevo_core.errors import WARNING, RunError
from flows.pipeline import Node
from flows.pool.piece import POLL_SECONDS, deploy, piece_name
from flows.pool.ticket import Ticket
from flows.tail import Tail
from flows.workspace import is_held

TRIES = 4
START_SECONDS = 180  # between a worker's taking a piece and its first sign of life
REMINDER_SECONDS = 300
PRE_EMPTED = shell_status(-signal.SIGTERM)
LOST = -1

Statuses = Iterator[int | None]  # a None at each look, until the work has ended


class Dispatcher:
    def __init__(
        self, client: SyncPrefectClient, pool: str, node: Node, on_line: Callable[[str], None]
    ) -> None:
        self._client, self._pool, self._node, self._on_line = client, pool, node, on_line
        self._deployment = deploy(client, pool)
        self._next_reminder = 0.0

    def side_by_side(self, shards: Sequence[int | None]) -> int:
        """The status of the first piece to fail, which stops the others, or else 0."""
        with ExitStack() as stack:
            pieces: list[Any] = [self._retried(shard) for shard in shards]
            running = [stack.enter_context(closing(piece)) for piece in pieces]
            while running:
                for piece in [*running]:
                    if status := next(piece):
                        return status
                    if status == 0:
                        running.remove(piece)
                time.sleep(POLL_SECONDS)
        return 0

    def _retried(self, shard: int | None) -> Statuses:
        name = piece_name(self._node.stage.name, self._node.round, shard)
        for _ in range(TRIES):
            with self._submitted(name, shard) as (ticket, run):
                for status in self._followed(ticket, run, shard):
                    if status not in (LOST, PRE_EMPTED):
                        yield status
                lost: State[None] = Crashed(message="Its worker was lost.")
                self._client.set_flow_run_state(run, lost, force=True)
            self._on_line(f"{WARNING}the worker of {name} was lost")
        raise RunError(f"{name} lost its worker {TRIES} times; see the workers' output")

    @contextmanager
    def _submitted(self, name: str, shard: int | None) -> Iterator[tuple[Ticket, UUID]]:
        ticket = Ticket(name, uuid4().hex)
        shutil.rmtree(ticket.folder.parent, ignore_errors=True)
        ticket.folder.mkdir(parents=True)
        parameters = {"stage": self._node.stage.name, "round": self._node.round, "shard": shard}
        parameters |= {"workspace": str(Path.cwd()), "ticket": ticket.id}
        with ticket.wanted:
            run: Any = run_deployment(
                self._deployment, parameters=parameters, flow_run_name=name, timeout=0
            )
            try:
                yield ticket, run.id
            finally:
                if not ticket.log.exists():
                    self._client.set_flow_run_state(run.id, Cancelled())

    def _followed(self, ticket: Ticket, run: UUID, shard: int | None) -> Statuses:
        yield from self._awaited(ticket, run)
        tail = Tail(ticket.log, self._on_line, "" if shard is None else f" (shard {shard})")
        while ticket.log.exists() and is_held(ticket.busy):
            tail.pass_on()
            yield None
        status = ticket.status.read_text() if ticket.status.exists() else ""
        if status and int(status) != PRE_EMPTED:
            tail.pass_on(ended=True)
        yield int(status or LOST)

    def _awaited(self, ticket: Ticket, run: UUID) -> Statuses:
        deadline = time.monotonic() + START_SECONDS
        while time.monotonic() < deadline:
            state = self._client.read_flow_run(run).state
            if ticket.log.exists() or not state or state.is_crashed():
                return
            if state.is_final():
                raise RunError(f"{ticket.piece} did not start: {state.message or state.name}")
            if state.is_scheduled():
                deadline = time.monotonic() + START_SECONDS
                self._remind_if_idle()
            yield None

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


def dispatch(pool: str, node: Node, shards: int, on_line: Callable[[str], None]) -> int:
    """The shards first. The whole stage then finds them done, and does any that is missing."""
    with get_client(sync_client=True) as client:
        dispatcher = Dispatcher(client, pool, node, on_line)
        apart = range(shards if shards > 1 else 0)
        return dispatcher.side_by_side(apart) or dispatcher.side_by_side([None])
