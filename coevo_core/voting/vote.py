"""The one vote rule, for the challenger's reward and for the solver's labels."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from statistics import fmean
from typing import NamedTuple

from coevo_core.grading.grader import same_answer
from coevo_core.records import Attempt, Vote

Same = Callable[[str, str], bool | None]  # None if the comparison timed out


class Tally(NamedTuple):
    label: str | None
    votes: int
    runner_up: int
    timeouts: int


def tally(answers: Iterable[str | None], same: Same = same_answer) -> Tally:
    """The largest class of equal answers to one question gives its label.

    An abstention never wins. Answers are taken commonest first,
    then shortest, then alphabetically, so the order of the samples changes nothing, ties included.
    """
    counts = Counter(answer for answer in answers if answer is not None)
    classes: Counter[str] = Counter()
    timeouts = 0
    for answer in sorted(counts, key=lambda answer: (-counts[answer], len(answer), answer)):
        home = answer
        for leader in classes:
            verdict = same(answer, leader)
            timeouts += verdict is None
            if verdict:
                home = leader
                break
        classes[home] += counts[answer]
    (label, votes), (_, runner_up), *_ = *classes.most_common(2), (None, 0), (None, 0)
    return Tally(label, votes, runner_up, timeouts)


def vote(
    attempts: Sequence[Attempt],
    planned: int = 0,
    truth: str | None = None,
    same: Same = same_answer,
) -> Vote:
    """With fewer attempts than were `planned`, it is marked as stopped early.

    A known `truth` is the label whatever the majority says, and its agreement is a success rate.
    """
    answers = [attempt.answer for attempt in attempts]
    label, votes, runner_up, timeouts = tally(answers, same)
    if truth is not None:
        verdicts = [same(answer, truth) for answer in answers if answer is not None]
        label, votes, runner_up, timeouts = truth, verdicts.count(True), 0, verdicts.count(None)
    return Vote(
        round=attempts[0].round,
        question_id=attempts[0].question_id,
        label=label,
        agreement=votes / len(attempts),
        samples=len(attempts),
        abstentions=sum(attempt.answer is None for attempt in attempts),
        tied=0 < votes == runner_up,
        timeouts=timeouts,
        stopped_early=len(attempts) < planned,
        mean_calls=fmean(attempt.tool_calls for attempt in attempts),
        checked=truth is not None,
    )


def void_reason(vote: Vote, max_abstentions: float) -> str | None:
    """Gives the reason why a vote says nothing about its question, if there is one.

    Replies that run out of tokens lower the agreement just as honest disagreement does.
    """
    if vote.label is None:
        return "no_label"
    if vote.abstentions / vote.samples > max_abstentions:
        return "too_many_abstentions"
    return None


def majority(answers: Iterable[str | None], same: Same = same_answer) -> str | None:
    """Returns the commonest answer, or None if there is no answer at all."""
    return tally(answers, same).label
