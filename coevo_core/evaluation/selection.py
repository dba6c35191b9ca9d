"""Decides which round is best, which to roll back and when to stop, with no test score."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from coevo_core.config.evaluation import EarlyStop
from coevo_core.data.held_out import KEEP, VALIDATION
from coevo_core.evaluation.scores import Scorecard, headline, score
from coevo_core.evaluation.verdicts import in_points
from coevo_core.recipe.remedies import remedies
from coevo_core.records import Alarm, Baseline, Decision, Gate, Score

GAMED = "its judge found a clear gain, and the anchor found little or none"
AS_TESTED = "the run's own prompt and decoding"


class Stop(NamedTuple):
    """Holds why a run ends after the round `last`."""

    last: int
    cause: str
    alarm: Alarm | None = None

    def __str__(self) -> str:
        return f"stopped early after round {self.last}, {self.cause}"


def chosen_way(ways: Sequence[Baseline]) -> str | None:
    """Names the best way, unless that is the one in which the run itself is tested."""
    return next((one.way for one in ways if one.chosen and one.way != AS_TESTED), None)


def best_round(scores: Sequence[Score], gates: Sequence[Gate] = ()) -> int | None:
    """Finds the earliest round that gained most on validation; 0 is the base model.

    The change is paired by question, so it stays fair where a round is scored on fewer of them.
    """
    rolled_back = {gate.round for gate in gates if gate.reason}
    curve = [row for row in headline(scores, VALIDATION) if row.round not in rolled_back]
    return max(curve, key=lambda row: round(row.change or 0, 12)).round if curve else None


def gate(
    round: int,
    scores: Sequence[Score],
    gates: Sequence[Gate],
    card: Callable[[int], Scorecard],
    alarms: Sequence[Alarm] = (),
) -> Gate:
    """Rolls a round back if it is clearly worse than the best, has forgotten, or games its judge.

    `scores` are of every round up to this one, and `gates` of the earlier ones.
    """
    faults = [
        f"the base model on {row.dataset}, by {in_points(row)} points"
        for row in scores
        if (row.round, row.split, row.headline, row.verdict) == (round, KEEP, True, "worse")
    ]
    best = best_round([row for row in scores if row.round < round], gates)
    if best is not None:
        now, then = (card(number).of_split(VALIDATION) for number in (round, best))
        (gap,) = headline(score([now], [then]), VALIDATION)
        rival = f"round {best}" if best else "the base model"
        faults += [f"{rival} on validation, by {in_points(gap)} points"] * (gap.verdict == "worse")
    reasons = [f"it is clearly worse than {fault}" for fault in faults]
    reasons += [GAMED for alarm in alarms if alarm.name == "gaming"]
    return Gate(round, kept_after(round - 1, gates), reasons[0]) if reasons else Gate(round, round)


def kept_after(round: int, gates: Sequence[Gate]) -> int:
    """Finds the last round up to that one which was not rolled back; 0 is the base model."""
    return next((gate.kept for gate in gates if gate.round == round), round)


def stop_of(
    rule: EarlyStop,
    last: int,
    scores: Sequence[Score],
    alarms: Sequence[Alarm],
    gates: Sequence[Gate],
) -> Stop | None:
    """Says why no round should follow the `last`, if there is a reason."""
    raised = (one for one in alarms if one.round == last and one.name in rule.alarms)
    if alarm := next(raised, None):
        return Stop(last, f"by the alarm {alarm.name} (early_stop.alarms)", alarm)
    failed = last - kept_after(last, gates)
    if rule.retries is not None and failed > rule.retries:
        rounds = f"{failed} rounds in a row were" if failed > 1 else "that round was"
        return Stop(last, f"because {rounds} rolled back (early_stop.retries)")
    best = best_round(scores, gates)
    if rule.patience and best is not None and last - best >= rule.patience:
        return Stop(last, f"because validation was best in round {best} (early_stop.patience)")
    return None


def stop_without_questions(last: int, curriculum: Sequence[Decision]) -> Stop | None:
    """Ends the run if the next round's filter has left it nothing to train on."""
    if any(decision.kept for decision in curriculum):
        return None
    cause = f"because the filter kept none of round {last + 1}'s {len(curriculum):,} questions"
    return Stop(last, f"{cause} ({'; '.join(remedies(curriculum))})" if curriculum else cause)
