"""Puts scores in plain words, which claim no more than their intervals allow."""

from collections.abc import Sequence

from coevo_core.data.held_out import AVERAGES, VALIDATION
from coevo_core.evaluation.scores import BEST_OF_N
from coevo_core.records import Score

FLOOR, CEILING = 0.05, 0.90
METRICS = {
    "accuracy": "accuracy",
    "greedy": "accuracy of the likeliest reply (greedy)",
    "pass@1": "accuracy of one sampled reply (pass@1)",
    "majority": "accuracy of the commonest sampled answer (majority)",
    BEST_OF_N: "accuracy of the reply that the model's own checks choose",
    "f1": "word overlap with the right answer (F1)",
    "recall": "share of the right answer's words given (recall)",
    "squad_em": "share of exact answers by SQuAD's rule",
    "squad_f1": "word overlap with the right answer by SQuAD's rule (F1)",
    "macro_f1": "mean F1 of the labels (macro F1)",
    "field_f1": "F1 over all fields (field F1)",
    "constraints": "share of instructions followed",
    "rubric": "share of the rubric met",
    "score": "mean score from the checker",
    "ndcg": "quality of the first five results (NDCG@5)",
    "runs": "share of queries that run",
    "with_rows": "accuracy where the expected query returns rows",
    "no_rows": "accuracy where the expected query returns no rows",
}


def percent(share: float) -> str:
    """Prints a score alike wherever it appears, though sums of floats differ in their last bit."""
    return f"{_steady(share):.1%}"


def in_points(score: Score) -> str:
    """Gives the change and its interval, such as `+2.5 (-1.0 to +6.0)`, or else nothing."""
    return "{} ({} to {})".format(*_points(score)) if score.change is not None else ""


def metric_in_words(score: Score) -> str:
    """Names what was measured, as a phrase that can follow "the"."""
    tries = score.metric.removeprefix("pass@")
    name = METRICS.get(score.metric, f"share solved within {tries} tries ({score.metric})")
    return "model-judged " * score.model_judged + "strict " * (score.grading == "strict") + name


def set_in_words(score: Score) -> str:
    return (
        f"the {score.split} sets together" if score.dataset in AVERAGES.values() else score.dataset
    )


def sentence(score: Score) -> str:
    name = f"{metric_in_words(score)} on {set_in_words(score)}"
    if score.change is None:
        return f"The base model's {name} is {percent(score.score)}."
    change, low, high = _points(score)
    then, now = percent(score.score - score.change), percent(score.score)
    course = f"went from {then} to {now}, which is"
    if score.baseline:
        course = (
            f"is {now}. The best that the untrained model does for free is {then}, with "
            f"{score.baseline}. The change from that is"
        )
    return (
        f"The {name} {course} {change} points over {score.items:,} "
        f"question{'s' * (score.items != 1)}. "
        f"Allowing for chance, the change lies between {low} and {high} (the 95% interval)."
    )


def range_warnings(scores: Sequence[Score]) -> list[str]:
    """Warns of a validation set that is too hard or too easy, unless it has shown progress."""
    moved = {row.dataset for row in scores if row.headline and row.verdict == "better"}
    return [
        f"the base model scores {percent(row.score)} on {row.dataset}, which is too "
        f"{'hard' if row.score < FLOOR else 'easy'} to show progress; "
        "choose other questions in the setting eval.validation"
        for row in scores
        if row.headline and (row.round, row.split) == (0, VALIDATION)
        if not (FLOOR <= row.score <= CEILING or row.dataset in moved)
    ]


def points(change: float | None) -> str:
    return f"{100 * _steady(change or 0):+.1f}"


def _points(score: Score) -> list[str]:
    return [*map(points, (score.change, score.change_low, score.change_high))]


def _steady(value: float) -> float:
    return round(value, 10) + 0.0  # adding zero clears the sign of a negative one
