"""The Prefect door: an `evolve` flow, a subflow per round and a task per stage."""

import logging
import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import cast
from uuid import UUID

from httpx import TransportError
from prefect import flow, get_client, get_run_logger, task
from prefect.artifacts import (
    create_link_artifact,
    create_markdown_artifact,
    create_progress_artifact,
    create_table_artifact,
    update_progress_artifact,
)
from prefect.cache_policies import NO_CACHE
from prefect.client.schemas.filters import TaskRunFilter, TaskRunFilterId
from prefect.events.worker import EventsWorker
from prefect.logging.handlers import APILogWorker
from prefect.runtime import task_run

from coevo_core.children import shell_status
from coevo_core.errors import WARNING, ChildError, InputError, RunError
from coevo_core.progress import clock, log
from flows import staleness
from flows.abandoned import close_abandoned_run
from flows.failures import less_memory
from flows.forecast import Forecast
from flows.launcher import Launch
from flows.pipeline import Node, Pipeline
from flows.results import Results, stopped_before
from flows.servers import mlflow_link
from flows.summary import SAMPLE_QUESTIONS, by_round, round_markdown
from flows.workspace import PARAMS

RECORDING_SECONDS = 20


def evolve(pipeline: Pipeline, nodes: list[Node], launch: Launch) -> None:
    """As a flow of its own, for the command line."""

    @flow(name="evolve")
    def all_rounds(workspace: str, rounds: int) -> None:
        run_rounds(pipeline, nodes, launch, started)

    started: list[UUID] = []
    require_server()
    try:
        all_rounds(str(Path.cwd()), pipeline.settings.rounds)
    except TransportError:
        raise RunError(
            "the Prefect server went away. Finished stages are kept, and the same command goes on."
        ) from None
    finally:
        await_recording(started)


def run_rounds(
    pipeline: Pipeline, nodes: list[Node], launch: Launch, started: list[UUID] | None = None
) -> None:
    """Runs those of the nodes that are stale when their turn comes, inside the caller's flow."""
    close_abandoned_run()
    forecast = Forecast(nodes, pipeline.recipe)
    progress = cast(UUID, create_progress_artifact(0, description="Stages finished"))

    @flow(name="round", flow_run_name="round {round}")
    def one_round(round: int) -> None:
        for done, node in enumerate(nodes, 1):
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
            update_progress_artifact(progress, 100 * done / len(nodes))
        create_markdown_artifact(round_markdown(Results(pipeline, round)), key=f"round-{round}")

    def stage(name: str, round: int) -> None:
        """The very command that DVC runs."""
        if started is not None:
            started.append(UUID(task_run.id))
        node, relay = pipeline.find(name, round), Relay()
        with forecast.running(node):
            if node.pool:
                from flows.pool.dispatch import dispatch

                status = dispatch(node.pool, pipeline, node, relay)
            else:
                status = launch(node.arguments, relay)
            relay.check(status, f"round {round} {name}", node.stage.trains)
            staleness.record(node)
            if node.pool:
                from flows.pool.transfer import clear_scratch

                clear_scratch(node)

    with logging_to_this_run():
        for round in sorted({node.round for node in nodes}):
            if stopped_before(pipeline, round):
                break
            one_round(round)
            _show(Results(pipeline, round))
        update_progress_artifact(progress, 100)
        log.info(f"finished in {clock(forecast.elapsed)}" if nodes else "all is up to date")


class Relay:
    """Passes a child's lines to the terminal and to Prefect, and keeps its error."""

    def __init__(self) -> None:
        self._logger = get_run_logger()
        self._failure = ChildError()

    def __call__(self, line: str) -> None:
        line = line.rstrip()
        if not self._failure.takes(line) and line:
            log.info(f"    {line}")
            (self._logger.warning if line.startswith(WARNING) else self._logger.info)(line)

    def check(self, status: int, name: str, trains: bool = False) -> None:
        if status:
            was_killed = status == shell_status(-signal.SIGKILL)
            remedy = f". It was killed, perhaps for lack of memory. {less_memory(trains)}"
            raise self._failure.as_error(status, name, remedy * was_killed)


@contextmanager
def logging_to_this_run() -> Iterator[None]:
    """So that the run's own page shows all that the terminal would."""
    handler, logger, level = logging.Handler(), get_run_logger(), log.level
    vars(handler)["emit"] = lambda record: logger.log(record.levelno, record.getMessage())
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    try:
        yield
    finally:
        log.removeHandler(handler)
        log.setLevel(level)


def _show(results: Results) -> None:
    tables = {"scores": by_round(results), "questions": results.tables.rows(SAMPLE_QUESTIONS)}
    # Prefect shows a table's cells as plain text, so model text needs no escaping.
    for key, rows in tables.items():
        if rows:
            create_table_artifact(rows, key=key)
    create_link_artifact(mlflow_link(), "This run in MLflow", key="mlflow")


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
