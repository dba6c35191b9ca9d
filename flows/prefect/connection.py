"""Checks that the server answers before a run, and that it has heard everything after one."""

import time
from uuid import UUID

from prefect import get_client
from prefect.client.schemas.filters import TaskRunFilter, TaskRunFilterId
from prefect.events.worker import EventsWorker
from prefect.logging.handlers import APILogWorker

from coevo_core.errors import InputError

RECORDING_SECONDS = 20


def require_server() -> None:
    with get_client(sync_client=True) as client:
        if error := client.api_healthcheck():
            address = client.api_url.copy_with(userinfo=b"")
            cause = str(error).replace(str(client.api_url), str(address))
            raise InputError(
                f"no Prefect server answers at {address} ({cause}), which PREFECT_API_URL or "
                "Prefect's profile names. Start it, or set PREFECT_API_URL= to use the "
                "workspace's own."
            )


def await_recording(task_runs: list[UUID]) -> None:
    """Waits for the logs and task states to arrive, before a temporary server stops."""
    APILogWorker.drain_all(timeout=RECORDING_SECONDS)
    EventsWorker.drain_all(timeout=RECORDING_SECONDS)
    newest = TaskRunFilter(id=TaskRunFilterId(any_=task_runs[-1:]))
    deadline = time.monotonic() + RECORDING_SECONDS
    with get_client(sync_client=True) as client:
        while task_runs and time.monotonic() < deadline and not client.api_healthcheck():
            last = client.read_task_runs(task_run_filter=newest)
            if last and last[0].state and last[0].state.is_final():
                return
            time.sleep(0.2)
