"""Macro F1 and field F1 equal scikit-learn's, and their intervals agree with a bootstrap."""

import numpy as np
import pytest
from sklearn.metrics import f1_score

from coevo_core.evaluation.scores import Scorecard, score
from coevo_core.grading.fields import outcomes
from coevo_core.records import Mark, Protocol

RNG = np.random.default_rng(0)
TRUTH = RNG.choice(4, 400, p=[0.6, 0.2, 0.1, 0.1])
BEFORE = np.where(RNG.random(400) < 0.5, TRUTH, RNG.choice([-1, 0, 1], 400))  # -1 is no answer
AFTER = np.where(RNG.random(400) < 0.4, TRUTH, BEFORE)


def scored(metric, after, before):
    def marks(answers):
        for number, (given, true) in enumerate(zip(answers, TRUTH, strict=True)):
            credit = outcomes({given: True} if given >= 0 else {}, {true: True})
            credit[metric] = float(given == true)
            for grading in ("strict", "lenient"):
                own = (grading, given == true, 0, 0, False, None, 0, 0)
                yield Mark(0, "test", "set", str(number), *own, credit=credit)

    protocol = Protocol(0, "test", "set", "set", False, "", "", 8, 0, 1, 1, metric, "lenient")
    cards = ([Scorecard("", [protocol], marks(side))] for side in (after, before))
    return next(row for row in score(*cards) if row.headline)


@pytest.mark.parametrize(("metric", "average"), [("macro_f1", "macro"), ("field_f1", "micro")])
def test_the_score_is_scikit_learns_and_its_interval_the_bootstraps(metric, average):
    def theirs(given, rows=slice(None)):
        return f1_score(TRUTH[rows], given[rows], labels=range(4), average=average)

    row = scored(metric, AFTER, BEFORE)
    assert (row.score, row.change) == pytest.approx((theirs(AFTER), theirs(AFTER) - theirs(BEFORE)))
    draws = np.random.default_rng(1).integers(400, size=(150, 400))
    after, before = (np.array([theirs(side, rows) for rows in draws]) for side in (AFTER, BEFORE))
    assert row.high - row.low == pytest.approx(3.92 * after.std(), rel=0.15)
    assert row.change_high - row.change_low == pytest.approx(
        3.92 * (after - before).std(), rel=0.15
    )


def test_a_handful_of_changed_replies_is_no_verdict():
    after, mended = BEFORE.copy(), np.flatnonzero((BEFORE != TRUTH) & (TRUTH == 3))[:5]
    after[mended] = 3
    row = scored("macro_f1", after, BEFORE)
    assert row.change > 0 and row.verdict == "inconclusive"
