"""The Prefect door: an `evolve` flow, a subflow per round and a task per stage."""

import time
from pathlib import Path
from uuid import UUID

from prefect import flow, get_client, get_run_logger, task
from prefect.artifacts import create_markdown_artifact
from prefect.cache_policies import NO_CACHE
from prefect.client.schemas.filters import TaskRunFilter, TaskRunFilterId
from prefect.events.worker import EventsWorker
from prefect.logging.handlers import APILogWorker
from prefect.runtime import task_run

from coevo_core.errors import InputError, RunError
from coevo_core.progress import clock, log
from flows import staleness
from flows.console import ERROR, WARNING
from flows.forecast import Forecast
from flows.launcher import Launch
from flows.pipeline import Node, Pipeline
from flows.results import Results, stopped_before
from flows.summary import round_markdown
from flows.workspace import PARAMS

RECORDING_SECONDS = 20


def evolve(pipeline: Pipeline, nodes: list[Node], launch: Launch) -> None:
    """Runs those of the nodes that are stale when their turn comes."""
    forecast = Forecast(nodes, pipeline.settings)
    started: list[UUID] = []

    @flow(name="evolve")
    def all_rounds(workspace: str, rounds: int) -> None:
        for round in sorted({node.round for node in nodes}):
            if stopped_before(pipeline, round):
                return
            one_round(round)

    @flow(name="round", flow_run_name="round {round}")
    def one_round(round: int) -> None:
        for node in nodes:
            if node.round != round:
                continue
            if not pipeline.is_saved:
                raise RunError(f"{PARAMS} changed during the run; `coevo run` goes on with it")
            if staleness.bring_up_to_date(node):
                forecast.skip(node)
                log.info(f"round {round} {node.stage.name}: DVC has its outputs already")
            else:
                name = node.stage.name
                as_task = task(
                    name=name, task_run_name=name, version=node.stamp, cache_policy=NO_CACHE
                )
                as_task(stage)(name, round)
        create_markdown_artifact(round_markdown(Results(pipeline, round)), key=f"round-{round}")

    def stage(name: str, round: int) -> None:
        started.append(UUID(task_run.id))
        node = pipeline.find(name, round)
        with forecast.running(node):
            _run_in_child(node, launch)
            staleness.record(node)

    _require_server()
    try:
        all_rounds(str(Path.cwd()), pipeline.settings.rounds)
    finally:
        _await_recording(started)
    log.info(f"finished in {clock(forecast.elapsed)}")


def _run_in_child(node: Node, launch: Launch) -> None:
    """The very command that DVC runs."""
    logger = get_run_logger()
    failure: list[str] = []

    def relay(line: str) -> None:
        if failure or line.startswith(ERROR):
            failure.append(line.removeprefix(ERROR))
        elif line:
            log.info(f"    {line}")
            (logger.warning if line.startswith(WARNING) else logger.info)(line)

    if code := launch(node.arguments, lambda line: relay(line.rstrip())):
        cause = "\n".join(failure).strip() or f"its process ended with status {code}"
        error = InputError if code == InputError.exit_code else RunError
        raise error(f"round {node.round} {node.stage.name}: {cause}")


def _require_server() -> None:
    with get_client(sync_client=True) as client:
        if error := client.api_healthcheck():
            raise InputError(
                f"no Prefect server answers at {client.api_url} ({error}). "
                "Start it, or unset PREFECT_API_URL to use the workspace's own."
            )


def _await_recording(task_runs: list[UUID]) -> None:
    """Logs and task states travel in the background, and a temporary server is about to stop."""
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
