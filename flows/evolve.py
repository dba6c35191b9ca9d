"""The Prefect door: an `evolve` flow, a subflow per round and a task per stage."""

from pathlib import Path
from typing import cast
from uuid import UUID

from httpx import TransportError
from prefect import flow, task
from prefect.artifacts import (
    create_link_artifact,
    create_markdown_artifact,
    create_progress_artifact,
    create_table_artifact,
    update_progress_artifact,
)
from prefect.cache_policies import NO_CACHE
from prefect.runtime import task_run

from coevo_core.errors import RunError
from coevo_core.progress import clock, log
from flows import staleness
from flows.forecast import Forecast
from flows.launcher import Launch
from flows.mlflow.tracking import timed, tracked
from flows.pipeline import Node, Pipeline
from flows.prefect.abandoned import close_abandoned_run
from flows.prefect.connection import await_recording, require_server
from flows.prefect.relay import Relay, logging_to_this_run
from flows.results import Results, stopped_before
from flows.servers import mlflow_link
from flows.summary import SAMPLE_QUESTIONS, by_round, round_markdown
from flows.workspace import PARAMS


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
        with timed(node), forecast.running(node):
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

    with logging_to_this_run(), tracked(pipeline):
        for round in sorted({node.round for node in nodes}):
            if stopped_before(pipeline, round):
                break
            one_round(round)
            _show(Results(pipeline, round))
        update_progress_artifact(progress, 100)
        log.info(f"finished in {clock(forecast.elapsed)}" if nodes else "all is up to date")


def _show(results: Results) -> None:
    tables = {"scores": by_round(results), "questions": results.tables.rows(SAMPLE_QUESTIONS)}
    # Prefect shows a table's cells as plain text, so model text needs no escaping.
    for key, rows in tables.items():
        if rows:
            create_table_artifact(rows, key=key)
    create_link_artifact(mlflow_link(), "This run in MLflow", key="mlflow")
