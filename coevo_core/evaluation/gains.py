"""Says in plain words what a gain is made of: new ability, format, sharpening or nothing."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from coevo_core.evaluation.verdicts import in_points, percent, points
from coevo_core.records import Score

NEW_ABILITY, FORMAT, SHARPENING, NOTHING = "new ability", "format", "sharpening", "nothing"
BETTER_ANSWERS, UNKNOWN = "new ability or sharpening", "unknown"


class Gain(NamedTuple):
    kind: str
    reason: str


def gain_of(headline: Score, scores: Sequence[Score]) -> Gain:
    """Reads the other metrics of the headline's set and round."""
    same = [row for row in scores if (row.round, row.dataset) == (headline.round, headline.dataset)]
    lenient = {row.metric: row for row in same if row.grading == "lenient"}
    greedy = lenient["greedy" if headline.in_answers is None else headline.metric]
    if "worse" in (headline.verdict, greedy.verdict):
        behind = "it is behind what the untrained model does for free"
        cause = behind if headline.baseline else "there is a regression, and the score fell"
        return Gain(NOTHING, f"Nothing was gained: {cause}.")
    if greedy.verdict == "better" and greedy.in_answers is None:
        return Gain(UNKNOWN, "To learn what the gain is made of, score it again with `coevo run`.")
    if greedy.verdict == "better":
        kind, reason = _in_greedy_replies(greedy, lenient)
        return Gain(kind, " ".join([reason, _split(greedy), *_brevity(greedy, lenient)]))
    sampled = (row for name, row in lenient.items() if name.startswith(("pass@", "majority")))
    if any(row.verdict == "better" for row in sampled):
        return Gain(
            SHARPENING,
            "Any gain is no more than sharpening: the model grew surer of what it knew. Sampled "
            "replies are right more often, and the likeliest reply is not clearly so.",
        )
    if any(row.verdict == "better" for row in same if row.metric == greedy.metric):
        return Gain(
            FORMAT,
            "The gain is format: more answers are laid out as asked, and not clearly more are "
            "right.",
        )
    return Gain(NOTHING, "Nothing was clearly gained.")


def _in_greedy_replies(greedy: Score, lenient: Mapping[str, Score]) -> Gain:
    if (greedy.in_answers_low or 0) <= 0 and round(_in_format(greedy), 12) > 0:
        return Gain(
            FORMAT,
            "The gain is format, as far as the test can tell: more replies have an answer that "
            "can be read, and new ability is not shown.",
        )
    tries = max((int(metric[5:]) for metric in lenient if metric.startswith("pass@")), default=1)
    if tries == 1:
        return Gain(
            BETTER_ANSWERS,
            "The answers got better. It takes several tries at each question (eval.samples) to "
            "tell whether that is new ability, or only sharpening of what the model knew.",
        )
    reach = lenient[f"pass@{tries}"]
    solved = (
        f"The share solved within {tries} tries (pass@{tries}) went from "
        f"{percent(reach.score - (reach.change or 0))} to {percent(reach.score)}, a change of "
        f"{in_points(reach)}."
    )
    if reach.verdict == "better":
        return Gain(
            NEW_ABILITY,
            f"The gain is new ability, as far as {tries} tries can tell: the model solves "
            f"questions that it could not solve before. {solved}",
        )
    return Gain(
        SHARPENING,
        "The gain is sharpening, as far as the test can tell: the likeliest reply is right more "
        f"often, and new ability is not shown. {solved}",
    )


def _in_format(greedy: Score) -> float:
    return (greedy.change or 0) - (greedy.in_answers or 0)


def _split(greedy: Score) -> str:
    return (
        f"Of the likeliest replies' {points(greedy.change)} points, {points(greedy.in_answers)} "
        f"({points(greedy.in_answers_low)} to {points(greedy.in_answers_high)}) are from answers "
        f"that became right, and {points(_in_format(greedy))} from replies that became readable "
        "or ceased to be."
    )


def _brevity(greedy: Score, lenient: Mapping[str, Score]) -> list[str]:
    if not (greedy.metric in ("f1", "squad_f1") and "recall" in lenient):
        return []
    return [
        "Shorter answers alone can raise the word overlap. The share of the right answer's "
        f"words given, which they cannot raise, moved by {in_points(lenient['recall'])}."
    ]
