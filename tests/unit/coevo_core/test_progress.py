"""Counts and the time left, on a clock that the tests move."""

from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from coevo_core import progress
from coevo_core.config import params_file
from coevo_core.progress import SHARDS, STEPS, Count, Progress
from coevo_core.recipes.catalog import configure, preset_values
from flows.pipeline import Pipeline
from flows.run import forecast
from flows.run.forecast import Forecast
from flows.workspace import Params


@pytest.fixture
def clock(monkeypatch):
    time = SimpleNamespace(now=0.0, monotonic=lambda: time.now)
    for module in (progress, forecast):
        monkeypatch.setattr(module, "time", time)
    return time


@pytest.mark.parametrize("unit", [STEPS, SHARDS])
def test_a_resumed_count_goes_on_and_times_only_new_work(clock, caplog, unit):
    counter = Progress(300, unit, done=66)
    clock.now = 2
    counter.advance()
    assert caplog.messages == [f"66/300 {unit}", f"67/300 {unit}, 7:46 left"]


def test_a_first_step_that_also_samples_says_nothing_of_the_time_left(clock, caplog):
    counter = Progress(10, STEPS)
    clock.now = 600
    counter.advance(is_typical=False)
    clock.now = 602
    counter.advance()
    assert caplog.messages == ["0/10 steps", "1/10 steps", "2/10 steps, 0:16 left"]


@given(
    st.integers(0, 10**7),
    st.sampled_from([STEPS, SHARDS, "base_solver samples"]),
    st.none() | st.integers(0, 10**6),
    st.sampled_from(["", "reward 0.50, gradient 1e-05"]),
    st.sampled_from(["{}", "    {}", "    {} (shard 12)"]),
)
def test_a_count_is_read_back_from_any_process(done, unit, left, note, frame):
    count = Count(done, done + 1000, unit, left)
    assert Count.parse(frame.format(count.line(note))) == count
    assert Count.parse(f"warning: {count.line(note)}") is None


def test_a_resumed_run_counts_all_its_stages_and_forecasts_whole_ones(clock):
    settings = configure(preset_values("r_zero", "smoke") | {"rounds": 2}).settings
    pipeline = Pipeline(Params.from_text(params_file.render(settings)))
    first, second = (pipeline.find("train_solver", round) for round in (1, 2))
    run, total = Forecast([first, second], pipeline), len(pipeline.nodes)
    with run.running(first):
        run.read_line("    200/300 steps")
        run.read_line("    8/16 solver samples, 0:05 left")
        assert run.status.count == "200/300 steps; 8/16 solver samples, 0:05 left"
        run.read_line("    201/300 steps, reward 0.5, 1:39 left")
        run.read_line("    8/16 solver samples, 0:05 left")
        assert run.status.count == "201/300 steps, 1:39 left"
        assert run.status.share == pytest.approx((total - 2 + 0.67) / total)
        clock.now = 100
    with run.running(second):
        assert run.status.run == f"This is stage {total} of {total}, and about 5:00 is left in all."


def test_the_time_of_round_0_foretells_nothing(clock):
    settings = configure(preset_values("r_zero", "smoke")).settings
    pipeline = Pipeline(Params.from_text(params_file.render(settings)))
    base, update = pipeline.find("evaluate", 0), pipeline.find("train_solver", 1)
    run = Forecast([base, update], pipeline)
    with run.running(base):
        clock.now = 100
    with run.running(update):
        assert "left in all" not in run.status.run
