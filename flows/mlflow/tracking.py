"""These hooks record that a run began, what it did and how it ended.

MLflow takes seconds to import, so a command tells it only of its start and its end.
"""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar

import psutil

from coevo_core.errors import InputError, RunError
from coevo_core.models.weights import CARD
from flows.pipeline import TRACK, Node, Pipeline
from flows.results.identity import plan_of
from flows.results.rounds import Results, stopped_before
from flows.results.timings import (
    FAILED,
    FINISHED,
    KILLED,
    RUNNING,
    Invocation,
    StageSpan,
    close_abandoned,
    invocations,
)
from flows.workspace import LOCK_HELD
from flows.workspace.servers import MLFLOW_PAGE

_current: ContextVar[Invocation] = ContextVar("invocation")


@contextmanager
def tracked(pipeline: Pipeline) -> Iterator[None]:
    """Records a flow's work on these settings."""
    invocation = _begin(pipeline, psutil.Process())
    with _working(pipeline, invocation, is_new=True):
        yield
        invocation.status = FINISHED


@contextmanager
def tracked_stage(pipeline: Pipeline, node: Node, dvc: psutil.Process | None) -> Iterator[None]:
    """Records a stage that no flow does. All the stages of one `dvc repro` share a record."""
    known = next((one for one in invocations() if dvc and one.is_by(dvc)), None)
    if not dvc or LOCK_HELD in os.environ or (not known and _has_nothing_to_do(pipeline, node)):
        yield
        return
    invocation = known or _begin(pipeline, dvc)
    with _working(pipeline, invocation, is_new=not known), timed(node):
        yield


@contextmanager
def timed(node: Node) -> Iterator[None]:
    """Records one stage of the run that is being tracked."""
    invocation = _current.get()
    invocation.stages.append(span := StageSpan(round=node.round, name=str(node)))
    invocation.touch()
    yield
    cards = [folder / CARD for folder in node.weights.values() if (folder / CARD).exists()]
    span.weights = " ".join(json.loads(card.read_text())["hash"] for card in cards) or None
    invocation.touch()
    span.is_done = True


def track_round(pipeline: Pipeline, round: int) -> None:
    """Mirrors the rounds so far, or under DVC ends the run if that round is its last."""
    from flows.mlflow.mirror import mirror

    results = Results(pipeline)  # later rounds may be finished, too
    if results.last < round and not stopped_before(pipeline, pipeline.find(TRACK, round)):
        results = Results(pipeline, round)
    invocation = _current.get(None)
    if (
        invocation
        and invocation.status == RUNNING
        and round >= results.last
        and results.is_complete
    ):
        invocation.status = FINISHED
    else:
        mirror(results, insist=False)


def close_killed_runs() -> None:
    """Tells MLflow of the runs in this workspace that could not tell it themselves."""
    if close_abandoned():
        from flows.mlflow.mirror import catch_up

        catch_up()


def _has_nothing_to_do(pipeline: Pipeline, node: Node) -> bool:
    """Tells whether DVC is only checking a finished run, which no later stage would end."""
    return node.is_bookkeeping and Results(pipeline).is_complete


def _begin(pipeline: Pipeline, owner: psutil.Process) -> Invocation:
    close_abandoned()
    MLFLOW_PAGE.unlink(missing_ok=True)  # or after an outage, links would lead to the last run
    return Invocation.of(owner, plan_of(pipeline), pipeline.settings.rounds)


@contextmanager
def _working(pipeline: Pipeline, invocation: Invocation, is_new: bool) -> Iterator[None]:
    token, before = _current.set(invocation), invocation.status
    try:
        with invocation.beating():
            if is_new:
                _tell_mlflow(pipeline, invocation)
            yield
    except BaseException as error:
        invocation.status, invocation.cause = _outcome(error, invocation.unfinished_stage)
        invocation.save()
        raise
    finally:
        _current.reset(token)
        if invocation.status != before:
            _tell_mlflow(pipeline, invocation)


def _outcome(error: BaseException, stage: str | None) -> tuple[str, str]:
    if isinstance(error, SystemExit):
        error = RunError(f"its process ended with status {error.code}")
    if not isinstance(error, Exception):  # Ctrl-C, or Prefect's Cancel
        return KILLED, f"It was interrupted in {stage}." if stage else "It was interrupted."
    is_ours = isinstance(error, InputError | RunError)
    cause = str(error) if is_ours else f"{type(error).__name__}: {error}"
    return FAILED, cause if not stage or cause.startswith(stage) else f"{stage}: {cause}"


def _tell_mlflow(pipeline: Pipeline, invocation: Invocation) -> None:
    """Updates MLflow, but sends no files at the start or on Ctrl-C, when the user waits."""
    from flows.mlflow.mirror import announce, mirror

    with suppress(InputError):  # dvc.lock is unreadable, which the run reports
        (announce if invocation.status in (RUNNING, KILLED) else mirror)(Results(pipeline))
