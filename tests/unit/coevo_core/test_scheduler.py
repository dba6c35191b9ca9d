"""Episodes wait side by side, and neither their order nor their neighbours change a result."""

import asyncio
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from coevo_core import scheduler
from coevo_core.scheduler import Turn, batched, gather, next_seed


class Work:
    def __init__(self, name="", log=None):
        self.name, self.batches = name, [] if log is None else log

    def __call__(self, arguments):
        self.batches.append((self.name, arguments))
        return arguments


def test_checkers_go_first_so_that_the_model_gets_whole_batches_and_a_barrier_waits_for_all():
    log = []
    model, tool, barrier = (Work(name, log) for name in ("model", "tool", "barrier"))

    async def episode(number):
        await batched(model, number, Turn.MODEL)
        for _ in range(number):
            await batched(tool, number)
        if number:
            await batched(model, number, Turn.MODEL)
        return await batched(barrier, number, Turn.BARRIER)

    assert scheduler.run(gather(map(episode, range(3)))) == [0, 1, 2]
    assert log == [
        *(("model", [0, 1, 2]), ("tool", [1, 2]), ("tool", [2])),
        *(("model", [1, 2]), ("barrier", [0, 1, 2])),
    ]


@given(st.integers(0, 10**6))
def test_the_order_of_arrival_changes_no_seed_no_draw_and_no_batch(shuffle):
    def play(delays):
        model = Work()

        async def call():
            for _ in range(delays.randrange(4)):
                await asyncio.sleep(0)
            return await batched(model, (next_seed(), scheduler.rng().random()), Turn.MODEL)

        async def episode():
            return [await call(), *await asyncio.gather(call(), call()), await call()]

        return scheduler.run(gather(episode() for _ in range(4)), seed=7), model.batches

    results, batches = play(random.Random(shuffle))
    assert (results, batches) == play(random.Random(0))
    assert len({seed for own in results for seed, _ in own}) == 16


def test_an_episodes_seeds_depend_on_its_key_and_the_runs_seed_alone():
    async def episode(number):
        scheduler.rekey((number,))
        return next_seed()

    def seeds(numbers, seed=0):
        return scheduler.run(gather(map(episode, numbers)), seed)

    assert seeds([4]) == seeds([3, 4, 5])[1:2] != seeds([4], seed=1)


@pytest.mark.parametrize("error", [ValueError, KeyboardInterrupt])
@pytest.mark.parametrize("where", ["episode", "work"])
def test_the_first_error_ends_the_run_quietly_and_the_next_run_works(error, where, caplog):
    ended = []

    def work(numbers):
        if where == "work":
            raise error
        return numbers

    async def episode(number):
        try:
            if await batched(work, number) == 1:
                raise error
            await batched(work, number, Turn.BARRIER)
        finally:
            ended.append(number)

    with pytest.raises(error):
        scheduler.run(gather(map(episode, range(3))))
    assert (sorted(ended), caplog.records) == ([0, 1, 2], [])
    assert scheduler.run(gather([])) == []
