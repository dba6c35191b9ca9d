"""Plots accuracy against tokens, for a run that trains for short replies."""

from typing import NamedTuple

import numpy as np

from coevo_core.data.held_out import TEST
from flows.results.rounds import Results

REPLIES = """
    select tokens, if($3 = 'strict', correct, lenient_correct) as correct
    from evals where round = $1 and split = $2 and greedy
"""
LIMITS = 60


class Point(NamedTuple):
    tokens: float
    accuracy: float


class Lengths:
    """Each curve lowers the token limit step by step, and counts a reply that is cut as wrong."""

    def __init__(self, results: Results) -> None:
        self.before, self.after = (_curve(results, round) for round in (0, results.judged))
        self.most = max(self.before[-1].tokens, self.after[-1].tokens, 1)
        self.highest = max(self.before[-1].accuracy, self.after[-1].accuracy, 0.01)

    @property
    def cut(self) -> Point:
        """Gives the untrained model at the lowest limit that spends as much as the trained one."""
        spent = self.after[-1].tokens
        return next((one for one in self.before if one.tokens >= spent), self.before[-1])

    def drawn(self, curve: list[Point]) -> str:
        places = ((one.tokens / self.most, 1 - one.accuracy / self.highest) for one in curve)
        return " ".join(f"{100 * x:.1f},{100 * y:.1f}" for x, y in places)


def _curve(results: Results, round: int) -> list[Point]:
    rows = results.tables.rows(REPLIES, round, TEST, results.settings.eval.grading)
    tokens, correct = (np.array([row[key] for row in rows]) for key in ("tokens", "correct"))
    limits = np.unique(np.quantile(tokens, np.linspace(0, 1, LIMITS), method="higher"))
    return [
        Point(float(np.minimum(tokens, one).mean()), float((correct & (tokens <= one)).mean()))
        for one in (0, *limits)
    ]
