"""The verdict on a run, beside other seeds and controls."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from coevo_core.evaluation.scores import Scorecard, score
from coevo_core.evaluation.verdicts import percent, sentence
from coevo_core.records import Mark, Protocol
from flows.results.comparison import Run, compare
from flows.results.verdict import NOT_OVER_CONTROL, weigh


def card(round, right, items=80):
    """The first `right` questions are answered rightly."""
    protocol = Protocol(
        round, "test", "sums", "sums", False, "q", "p", 9, 0, 1, 1, "accuracy", "lenient"
    )
    marks = [
        Mark(round, "test", "sums", str(item), grading, item < right, 0, 0, False, None, 0, 0)
        for item in range(items)
        for grading in ("lenient", "strict")
    ]
    return Scorecard("a", [protocol], marks)


def run(right, control="none", seed=0, **method):
    method = {"recipe": "r_zero", "control": control, **method}
    return Run(f"{control}-{seed}", seed, 1, method, card(0, 20), card(1, right))


def judged(own, *others):
    comparisons = compare([own, *others])
    controls = [one for one in comparisons if one.is_control]
    scores = score([own.base]) + score([own.trained], [own.base])
    verdict, reasons = weigh(scores, comparisons[0], controls)
    return verdict, " ".join(reasons)


@pytest.mark.parametrize(
    ("own", "control", "verdict", "said"),
    [
        (50, 20, "better", "scored 25.0%. The real training is clearly ahead of it"),
        (50, 50, NOT_OVER_CONTROL, "scored 62.5%. The real training is not clearly ahead"),
        (50, 47, NOT_OVER_CONTROL, "not clearly ahead of it: the difference in points is +3.8"),
        (50, 70, NOT_OVER_CONTROL, "clearly behind it"),
        (21, 0, "inconclusive", "the change could be chance"),
        (5, 5, "worse", "regression"),
    ],
)
def test_a_gain_counts_only_over_the_control(own, control, verdict, said):
    found, reasons = judged(run(own), run(control, "random_reward"))
    assert found == verdict
    assert said in reasons and "rewards the model at random" in reasons


def test_one_control_that_keeps_up_is_enough_to_withhold_the_verdict():
    verdict, reasons = judged(run(50), run(20, "random_reward"), run(49, "format_only"))
    assert verdict == NOT_OVER_CONTROL
    assert "The answers got better" not in reasons


def test_a_seed_that_disagrees_takes_the_verdict_away():
    assert judged(run(50))[0] == "better"
    verdict, reasons = judged(run(50), run(18, seed=1))
    assert verdict == "inconclusive"
    assert "Over 2 runs" in reasons and "+17.5" in reasons and "one random seed" not in reasons


def test_another_method_that_does_as_well_is_no_control():
    assert judged(run(50), run(50, recipe="mae"))[0] == "better"


def test_arms_are_never_named_by_a_hash():
    arms = [one.arm for one in compare([run(50, code="3b28"), run(50, seed=1, code="77aa")])]
    assert arms == ["none-0", "none-1", "none-0"]


@given(st.integers(0, 80), st.integers(0, 80))
def test_a_score_reads_the_same_alone_and_as_the_start_of_a_change(before, after):
    base = card(0, before)
    alone, change = score([base])[0], score([card(1, after)], [base])[0]
    assert f"from {percent(alone.score)} to" in sentence(change)
