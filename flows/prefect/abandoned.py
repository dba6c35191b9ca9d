"""A flow that is killed cannot tell Prefect, so the workspace's next run does."""

from contextlib import suppress
from uuid import UUID

from prefect import get_client
from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas import filters
from prefect.client.schemas.objects import State
from prefect.exceptions import ObjectNotFound
from prefect.runtime import flow_run
from prefect.states import Crashed

from flows.workspace import write_if_changed
from tasks.stage import LOCAL

LAST_RUN = LOCAL / "flow-run"


def close_abandoned_run() -> None:
    """Call it inside a flow, as the workspace's only writer."""
    with get_client(sync_client=True) as client, suppress(OSError, ValueError, ObjectNotFound):
        if (last := LAST_RUN.read_text()) != flow_run.id:
            _close(client, UUID(last))
    write_if_changed(LAST_RUN, str(flow_run.id))


def _close(client: SyncPrefectClient, run: UUID) -> None:
    if (state := client.read_flow_run(run).state) and state.is_final():
        return
    killed: State[None] = Crashed(message="It was killed. A later run went on from here.")
    own = filters.FlowRunFilter(id=filters.FlowRunFilterId(any_=[run]))
    parent = filters.FlowRunFilterParentFlowRunId(any_=[run])
    for subflow in client.read_flow_runs(
        flow_run_filter=filters.FlowRunFilter(parent_flow_run_id=parent)
    ):
        _close(client, subflow.id)
    for task in client.read_task_runs(flow_run_filter=own):
        if not (task.state and task.state.is_final()):
            client.set_task_run_state(task.id, killed, force=True)
    client.set_flow_run_state(run, killed, force=True)
