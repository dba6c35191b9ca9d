"""Prefect runs the pipeline as an `evolve` flow, with a subflow per round and a task per stage."""

from pathlib import Path
from uuid import UUID

from httpx import TransportError
from prefect import State, flow, task
from prefect.cache_policies import NO_CACHE
from prefect.runtime import task_run

from coevo_core.errors import RunError
from coevo_core.progress import clock, log
from flows.dvc import staleness
from flows.mlflow.tracking import timed, tracked
from flows.pipeline import Node, Pipeline
from flows.pool.transfer import clear_scratch
from flows.prefect.abandoned import close_abandoned_run
from flows.prefect.connection import await_recording, require_server
from flows.prefect.ending import ending_plainly, show_round, sum_up
from flows.prefect.progress import showing_progress
from flows.prefect.relay import Relay
from flows.prefect.retries import Memo, as_new_subflow
from flows.results.rounds import Results, stopped_before
from flows.results.verdict import Conclusion, conclude
from flows.run.forecast import Forecast
from flows.run.launcher import Launch
from flows.workspace import PARAMS


def evolve(
    pipeline: Pipeline, nodes: list[Node], launch: Launch, report: bool = True
) -> Conclusion:
    """Runs the nodes as a flow of their own, for the command line, and returns its verdict."""

    @flow(name="evolve")
    @ending_plainly
    def all_rounds(workspace: str, rounds: int) -> State:
        Memo(changes=pipeline.params.changes).save()
        run_rounds(pipeline, nodes, launch, started)
        concluded.append(conclude(results := Results(pipeline)))
        return sum_up(results, concluded[0], report)

    started, concluded = list[UUID](), list[Conclusion]()
    require_server()
    try:
        all_rounds(str(Path.cwd()), pipeline.settings.rounds)
    except TransportError:
        raise RunError(
            "the Prefect server went away. Finished stages are kept, and the same command goes on."
        ) from None
    finally:
        await_recording(started)
    return concluded[0]


def run_rounds(
    pipeline: Pipeline, nodes: list[Node], launch: Launch, started: list[UUID] | None = None
) -> None:
    """Runs those of the nodes that are stale when their turn comes, inside the caller's flow."""
    close_abandoned_run()
    forecast = Forecast(nodes, pipeline)

    @flow(name="round", flow_run_name="round {round}")
    @as_new_subflow
    def one_round(round: int) -> None:
        for node in (node for node in nodes if node.round == round):
            if not pipeline.is_saved:
                raise RunError(f"{PARAMS} changed during the run; `coevo run` goes on with it")
            if node.stage.trains and stopped_before(pipeline, node):
                return
            if staleness.bring_up_to_date(node):
                forecast.skip(node)
                log.info(f"{node}: DVC has its outputs already")
            else:
                name = node.stage.name
                as_task = task(
                    name=name, task_run_name=name, version=node.stamp, cache_policy=NO_CACHE
                )
                as_task(stage)(name, round)
        show_round(Results(pipeline, round))

    def stage(name: str, round: int) -> None:
        """Runs the very command that DVC runs."""
        if started is not None:
            started.append(UUID(task_run.id))
        node, relay = pipeline.find(name, round), Relay()
        with timed(node), forecast.running(node):
            if node.pool:
                from flows.pool.dispatch import dispatch  # Prefect's workers are slow to import

                status = dispatch(node.pool, pipeline, node, relay)
            else:
                status = launch(node.arguments, relay)
            relay.check(status, str(node), node.stage.trains)
            staleness.record(node)
            if node.pool:
                clear_scratch(node)

    with showing_progress(forecast), tracked(pipeline):
        for round in sorted({node.round for node in nodes}):
            if stopped_before(pipeline, next(node for node in nodes if node.round == round)):
                break
            one_round(round)
    if nodes:
        log.info(f"finished in {clock(forecast.elapsed)}")
