"""What each stopping rule would have saved and cost, on replies that are drawn and graded."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any, NamedTuple

from coevo_core.evaluation import intervals
from coevo_core.evaluation.intervals import Estimate
from coevo_core.play.two_models import TwoModels
from coevo_core.records import Eval, Question
from coevo_core.sampling.policy import Policy, Reply
from coevo_core.sampling.protocol import GREEDY, Decoding
from coevo_core.voting.poll import Poll
from coevo_core.voting.stopping import stop_when_clear
from coevo_core.voting.vote import tally

RULES = ("decided", "adaptive", "esc", "dsc")


class Saving(NamedTuple):
    """The share of the replies that a rule draws, and its accuracy less the full vote's."""

    rule: str
    drawn: Estimate
    change: Estimate


class _Replay(Poll):
    def __init__(
        self, recipe: TwoModels[Any], solver: Policy, recorded: dict[Question, list[Eval]]
    ) -> None:
        super().__init__(recipe, solver, list(recorded), recipe.settings.seed)
        self._greedy = {question: rows[0] for question, rows in recorded.items()}
        self._samples = {question: iter(rows[1:]) for question, rows in recorded.items()}

    def _replies(self, asked: Sequence[Question], decoding: Decoding) -> list[Reply]:
        rows = (self._greedy[q] if decoding == GREEDY else next(self._samples[q]) for q in asked)
        return [Reply((), text=row.text, truncated=row.truncated) for row in rows]


def savings(recipe: TwoModels[Any], solver: Policy, evals: Sequence[Eval]) -> Iterator[Saving]:
    """Each question's replies come together: the greedy one, then a full vote's."""
    recorded = {
        Question(0, item, text, None, None, "", ""): list(rows)
        for (item, text), rows in groupby(evals, key=lambda row: (row.item_id, row.question))
    }

    def is_right(question: Question, answers: Sequence[str | None]) -> bool:
        verdicts = {row.answer: row.correct for row in recorded[question]}
        return verdicts.get(tally(answers).label, False)

    full = [is_right(q, [row.answer for row in rows[1:]]) for q, rows in recorded.items()]
    for rule in RULES:
        stop_when_clear(poll := _Replay(recipe, solver, recorded), rule)
        drawn = [len(own) / recipe.settings.vote.samples for own in poll.attempts.values()]
        right = [is_right(q, [one.answer for one in own]) for q, own in poll.attempts.items()]
        change = intervals.change(intervals.one_set(right), intervals.one_set(full))
        yield Saving(rule, intervals.level(intervals.one_set(drawn)), change)
