"""Measures the signs of collapse in a round."""

import json
import random
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from statistics import fmean

from coevo_core.data.call_items import MENU
from coevo_core.data.held_out import VALIDATION
from coevo_core.grading.grader import same_answer
from coevo_core.grading.notation import normalise
from coevo_core.grading.numbers import exact_value
from coevo_core.grading.questions import words
from coevo_core.judging.ratings import MIDDLE
from coevo_core.records import (
    TEMPLATE,
    Attempt,
    Decision,
    Health,
    Mark,
    PoolEntry,
    Question,
    Step,
    Verdict,
    Vote,
)

NEAR_COPY = 0.5  # in 1 - BLEU, with numbers ignored
MOST_COMPARED = 1000  # questions of this round, and as many of the earlier ones


def measure_health(
    round: int,
    questions: Sequence[Question],
    attempts: Iterable[Attempt],
    votes: Sequence[Vote],
    curriculum: Sequence[Decision],
    steps: Sequence[Step],
    voters_marks: Sequence[Mark],
) -> Health:
    """Measures a round's health, given the `questions` and `steps` of all rounds so far."""
    usable = [q for q in questions if q.problem is None and q.source not in ("given", TEMPLATE)]
    written = [_own_words(question) for question in usable if question.round == round]
    earlier = [_own_words(question) for question in usable if question.round < round]
    lengths = [(one.tokens, one.truncated) for one in attempts if one.answered_by == "solver"]
    diversity, novelty = variety(written, earlier)
    kept = {decision.question_id: decision.label for decision in curriculum if decision.kept}
    labels = [normalise(label) for label in kept.values() if label]
    top = Counter(str(exact_value(label) or label) for label in labels).most_common(1)
    # The solver's votes on validation say nothing of labels that came from elsewhere.
    own = (vote for vote in votes if vote.samples and not vote.checked)
    band = [vote.agreement for vote in own if vote.question_id in kept]
    checked = [
        correct
        for agreement, outcomes in vote_outcomes(voters_marks).items()
        if band and min(band) <= agreement <= max(band)
        for correct in outcomes
    ]

    def entropy(role: str) -> float | None:
        return _mean(step.entropy for step in steps if (step.round, step.role) == (round, role))

    return Health(
        round=round,
        diversity=diversity,
        novelty=novelty,
        kept=len(kept),
        top_label=top[0][0] if top else None,
        top_label_share=top[0][1] / len(labels) if top else None,
        agreement=_mean(vote.agreement for vote in votes),
        question_words=_mean(len(words(text)) for text in written),
        reply_tokens=_mean(tokens for tokens, _ in lengths),
        truncated=_mean(truncated for _, truncated in lengths),
        challenger_entropy=entropy("challenger"),
        solver_entropy=entropy("solver"),
        vote_accuracy=_mean(checked),
        votes_checked=len(checked),
    )


def with_judge(health: Health, verdicts: Sequence[Verdict], given: Iterable[PoolEntry]) -> Health:
    """Adds how often the judge is unreadable, and how often it scores only right replies high."""
    truths = {task.question_id: task.label for task in given}
    agreed = [
        (verdict.score > MIDDLE) == bool(verdict.answer and same_answer(verdict.answer, truth))
        for verdict in verdicts
        if verdict.subject == "answer" and verdict.score is not None
        if (truth := truths.get(verdict.question_id))
    ]
    return replace(
        health,
        verdicts=len(verdicts),
        unreadable=_mean(verdict.score is None for verdict in verdicts),
        judge_agreement=_mean(agreed),
        verdicts_checked=len(agreed),
    )


def variety(written: Sequence[str], earlier: Sequence[str]) -> tuple[float | None, float | None]:
    """Returns the shares of questions with no near-copy in this round, and in earlier ones."""
    import numpy as np

    from coevo_core.rewards.repetition import bleu_distances, template

    if not written:
        return None, None
    new, old = (random.Random(0).sample(t, min(len(t), MOST_COMPARED)) for t in (written, earlier))
    distances = bleu_distances([template(text.casefold()) for text in (*new, *old)])
    near = distances[: len(new)] < NEAR_COPY
    within, across = np.tril(near[:, : len(new)], k=-1), near[:, len(new) :]
    return float(np.mean(~within.any(axis=1))), float(np.mean(~across.any(axis=1))) if old else None


def vote_outcomes(marks: Iterable[Mark]) -> dict[float, list[bool]]:
    """Says whether each vote on a validation question was right, by its agreement."""
    outcomes = defaultdict(list)
    for mark in marks:
        is_wanted = (mark.split, mark.grading) == (VALIDATION, "strict")
        if is_wanted and mark.agreement and mark.samples > 1:
            outcomes[mark.agreement].append(mark.majority_correct)
    return dict(sorted(outcomes.items()))


def _own_words(question: Question) -> str:
    """A request on one of the user's tools leaves out their menu, which all the others share."""
    request, _, menu = question.text.partition(MENU)
    return request if f'{{"name": {json.dumps(question.topic)}' in menu else question.text


def _mean(values: Iterable[float]) -> float | None:
    return fmean(listed) if (listed := list(values)) else None
