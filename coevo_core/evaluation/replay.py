"""What each stopping rule would have saved and cost, on replies that are drawn and graded."""

from collections.abc import Callable, Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from coevo_core import scheduler
from coevo_core.config.training import Decoding
from coevo_core.evaluation import intervals
from coevo_core.evaluation.intervals import Estimate
from coevo_core.records import Attempt, Eval, Question, Vote
from coevo_core.sampling.policy import Policy
from coevo_core.voting.dsc import poll_by_difficulty
from coevo_core.voting.poll import Poll
from coevo_core.voting.vote import tally

RULES = ("decided", "adaptive", "esc", "dsc")


class Saving(NamedTuple):
    """A rule draws this share of the replies, and changes the full vote's accuracy so much."""

    rule: str
    drawn: Estimate
    change: Estimate


def savings(
    evals: Sequence[Eval], solver: Policy, fate: Callable[[Question, Vote], str | None]
) -> Iterator[Saving]:
    """Each question's replies come together: the greedy one, then a full vote's."""
    recorded = {
        Question(0, item, text, None, None, "", ""): list(rows)
        for (item, text), rows in groupby(evals, key=lambda row: (row.item_id, row.question))
    }
    most = len(evals) // len(recorded) - 1

    def is_right(question: Question, answers: Sequence[Attempt | Eval]) -> bool:
        verdicts = {row.answer: row.correct for row in recorded[question]}
        return verdicts.get(tally(one.answer for one in answers).label, False)

    async def again(question: Question, count: int, greedy: Decoding | None) -> list[Attempt]:
        first = 0 if greedy else 1 + len(poll.attempts[question])
        return [
            Attempt(0, question.question_id, 0, row.text, row.answer, row.truncated, 0, "")
            for row in recorded[question][first : first + count]
        ]

    full = intervals.one_set([is_right(question, rows[1:]) for question, rows in recorded.items()])
    for rule in RULES:
        poll = Poll(again, most, fate)
        if rule == "dsc":
            scheduler.run(poll_by_difficulty(poll, solver, [*recorded]))
        else:
            scheduler.run(scheduler.gather(poll.until_clear(one, rule) for one in recorded))
        drawn = intervals.one_set([len(poll.attempts[one]) / most for one in recorded])
        right = intervals.one_set([is_right(one, poll.attempts[one]) for one in recorded])
        yield Saving(rule, intervals.level(drawn), intervals.change(right, full))
