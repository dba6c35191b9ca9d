"""Sets the recipe's answer beside its other replies: earlier attempts, members, and controls."""

from collections import defaultdict
from statistics import fmean
from typing import NamedTuple

import numpy as np

from coevo_core.evaluation import intervals
from coevo_core.evaluation.intervals import Estimate, Stratum
from coevo_core.evaluation.others import OWN, Other, others_in
from flows.results.rounds import Results

GRADED = """
    select dataset, document, others from evals where round = ? and others is not null
    order by dataset, item_id
"""


class Way(NamedTuple):
    """`lead` is how far the recipe's own way is ahead of this one."""

    name: str
    before: float | None
    after: float
    tokens: float
    answers: float
    replies: float
    lead: Estimate | None


class Turnover(NamedTuple):
    """Counts how the first of the other replies fared, in one set and one layout."""

    dataset: str
    is_readable: bool
    wrong: int
    mended: int
    right: int
    broken: int


class Others:
    """It adds up all the test sets, by the greedy replies, under the grading of the headline."""

    def __init__(self, results: Results) -> None:
        self._rows = results.tables.rows(GRADED, max(results.judged, 0))
        self._after = _by_way(self._rows)
        self._before = _by_way(results.tables.rows(GRADED, 0)) if results.judged > 0 else {}

    @property
    def ways(self) -> list[Way]:
        return [
            Way(
                name,
                fmean(one.correct for one in self._before[name]) if name in self._before else None,
                fmean(one.correct for one in own),
                fmean(one.tokens for one in own),
                fmean(one.answers for one in own),
                fmean(one.replies for one in own),
                None if name == OWN else intervals.change(self._strata(OWN), self._strata(name)),
            )
            for name, own in self._after.items()
        ]

    @property
    def turnover(self) -> list[Turnover]:
        found = defaultdict(list)
        finals, firsts, *_ = self._after.values()
        for row, final, first in zip(self._rows, finals, firsts, strict=True):
            found[row["dataset"], first.answer is None].append((first.correct, final.correct))

        def counts(pairs: list[tuple[bool, bool]], first: bool) -> tuple[int, int]:
            return sum(one == first for one, _ in pairs), pairs.count((first, not first))

        return [
            Turnover(dataset, not is_unreadable, *counts(pairs, False), *counts(pairs, True))
            for (dataset, is_unreadable), pairs in sorted(found.items())
        ]

    def _strata(self, name: str) -> list[Stratum]:
        values = np.array([[one.correct for one in self._after[name]]], dtype=np.float64)
        return [Stratum(1.0, values, [row["document"] for row in self._rows])]


def _by_way(rows: list[dict[str, str]]) -> dict[str, list[Other]]:
    found = defaultdict(list)
    for row in rows:
        for one in others_in(row["others"]):
            found[one.way].append(one)
    return dict(found)
