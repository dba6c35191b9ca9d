"""Breaks the test scores down by label or by field, and tells which labels are mixed up."""

from collections import Counter
from contextlib import suppress
from typing import NamedTuple

from coevo_core.data.held_out import TEST
from coevo_core.errors import InputError
from coevo_core.evaluation.f1 import Counts, counted
from coevo_core.task.classify import Classify
from coevo_core.task.extract import Extract
from flows.results.rounds import Results

MOST_IN_MATRIX, MOST_MISTAKES, SHADES = 30, 20, 4
CONFUSION = """
    select reference, if($3 = 'strict', answer, lenient_answer) as given, count(*) as texts
    from evals where round = $1 and split = $2 and greedy group by all order by all
"""


class Part(NamedTuple):
    name: str
    before: Counts
    after: Counts


class Breakdown:
    """It adds up all the test sets, by the greedy replies, under the grading of the headline."""

    def __init__(self, results: Results) -> None:
        self._results, self._task = results, results.recipe.task
        self.by_label = isinstance(self._task, Classify)
        self.parts = self._parts() if isinstance(self._task, Classify | Extract) else []
        values = results.judged, TEST, results.settings.eval.grading
        rows = results.tables.rows(CONFUSION, *values) if self.by_label else []
        self.confusion = Counter({(row["reference"], row["given"]): row["texts"] for row in rows})

    @property
    def labels(self) -> list[str]:
        """Lists the matrix's labels, or none if there are too many to draw."""
        named = {label for pair in self.confusion for label in pair if label is not None}
        return sorted(named) if len(named) <= MOST_IN_MATRIX else []

    @property
    def mistakes(self) -> list[tuple[str, str | None, int]]:
        counts = self.confusion.most_common()
        return [(true, given, n) for (true, given), n in counts if true != given][:MOST_MISTAKES]

    @property
    def examples(self) -> int:
        """Counts the labelled texts in the prompt, if their file is still there."""
        with suppress(InputError):
            return len(self._task.shown) if isinstance(self._task, Classify) else 0
        return 0

    def shade(self, true: str, given: str | None) -> int:
        """Rounds a cell's share of its row up to one of a few shades."""
        row = sum(count for (label, _), count in self.confusion.items() if label == true)
        return -(-SHADES * self.confusion[true, given] // (row or 1))

    def _parts(self) -> list[Part]:
        results = self._results
        wanted = TEST, results.settings.eval.grading
        first, last = (
            {
                (mark.dataset, mark.item_id): mark.credit
                for mark in card
                if (mark.split, mark.grading) == wanted
            }
            for card in (results.best_free(""), results.card("", results.judged))
        )
        before, after = counted(first[key] for key in last if key in first), counted(last.values())
        names = sorted({*before, *after})
        return [Part(name, before.get(name, Counts()), after.get(name, Counts())) for name in names]
