"""Gives an F1, which is no mean over questions, the form of one, so that it gets an interval.

Each question's value is the F1 plus the question's first-order effect on it. These values average
to the F1 exactly, and their variance is the delta method's, alone and in a paired change.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from statistics import fmean
from typing import NamedTuple

from coevo_core.grading.fields import EXTRA, HIT, MISSED, OUTCOMES

Credit = Mapping[str, float]


class Counts(NamedTuple):
    """Holds the outcomes of one label or field. A share with nothing to count is None."""

    hit: float = 0
    missed: float = 0
    extra: float = 0

    @property
    def true(self) -> float:
        return self.hit + self.missed

    @property
    def size(self) -> float:
        return 2 * self.hit + self.missed + self.extra

    @property
    def precision(self) -> float | None:
        return self.hit / given if (given := self.hit + self.extra) else None

    @property
    def recall(self) -> float | None:
        return self.hit / self.true if self.true else None

    @property
    def f1(self) -> float:
        return 2 * self.hit / self.size if self.size else 1.0


def counted(credits: Iterable[Credit], together: bool = False) -> dict[str, Counts]:
    """Adds up the outcomes of each label or field, or of all `together` under an empty name."""
    totals: dict[str, dict[str, float]] = defaultdict(lambda: dict.fromkeys(OUTCOMES, 0.0))
    for credit in credits:
        for key, count in credit.items():
            outcome, _, name = key.partition(":")
            if outcome in OUTCOMES:
                totals["" if together else name][outcome] += count
    return {name: Counts(own[HIT], own[MISSED], own[EXTRA]) for name, own in totals.items()}


def by_question(metric: str, credits: Sequence[Credit]) -> list[float]:
    """Macro F1 averages the labels that are some question's truth. Field F1 pools all fields."""
    together = metric == "field_f1"
    totals = {n: own for n, own in counted(credits, together).items() if own.true or together}
    if not totals:
        return [credit[metric] for credit in credits]

    def effect(credit: Credit) -> float:
        pairs = ((own, totals[n]) for n, own in counted([credit], together).items() if n in totals)
        return sum((2 * own.hit - total.f1 * own.size) / total.size for own, total in pairs)

    overall = fmean(total.f1 for total in totals.values())
    return [overall + effect(credit) * len(credits) / len(totals) for credit in credits]
