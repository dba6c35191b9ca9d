"""The hooks through which every door records that a run began, what it did and how it ended."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import psutil

from coevo_core.errors import InputError, RunError
from coevo_core.models.weights import CARD
from flows.mlflow.timings import FAILED, FINISHED, KILLED, Invocation, StageSpan
from flows.pipeline import Node, Pipeline
from tasks.files import WEIGHTS

_current: ContextVar[Invocation] = ContextVar("invocation")


@contextmanager
def tracked(pipeline: Pipeline) -> Iterator[None]:
    """Records a flow's work on these settings."""
    invocation = Invocation.of(psutil.Process(), pipeline.code)
    with _recording(invocation):
        yield
        invocation.status = FINISHED


@contextmanager
def timed(node: Node) -> Iterator[None]:
    """Records one stage of the run that is being tracked."""
    invocation = _current.get()
    invocation.stages.append(span := StageSpan(name=str(node)))
    invocation.touch()
    yield
    for card in (path / CARD for path in node.outs if path.name in WEIGHTS):
        span.weights = json.loads(card.read_text())["hash"] if card.exists() else None
    invocation.touch()
    span.is_done = True


@contextmanager
def _recording(invocation: Invocation) -> Iterator[None]:
    with _current_is(invocation), invocation.beating():
        try:
            yield
        except Exception as error:
            is_ours = isinstance(error, InputError | RunError)
            invocation.status = FAILED
            invocation.cause = str(error) if is_ours else f"{type(error).__name__}: {error}"
            raise
        except BaseException:
            invocation.status = KILLED
            raise


@contextmanager
def _current_is(invocation: Invocation) -> Iterator[None]:
    token = _current.set(invocation)
    try:
        yield
    finally:
        _current.reset(token)
