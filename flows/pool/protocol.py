"""Defines what the flow and a worker tell each other through Prefect.

Each side keeps updating its own flow run, as a heartbeat. The server stamps both runs, so silence
is measured on one clock. A worker reports in the labels and the log of its own try, which the flow
stops reading once it has given that try up.
"""

import os
from typing import TYPE_CHECKING
from uuid import UUID

from pydantic import BaseModel

from coevo_core.errors import InputError

if TYPE_CHECKING:
    from prefect.client.orchestration import SyncPrefectClient

HOST = "coevo.host"  # the worker's first label, which says that the try has started
CHECKPOINT, RESULT = "coevo.checkpoint", "coevo.result"  # keys of manifests in the remote
STATUS = "coevo.status"  # the exit status, which comes last
LOGGER = "coevo.stage"  # of the lines that the flow passes on
LOST = os.EX_TEMPFAIL  # the status of a try that another worker may finish
POLL_SECONDS = 1.0
TIMEOUT, TIMEOUT_SECONDS, LEAST_TIMEOUT = "COEVO_POOL_TIMEOUT", 60, 10
WORKER_FOLDER = "COEVO_WORKER_FOLDER"  # where a machine's slots keep their files


class Request(BaseModel):
    """Asks for one try at a stage or a shard, and holds no credential, as Prefect shows it."""

    stage: str
    round: int
    shard: int | None
    workspace: str  # its path on the flow's machine
    remote: dict[str, str | int | bool]
    inputs: str  # the key of the stage's `Inputs`
    kept: list[str]  # keys of the manifests of finished shards and of checkpoints
    flow_run: str  # whose heartbeat says that the work is wanted
    timeout: int  # the seconds of silence after which each side gives the other up


def send_heartbeat(client: "SyncPrefectClient", run: UUID, name: str) -> None:
    """Rewrites the run's name. A busy SQLite server would often refuse a change of labels."""
    client.update_flow_run(run, name=name)


def timeout_seconds() -> int:
    text = os.environ.get(TIMEOUT) or str(TIMEOUT_SECONDS)
    if not text.isdecimal() or int(text) < LEAST_TIMEOUT:
        raise InputError(f"{TIMEOUT} is '{text}'; give whole seconds, at least {LEAST_TIMEOUT}")
    return int(text)
