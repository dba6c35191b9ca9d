"""The flow that a worker runs: one stage, or one shard of it."""

import os
import time
from contextlib import suppress
from pathlib import Path
from uuid import UUID

from prefect import flow
from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.actions import WorkPoolCreate
from prefect.exceptions import ObjectAlreadyExists
from prefect.workers.process import ProcessWorker

from coevo_core.children import python_child
from coevo_core.errors import InputError, RunError
from flows.pool.ticket import Ticket
from flows.workspace import environment_under_lock, is_held

POLL_SECONDS = 0.5


@flow(name="piece")
def piece(workspace: str, stage: str, round: int, shard: int | None, ticket: str) -> None:
    """A run of `evolve` starts this. Its log is on that run's task."""
    ours = Ticket(piece_name(stage, round, shard), ticket)
    if not Path(workspace, ours.folder).is_dir():
        raise RunError(f"its run is over, or the worker does not see the workspace at {workspace}")
    os.chdir(workspace)
    arguments = ["stage", f"--round={round}", *[f"--shard={shard}"] * (shard is not None), stage]
    environment = environment_under_lock()
    with ours.busy:
        _require_wanted(ours)
        with (
            ours.log.open("w") as log,
            python_child("flows", arguments, stdout=log, env=environment) as child,
        ):
            while child.poll() is None:
                _require_wanted(ours)
                time.sleep(POLL_SECONDS)
        ours.status.write_text(str(child.returncode))
    if child.returncode:
        raise RunError(f"its process ended with status {child.returncode}")


def piece_name(stage: str, round: int, shard: int | None) -> str:
    return f"round {round} {stage}" + ("" if shard is None else f" shard {shard}")


def deploy(client: SyncPrefectClient, pool: str) -> UUID:
    """Makes the pool too, if it is new."""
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


def _require_wanted(ticket: Ticket) -> None:
    if not (ticket.folder.is_dir() and is_held(ticket.wanted)):
        raise RunError("the run that asked for this is over")
