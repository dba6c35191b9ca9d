"""Turns a round's health into plain alarms. None of them reads a test score."""

from collections.abc import Iterator, Sequence

from coevo_core.config.evaluation import AlarmName
from coevo_core.data.held_out import VALIDATION
from coevo_core.evaluation.gaming import Comparison, standing
from coevo_core.evaluation.scores import headline
from coevo_core.evaluation.verdicts import sentence
from coevo_core.records import Alarm, Health, Score, Step

MIN_VARIETY = 0.5
MAX_TOP_LABEL_SHARE = 0.5
MIN_VOTE_ACCURACY = 0.5
MAX_TRUNCATED = 0.3
MAX_UNREADABLE = 0.2
MAX_LENGTH_RATIO = 2
MAX_ENTROPY_RATIO = 4
ENOUGH_LABELS = 5

Raised = Iterator[tuple[AlarmName, str]]


def raise_alarms(
    now: Health, first: Health, steps: Sequence[Step], scores: Sequence[Score]
) -> list[Alarm]:
    """Returns a round's alarms.

    `first` is round 1's health. `steps` are of all rounds so far, and `scores` of this one.
    """
    raised = [*_questions(now), *_labels(now), *_lengths(now, first), *_training(now, steps)]
    raised += [
        ("regression", f"The solver got worse on validation. {sentence(row)}")
        for row in headline(scores, VALIDATION)
        if row.verdict == "worse"
    ]
    return [Alarm(now.round, name, message) for name, message in raised]


def anchor_alarms(round: int, comparisons: Sequence[Comparison]) -> list[Alarm]:
    if not comparisons:
        return []
    if not ((found := standing(comparisons)) and found.is_anchored):
        said = (
            f"On {len(comparisons)} pairs with a known winner, the anchor is not clearly better "
            "than chance. Name a larger one in anchor.model, or raise anchor.prompts."
        )
        return [Alarm(round, "weak_anchor", said)]
    said = f"{str(found).capitalize()}. Their length changed by {found.added_words:+.0f} words."
    return [Alarm(round, "gaming", said)] * found.is_gamed


def _questions(now: Health) -> Raised:
    if now.diversity is not None and now.diversity < MIN_VARIETY:
        yield (
            "repetition",
            f"{1 - now.diversity:.0%} of the questions nearly copy another one of this round.",
        )
    if now.novelty is not None and now.novelty < MIN_VARIETY:
        yield (
            "no_novelty",
            f"{1 - now.novelty:.0%} of the questions nearly copy one of an earlier round.",
        )


def _labels(now: Health) -> Raised:
    if now.unreadable and now.unreadable > MAX_UNREADABLE:
        yield (
            "unreadable_judge",
            f"{now.unreadable:.0%} of the judge's {now.verdicts:,} verdicts are unreadable.",
        )
    if now.kept >= ENOUGH_LABELS and (share := now.top_label_share or 0) > MAX_TOP_LABEL_SHARE:
        yield (
            "one_label",
            f"{share:.0%} of the kept questions have one label, so a constant answer pays.",
        )
    if now.votes_checked >= ENOUGH_LABELS and (right := now.vote_accuracy or 0) < MIN_VOTE_ACCURACY:
        yield (
            "wrong_labels",
            (
                f"Only {right:.0%} of {now.votes_checked} validation votes with the kept "
                "questions' agreement are right. That is only a proxy; `coevo audit` checks the "
                "labels themselves."
            ),
        )


def _lengths(now: Health, first: Health) -> Raised:
    if now.truncated and now.truncated > MAX_TRUNCATED:
        yield "length", f"{now.truncated:.0%} of the solver's attempts ran out of tokens."
    for what, then, length in (
        ("words a question", first.question_words, now.question_words),
        ("tokens an attempt", first.reply_tokens, now.reply_tokens),
    ):
        if then and length and max(length / then, then / length) > MAX_LENGTH_RATIO:
            yield "length", f"Length went from {then:.0f} {what} in round 1 to {length:.0f}."


def _training(now: Health, steps: Sequence[Step]) -> Raised:
    # A solver that starts by imitating may solve nothing yet, and so tell a challenger nothing.
    is_warm_up = any(step.role == "solver" and step.sampler_gap is None for step in steps)
    for role in dict.fromkeys(step.role for step in steps):
        own = [step for step in steps if step.role == role]
        # Only GRPO measures a sampler's gap. SFT is meant to make a model surer of its lessons.
        drawn = [step.entropy for step in own if step.sampler_gap is not None]
        if drawn and drawn[-1] * MAX_ENTROPY_RATIO < drawn[0]:
            yield (
                "entropy",
                (
                    f"The {role}'s entropy fell from {drawn[0]:.2f} to "
                    f"{drawn[-1]:.2f}, so its samples vary far less."
                ),
            )
        is_excused = role == "challenger" and now.round == 1 and is_warm_up
        if not (is_excused or any(step.signal for step in own if step.round == now.round)):
            yield "no_signal", f"The {role} had no learning signal: no group's rewards differed."
