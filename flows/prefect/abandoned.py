"""A flow that is killed cannot tell Prefect, so the next run or the next `coevo ui` does."""

from contextlib import suppress
from datetime import datetime
from uuid import UUID

from prefect import get_client
from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.filters import FlowFilter, FlowRunFilter
from prefect.client.schemas.objects import FlowRun, State
from prefect.exceptions import ObjectNotFound
from prefect.runtime import flow_run
from prefect.states import Cancelled, Crashed

from flows.prefect import page
from flows.workspace import is_busy, write_if_changed
from tasks.stage import LOCAL

LAST_RUN = LOCAL / "flow-run"
FLOWS = ("evolve", "one more round", "evaluate", "round", "sweep", "piece")
OPEN = ("SCHEDULED", "PENDING", "RUNNING", "PAUSED", "CANCELLING")
KILLED = "It was stopped from outside. Finished stages are kept, and the next run goes on."
NEVER_RAN = "`coevo ui` was stopped before this run's turn. Retry starts it."


def close_abandoned_run() -> None:
    """Ends a killed run, when it is called in a flow by the workspace's only writer."""
    with get_client(sync_client=True) as client:
        _close_last_run(client, unless=flow_run.id)
    write_if_changed(LAST_RUN, str(flow_run.id))


def close_leftovers(
    client: SyncPrefectClient, since: datetime, deployments: list[UUID] | None
) -> None:
    """Ends the runs that were under way or due before `since`, in those deployments or in all.

    A queued run would otherwise start, and change settings, as soon as the pages are opened.
    """
    has_writer = is_busy()  # a `coevo run` can outlive the server that it started with
    wanted: dict[str, object] = {"state": {"type": {"any_": OPEN}}}
    if deployments is not None:
        wanted["deployment_id"] = {"any_": deployments}
    runs = client.read_flow_runs(
        flow_filter=FlowFilter.model_validate({"name": {"any_": FLOWS}}),
        flow_run_filter=FlowRunFilter.model_validate(wanted),
    )
    for run in runs if deployments != [] else ():
        assert run.state
        due = run.state.state_details.scheduled_time if run.state.is_scheduled() else None
        if (due or run.state.timestamp) >= since or (has_writer and not run.deployment_id):
            continue
        if run.state.is_scheduled() or run.state.is_pending():
            client.set_flow_run_state(run.id, Cancelled(message=NEVER_RAN), force=True)
        else:
            _close(client, run)
    if deployments is not None and not has_writer:
        _close_last_run(client)


def _close_last_run(client: SyncPrefectClient, unless: str | None = None) -> None:
    with suppress(OSError, ValueError, ObjectNotFound):
        if (last := LAST_RUN.read_text()) != unless:
            _close(client, client.read_flow_run(UUID(last)))


def _close(client: SyncPrefectClient, run: FlowRun) -> None:
    """Marks a run and all below it as crashed, unless it waits for its turn as a retry."""
    if not run.state or run.state.is_final() or run.state.is_scheduled() or run.state.is_pending():
        return
    killed: State[None] = Crashed(message=KILLED)
    below = FlowRunFilter.model_validate({"parent_flow_run_id": {"any_": [run.id]}})
    for subflow in client.read_flow_runs(flow_run_filter=below):
        _close(client, subflow)
    own = FlowRunFilter.model_validate({"id": {"any_": [run.id]}})
    for task in client.read_task_runs(flow_run_filter=own):
        if not (task.state and task.state.is_final()):
            client.set_task_run_state(task.id, killed, force=True)
    page.clear(client, run.id, "progress")
    client.set_flow_run_state(run.id, killed, force=True)
