"""Scores in plain words, which claim no more than their intervals allow."""

from collections.abc import Sequence

from coevo_core.config.evaluation import CREDITS
from coevo_core.datasets.held_out import VALIDATION
from coevo_core.records import Score

FLOOR, CEILING = 0.05, 0.90


def in_points(score: Score) -> str:
    """Such as `+2.5 (-1.0 to +6.0)`. Empty if there is no change."""
    figures = (score.change, score.change_low, score.change_high)
    points = [100 * figure for figure in figures if figure is not None]
    return "{:+.1f} ({:+.1f} to {:+.1f})".format(*points) if points else ""


def sentence(score: Score) -> str:
    grading = "model-judged" if score.model_judged else score.grading
    name = f"{grading} {score.metric} on {score.dataset}"
    if score.change is None:
        return f"The base model's {name} is {score.score:.1%}."
    return (
        f"{name[0].upper()}{name[1:]} went from {abs(score.score - score.change):.1%} to "
        f"{score.score:.1%}. The change in points, with its 95% interval over {score.items:,} "
        f"questions, is {in_points(score)}."
    )


def kind_of_change(headline: Score, scores: Sequence[Score]) -> str:
    """Whether a gain is format, sharpening or more than that. Empty if nothing moved."""
    same = [row for row in scores if (row.round, row.dataset) == (headline.round, headline.dataset)]
    lenient = {row.metric: row.verdict for row in same if row.grading == "lenient"}
    strict = {row.metric: row.verdict for row in same if row.grading == "strict"}
    ks = [int(metric[5:]) for metric in lenient if metric.startswith("pass@")]
    widest = f"pass@{max(ks)}" if max(ks, default=1) > 1 else None
    if "worse" in (lenient["accuracy"], lenient["greedy"], lenient.get("pass@1")):
        return "This is a regression: fewer answers are right, however they are laid out."
    if lenient.get("f1") == "better":
        (recall,) = (row for row in same if (row.metric, row.grading) == ("recall", "lenient"))
        return f"Recall, which shorter answers cannot raise, moved by {in_points(recall)}."
    if headline.metric in CREDITS and lenient["greedy"] != "better":
        return ""
    if lenient["greedy"] == "better":
        if widest and lenient[widest] == "better":
            return (
                f"Greedy accuracy and {widest} both rose, which fits new ability. Sharpening "
                "alone can do the same while k is small."
            )
        return "Greedy accuracy rose. With no clear rise in pass@k, new ability is not shown."
    if "better" in lenient.values():
        return (
            "Claim no more than sharpening: sampled answers are right more often, and greedy "
            "accuracy has not clearly risen."
        )
    if "better" in strict.values():
        return "The gain is format: more answers are boxed, and not clearly more are right."
    return ""


def range_warnings(scores: Sequence[Score]) -> list[str]:
    """A validation set that the base model always fails, or nearly always solves, shows nothing."""
    return [
        f"the base model scores {row.score:.1%} on {row.dataset}, which is too "
        f"{'hard' if row.score < FLOOR else 'easy'} to show progress; "
        "choose another eval.validation"
        for row in scores
        if row.headline and (row.round, row.split) == (0, VALIDATION)
        if not FLOOR <= row.score <= CEILING
    ]
