"""Runs episodes side by side, and does the work that they wait for in batches.

Every call has a key: the path from the stage down to the episode, and the call's number in it.
Seeds come from keys, and a batch is ordered by them, so the order of arrival changes no result.
"""

import asyncio
import random
import selectors
from collections.abc import Awaitable, Callable, Coroutine, Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import ContextVar, copy_context
from dataclasses import dataclass, field
from enum import IntEnum
from functools import cached_property
from itertools import count
from typing import Any, NamedTuple, TypeVar

from coevo_core.hashing import derive_seed

A = TypeVar("A")
T = TypeVar("T")
Key = tuple[int, ...]
Work = Callable[[list[A]], Sequence[T]]  # from the arguments of all its callers to their results
HANDOVERS = 8  # times that episodes go on during a batch; each is a batch for their checkers


class Turn(IntEnum):
    """Work is done in this order, so that a model gets as many requests at once as it can.

    `EARLY` work may be done in parts, and in another thread, while the model is still sampling.
    So none of its results may depend on the other calls of its batch.
    """

    EARLY = 0
    CHECKER = 1
    MODEL = 2
    BARRIER = 3


class _Call(NamedTuple):
    key: Key
    argument: Any
    result: asyncio.Future[Any]


@dataclass
class _Scope:
    """The place of one coroutine among all the others."""

    scheduler: "_Scheduler"
    key: Key
    numbers: "count[int]" = field(default_factory=count)

    @cached_property
    def rng(self) -> random.Random:
        return random.Random(derive_seed(self.scheduler.seed, self.key, "rng"))


_scope: ContextVar[_Scope] = ContextVar("scope")
_serving: ContextVar["_Scheduler"] = ContextVar("serving")


class _Scheduler(selectors.DefaultSelector):
    """An event loop asks its selector to wait once no episode can go on, and we step in there."""

    def __init__(self, seed: int) -> None:
        super().__init__()
        self.seed, self.kept = seed, dict[Any, Any]()
        self.main: asyncio.Task[Any] | None = None
        self.waiting: dict[tuple[Turn, Work[Any, Any]], list[_Call]] = {}
        self.checker = ThreadPoolExecutor(1)
        self._batch: list[_Call] = []
        self._ended: dict[int, Any] = {}  # the batch's results that no episode has had yet
        self._checking: list[tuple[list[_Call], Future[Sequence[Any]]]] = []

    def select(self, timeout: float | None = None) -> Any:
        is_our_turn = self._batch or any(self.waiting.values())
        if timeout is None and self.main and (self.main.done() or is_our_turn):
            asyncio.get_running_loop().stop()
            timeout = 0
        return super().select(timeout)

    def serve(self) -> None:
        """Does one batch. Within a turn, the work that was first asked for goes first."""
        turn, work = min(filter(self.waiting.get, self.waiting), key=lambda pair: pair[0])
        self._batch, self._ended = self._take(turn, work), {}
        results = work([call.argument for call in self._batch])
        self._await_checks()
        _answer(self._batch, results)
        self._batch = []

    def hand_over(self, number: int, result: Any) -> None:
        """Episodes and checks take turns, so that neither a race nor a clock changes a result."""
        self._ended[number] = result
        if not self.main or len(self._ended) * HANDOVERS < len(self._batch):
            return
        self._await_checks()
        ended, self._ended = sorted(self._ended.items()), {}
        _answer([self._batch[number] for number, _ in ended], [result for _, result in ended])
        self.main.get_loop().run_forever()
        if self.main.done():
            self.main.result()  # which raises an episode's error
        for turn, work in self.waiting:
            if turn == Turn.EARLY and (calls := self._take(turn, work)):
                results = self.checker.submit(work, [call.argument for call in calls])
                self._checking.append((calls, results))

    def _take(self, turn: Turn, work: Work[Any, Any]) -> list[_Call]:
        calls, self.waiting[turn, work] = self.waiting[turn, work], []
        return sorted(calls, key=lambda call: call.key)

    def _await_checks(self) -> None:
        while self._checking:
            calls, results = self._checking.pop(0)
            _answer(calls, results.result())


def _answer(calls: Sequence[_Call], results: Sequence[Any]) -> None:
    for call, result in zip(calls, results, strict=True):
        if not call.result.done():
            call.result.set_result(result)


def run(main: Coroutine[Any, Any, T], seed: int = 0) -> T:
    """Runs a coroutine to its end. Episodes and models always run in this thread."""
    scheduler, context = _Scheduler(seed), copy_context()
    context.run(_scope.set, _Scope(scheduler, ()))
    with asyncio.Runner(loop_factory=lambda: asyncio.SelectorEventLoop(scheduler)) as runner:
        loop = runner.get_loop()
        loop.set_exception_handler(lambda *_: None)  # the first error ends the run, and is raised
        task = scheduler.main = loop.create_task(main, context=context)
        loop.set_task_factory(_child)
        outer = _serving.set(scheduler)
        try:
            loop.run_forever()
            while not task.done():
                scheduler.serve()
                loop.run_forever()
        finally:  # the runner now cancels whatever still waits
            _serving.reset(outer)
            scheduler.main = None
            scheduler.kept.clear()
            scheduler.checker.shutdown(cancel_futures=True)
            loop.set_task_factory(None)
        return task.result()


def kept() -> dict[Any, Any]:
    """Returns a place where work may keep things from one batch to the next, until `run` ends."""
    return scheduler.kept if (scheduler := _serving.get(None)) else {}


def hand_over(number: int, result: Any) -> None:
    """Gives one result of the batch in hand ahead of the rest, so that its episode can go on."""
    _serving.get().hand_over(number, result)


def batched(work: Work[A, T], argument: A, turn: Turn = Turn.CHECKER) -> Awaitable[T]:
    """Asks for one result of `work`, which is done once for all who wait for an equal `work`."""
    call = _Call(next_key(), argument, asyncio.get_running_loop().create_future())
    _scope.get().scheduler.waiting.setdefault((turn, work), []).append(call)
    return call.result


def barrier(work: Work[A, T], argument: A) -> Awaitable[T]:
    """Waits until nothing else can go on. Closures of one function count as the same `work`."""
    function = getattr(work, "func", work)
    return batched(
        _Barrier(getattr(function, "__code__", function)), (work, argument), Turn.BARRIER
    )


@dataclass(frozen=True)
class _Barrier:
    code: object

    def __call__(self, calls: list[tuple[Work[Any, T], Any]]) -> Sequence[T]:
        return calls[0][0]([argument for _, argument in calls])


async def gather(awaitables: Iterable[Awaitable[T]]) -> list[T]:
    """Awaits them side by side, and returns their results in order."""
    return await asyncio.gather(*awaitables)


def next_key() -> Key:
    scope = _scope.get()
    return (*scope.key, next(scope.numbers))


def next_seed() -> int:
    return derive_seed(_scope.get().scheduler.seed, next_key())


def rng() -> random.Random:
    """Returns the calling coroutine's own random numbers."""
    return _scope.get().rng


def rekey(key: Key) -> None:
    """Gives the calling coroutine a key that does not depend on which others run beside it."""
    _scope.set(_Scope(_scope.get().scheduler, key))


def _child(loop: asyncio.AbstractEventLoop, coroutine: Any, **_: object) -> asyncio.Task[Any]:
    context = copy_context()
    context.run(rekey, next_key())
    return asyncio.Task(coroutine, loop=loop, context=context)
