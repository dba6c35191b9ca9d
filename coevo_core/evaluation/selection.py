"""Decides which round is best, and when to stop, without ever seeing a test score."""

from collections.abc import Sequence

from coevo_core.config.evaluation import EarlyStop
from coevo_core.data.held_out import VALIDATION
from coevo_core.evaluation.scores import headline
from coevo_core.records import Alarm, Score


def best_round(scores: Sequence[Score]) -> int | None:
    """Finds the earliest round that gained most on validation; 0 is the base model.

    The change is paired by question, so it stays fair where a round is scored on fewer of them.
    """
    curve = headline(scores, VALIDATION)
    return max(curve, key=lambda row: round(row.change or 0, 12)).round if curve else None


def stopping_alarm(rule: EarlyStop, last: int, alarms: Sequence[Alarm]) -> Alarm | None:
    """Finds an alarm of the `last` round that the rule stops at."""
    return next((one for one in alarms if one.round == last and one.name in rule.alarms), None)


def stop_reason(
    rule: EarlyStop, last: int, scores: Sequence[Score], alarms: Sequence[Alarm]
) -> str | None:
    """Says why no round should follow the `last`, if there is a reason."""
    if alarm := stopping_alarm(rule, last, alarms):
        return f"stopped early after round {last}, by the alarm {alarm.name} (early_stop.alarms)"
    best = best_round(scores)
    if rule.patience and best is not None and last - best >= rule.patience:
        return (
            f"stopped early after round {last}: validation was best in round {best} "
            "(early_stop.patience)"
        )
    return None
