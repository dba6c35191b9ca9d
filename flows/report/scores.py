"""Arranges the report's scores: the headline beside its controls, each round and each measure."""

from collections.abc import Sequence
from typing import NamedTuple

from coevo_core.data.held_out import (
    AVERAGES,
    KEEP,
    NO_IMAGE,
    NO_TOOLS,
    SEEN,
    TEST,
    VALIDATION,
    question_sets,
)
from coevo_core.evaluation.scores import headline
from coevo_core.records import Score
from flows.results.comparison import BASE, Comparison
from flows.results.rounds import Results
from flows.results.summary import distinct_metrics
from flows.results.verdict import CONTROLS, before, last_test

SPLITS = {
    TEST: "test questions",
    VALIDATION: "validation questions",
    SEEN: "questions seen in training, which do not count toward the verdict",
    KEEP: "questions on a skill to keep, which can roll a round back",
    NO_TOOLS: "test questions, which do not count toward the verdict",
    NO_IMAGE: "test questions, where any gain comes from guessing better",
}
# The endings that an eval_set adds to the name of a set.
PARTS = {
    "_no_tools": "without tools",
    "_no_image": "with a blank image",
    "_trained": "on documents used in training",
    "_held_out": "on documents kept from training",
}


class Side(NamedTuple):
    """Describes one bar beside the verdict, whose `kind` is before, after or other."""

    label: str
    score: float
    kind: str


class Curve(NamedTuple):
    """Holds one set's headline in each round, and every measure of it after training."""

    name: str
    about: str
    rounds: list[Score]
    measures: list[Score]

    @property
    def reach(self) -> float:
        """Gives the change at which the plot of its intervals ends, on either side of zero."""
        ends = (end for row in self.rounds for end in (row.change_low, row.change_high))
        return max(abs(end or 0) for end in ends) or 1


class Scores:
    def __init__(self, results: Results, comparisons: Sequence[Comparison]) -> None:
        self._results, self._comparisons = results, comparisons
        self._sets = question_sets(results.settings.eval)
        self.first, *_ = curve = headline(results.scores, TEST)
        self.last = curve[results.judged]

    @property
    def start(self) -> str:
        """Names what a change on the test is from."""
        return "Untrained, at its best" if self.last.baseline else "Before training"

    @property
    def sides(self) -> list[Side]:
        sides = [Side(self.start, before(self.last), "before")]
        if self.last.baseline:
            sides.insert(0, Side("Before training", self.first.score, "before"))
        if not self.last.round:
            return sides
        sides.append(Side("After training", self.last.score, "after"))
        for one in self._comparisons[:1]:
            if one.seeds > 1:
                sides.append(
                    Side(f"Average of {one.seeds} runs", last_test(one.scores).score, "after")
                )
        return sides + [
            Side(self._called(one.against), before(last_test(one.scores)), "other")
            for one in self._comparisons
            if one.against != BASE
        ]

    @property
    def compared(self) -> list[tuple[str, str, Comparison, Score]]:
        return [
            (self._called(one.arm), self._called(one.against), one, last_test(one.scores))
            for one in self._comparisons
        ]

    @property
    def curves(self) -> list[Curve]:
        """Lists the set or average behind the verdict first."""
        scores, curves = self._results.scores, []
        for dataset in dict.fromkeys([self.last.dataset, *(row.dataset for row in scores)]):
            own = [row for row in scores if row.dataset == dataset]
            measures = _distinct([row for row in own if row.round == self.last.round])
            rounds = [row for row in own if row.headline]
            curves.append(Curve(self.named(dataset), SPLITS[own[0].split], rounds, measures))
        return curves

    def named(self, dataset: str) -> str:
        """Words the name of a set, of a part of one, or of an average."""
        if dataset in AVERAGES.values():
            return "the average of the sets"
        if dataset in {one.name for one in self._sets}:
            return dataset
        if dataset in {one.group for one in self._sets}:
            return f"the average of the {dataset} sets"
        for ending, part in PARTS.items():
            if dataset.endswith(ending):
                return f"{self.named(dataset.removesuffix(ending))} ({part})"
        return dataset

    def _called(self, arm: str) -> str:
        if arm == BASE:
            return self.start
        one = next((one for one in self._comparisons if one.against == arm), None)
        if not one:
            seeds = self._comparisons[0].seeds
            return "This run" if seeds == 1 else f"This run and its repeats ({seeds} in all)"
        if not one.is_control:
            return f"Another run ({arm})"
        more = [key for key in one.differs if key != "control"]
        return f"A control that {CONTROLS[one.control]}" + " (its settings differ)" * bool(more)


def _distinct(scores: list[Score]) -> list[Score]:
    """Leaves out each strict score that only repeats the lenient one."""
    lenient = {row.metric: (row.score, row.change) for row in scores if row.grading == "lenient"}
    return [
        row
        for row in distinct_metrics(scores)
        if row.grading == "lenient" or (row.score, row.change) != lenient[row.metric]
    ]
