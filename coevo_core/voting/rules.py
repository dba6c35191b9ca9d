"""When a vote may stop. Each rule says how many more samples it needs before it can tell."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import count
from math import comb

from coevo_core.records import Attempt, Vote
from coevo_core.voting.vote import tally, vote

CONFIDENCE = 0.95
WINDOW = 5


def chance_of_majority(leader: int, runner_up: int) -> float:
    """Gives the chance that Beta(leader + 1, runner_up + 1) exceeds a half."""
    draws = leader + runner_up + 1
    return sum(comb(draws, wins) for wins in range(leader + 1)) / 2**draws


def until_confident(attempts: Sequence[Attempt]) -> int:
    """Adaptive-Consistency draws singly, but could stop no sooner."""
    now = tally(attempt.answer for attempt in attempts)
    return next(
        n for n in count() if chance_of_majority(now.votes + n, now.runner_up) >= CONFIDENCE
    )


def until_unanimous(attempts: Sequence[Attempt]) -> int:
    """Follows early-stopping consistency (arXiv 2401.10480), on disjoint windows."""
    return 0 if len(attempts) >= WINDOW and is_unanimous(attempts[-WINDOW:]) else WINDOW


def until_decided(
    attempts: Sequence[Attempt], samples: int, fate: Callable[[Vote], str | None]
) -> int:
    """Stops when no further replies could change the label, or the filter's reason."""
    now, left = tally(attempt.answer for attempt in attempts), samples - len(attempts)
    if (shortfall := now.runner_up + left - now.votes) >= 0:
        return shortfall // 2 + 1
    so_far = vote(attempts)
    endings = (
        replace(
            so_far,
            agreement=(now.votes + agreeing) / samples,
            samples=samples,
            abstentions=so_far.abstentions + abstaining,
        )
        for agreeing in range(left + 1)
        for abstaining in range(left - agreeing + 1)
    )
    present = fate(so_far)
    return 0 if all(fate(ending) == present for ending in endings) else 1


def is_unanimous(attempts: Sequence[Attempt]) -> bool:
    return tally(attempt.answer for attempt in attempts).votes == len(attempts)
