"""Episodes wait side by side, and neither their order nor their neighbours change a result."""

import asyncio
import random
import threading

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


def ending_in(order, between=lambda: None):
    """Returns a model that hands over its results in that order."""

    def model(numbers):
        for place in order(range(len(numbers))):
            scheduler.hand_over(place, numbers[place])
            between()
        return numbers

    return model


def test_a_checker_runs_while_the_model_is_still_sampling():
    meeting, threads = threading.Barrier(2, timeout=30), set()
    model = ending_in(reversed, between=meeting.wait)

    def checker(numbers):
        meeting.wait()
        return [-number for number in numbers]

    async def episode(number):
        reply = await batched(model, number, Turn.MODEL)
        threads.add(threading.current_thread())
        return await batched(checker, reply, Turn.EARLY)

    assert scheduler.run(gather(map(episode, range(4)))) == [0, -1, -2, -3]
    assert threads == {threading.main_thread()}


@given(st.integers(0, 10**6), st.integers(1, 40))
def test_early_checks_leave_all_other_batches_as_they_would_be(seed, episodes):
    def play(order):
        log, sample = [], ending_in(order)
        early, whole, barrier = Work(), Work("whole", log), Work("barrier", log)

        def model(seeds):
            log.append(("model", seeds))
            return sample(seeds)

        async def episode():
            for _ in range(scheduler.rng().randint(1, 3)):
                reply = await batched(model, next_seed(), Turn.MODEL)
                for _ in range(reply % 3):
                    reply += await batched(early, reply, Turn.EARLY)
                reply += await batched(whole, reply) if reply % 2 else 0
            return await batched(barrier, reply, Turn.BARRIER)

        return scheduler.run(gather(episode() for _ in range(episodes)), seed), log

    assert play(lambda places: random.Random(seed).sample(places, len(places))) == play(
        lambda _: ()
    )


@pytest.mark.parametrize("where", ["episode", "checker"])
def test_an_early_error_stops_the_sampling(where):
    sampled = []
    model = ending_in(list, between=lambda: sampled.append(1))

    async def episode(number):
        await batched(model, number, Turn.MODEL)
        assert where != "episode"
        await batched(lambda _: 1 / 0, number, Turn.EARLY)

    with pytest.raises(AssertionError if where == "episode" else ZeroDivisionError):
        scheduler.run(gather(map(episode, range(8))))
    assert len(sampled) == (where == "checker")
