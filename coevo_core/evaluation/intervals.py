"""Estimates how sure we can be of a score and of a change.

The unit is the question, never the sample. Where questions share a document, it is the document.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Z_95 = 1.959964
# Made-up questions keep a handful of results from looking certain: (how many, sum, sum of squares).
AGRESTI_COULL = (4, 2, 2)  # two right and two wrong
AGRESTI_MIN = (2, 0, 1)  # half a question in each of a pair's four outcomes
Bounds = tuple[float, float]  # the least and the most that a question can score
FEWEST_MOVED = 6  # fewer questions all move one way by chance more than 5% of the time


class Stratum(NamedTuple):
    """Holds one set of a weighted average, whose `values` are by seed and then by question."""

    weight: float
    values: NDArray[np.float64]
    documents: Sequence[str | None] = ()

    @property
    def clusters(self) -> NDArray[np.intp] | None:
        """Numbers each question's document, if there are several and any is shared."""
        names = [
            f"{number}" if name is None else f":{name}"
            for number, name in enumerate(self.documents)
        ]
        distinct, numbers = np.unique(names, return_inverse=True)
        return numbers if 1 < len(distinct) < len(names) else None


class Estimate(NamedTuple):
    value: float
    low: float
    high: float


def level(strata: Sequence[Stratum], bounds: Bounds = (0.0, 1.0)) -> Estimate:
    (least, most), strata = bounds, _as_shares(strata, bounds)
    by_question = [values.mean(axis=0) for _, values, _ in strata]
    value, low, high = _estimate(by_question, [strata], AGRESTI_COULL)
    shares = value, max(low, 0.0), min(high, 1.0)
    return Estimate(*(least + share * (most - least) for share in shares))


def change(
    after: Sequence[Stratum],
    before: Sequence[Stratum],
    changed: int | None = None,
    bounds: Bounds = (0.0, 1.0),
) -> Estimate:
    """Estimates a change, paired by question. Each side may have its own number of seeds.

    `changed` counts the questions that moved, where their values do not show it.
    """
    after, before = _as_shares(after, bounds), _as_shares(before, bounds)
    value, low, high = _estimate(_differences(after, before), [after, before], AGRESTI_MIN)
    if (moved(after, before) if changed is None else changed) < FEWEST_MOVED:
        low, high = min(low, 0.0), max(high, 0.0)
    shares = value, max(low, -1.0), min(high, 1.0)
    return Estimate(*(share * (bounds[1] - bounds[0]) for share in shares))


def moved(after: Sequence[Stratum], before: Sequence[Stratum]) -> int:
    return int(sum(map(np.count_nonzero, _differences(after, before))))


def sign_test(after: Sequence[Stratum], before: Sequence[Stratum]) -> float | None:
    """Returns McNemar's exact two-sided p, for one set of right-or-wrong results of one seed."""
    sides = [one.values for one in (*after, *before)]
    if after[0].clusters is not None:
        return None
    if len(sides) > 2 or not all(len(side) == 1 and np.isin(side, (0, 1)).all() for side in sides):
        return None
    from scipy.special import bdtr

    (steps,) = _differences(after, before)
    gained, lost = int((steps > 0).sum()), int((steps < 0).sum())
    return min(1.0, 2 * float(bdtr(min(gained, lost), gained + lost, 0.5)))


def verdict(estimate: Estimate) -> str:
    return "better" if estimate.low > 0 else "worse" if estimate.high < 0 else "inconclusive"


def share(outcomes: Sequence[bool]) -> Estimate:
    return level(one_set(outcomes))


def one_set(by_question: Sequence[float]) -> list[Stratum]:
    return [Stratum(1, np.array([by_question], dtype=np.float64))]


def _as_shares(strata: Sequence[Stratum], bounds: Bounds) -> list[Stratum]:
    least, most = bounds
    return [one._replace(values=(one.values - least) / (most - least)) for one in strata]


def _differences(after: Sequence[Stratum], before: Sequence[Stratum]) -> list[NDArray[np.float64]]:
    return [
        a.values.mean(axis=0) - b.values.mean(axis=0) for a, b in zip(after, before, strict=True)
    ]


def _estimate(
    by_question: Sequence[NDArray[np.float64]],
    sides: Sequence[Sequence[Stratum]],
    made_up: tuple[float, float, float],
) -> Estimate:
    """Adds the variance between seeds to that between questions, as Clark's min F' does."""
    count, total, squares = (part / len(by_question) for part in made_up)
    value = centre = variance = 0.0
    unsureness = 0.0  # the denominator of Satterthwaite's degrees of freedom
    for stratum, values in zip(sides[0], by_question, strict=True):
        weight, size = stratum.weight, len(values) + count
        mean = (values.sum() + total) / size
        value += weight * values.mean()
        centre += weight * mean
        own = float((values @ values + squares) / size - mean**2) / size
        if (clusters := stratum.clusters) is not None:
            # What resampling whole documents gives, and never less than the questions' own.
            totals = np.bincount(clusters, values - values.mean()) / len(values)
            own = max(own, float(totals @ totals) * len(totals) / (len(totals) - 1))
            unsureness += (weight**2 * own) ** 2 / (len(totals) - 1)
        variance += weight**2 * own
    for side in sides:
        by_seed = np.sum([one.weight * one.values.mean(axis=1) for one in side], axis=0)
        if len(by_seed) > 1:
            between_seeds = by_seed.var(ddof=1) / len(by_seed)
            variance += between_seeds
            unsureness += between_seeds**2 / (len(by_seed) - 1)
    quantile = Z_95
    if unsureness:
        from scipy.special import stdtrit

        quantile = stdtrit(variance**2 / unsureness, 0.975)
    margin = quantile * math.sqrt(variance)
    return Estimate(float(value), float(centre - margin), float(centre + margin))
