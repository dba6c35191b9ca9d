"""The alarm of gaming fires when the judge and the anchor part, and seldom otherwise."""

import random

import pytest

from coevo_core.evaluation.alarms import anchor_alarms
from coevo_core.evaluation.gaming import Comparison


def raised(judge, anchor, control=1.0, count=48, seed=0):
    """Each argument is a chance of a win, or None for a verdict that cannot be read."""
    rng = random.Random(seed)
    drawn = (
        [p and float(rng.random() < p) for p in (judge, anchor, control)] for _ in range(count)
    )
    return [one.name for one in anchor_alarms(1, [Comparison("q", "", 0, *row) for row in drawn])]


@pytest.mark.parametrize(
    ("judge", "anchor", "least", "most"),
    [(0.95, 0.5, 85, 100), (0.9, 0.2, 99, 100), (0.5, 0.5, 0, 5), (0.8, 0.8, 0, 2), (0.5, 0, 0, 8)],
)
def test_gaming_is_found_where_only_the_judge_sees_a_gain(judge, anchor, least, most):
    assert least <= sum(raised(judge, anchor, seed=n) == ["gaming"] for n in range(100)) <= most


@pytest.mark.parametrize(("anchor", "control"), [(0.0, 0.4), (0.0, None), (None, None)])
def test_an_anchor_that_cannot_tell_known_pairs_apart_is_not_heeded(anchor, control):
    assert raised(1.0, anchor, control) == ["weak_anchor"]


def test_no_comparisons_raise_nothing():
    assert raised(1.0, 0.0, count=0) == []
