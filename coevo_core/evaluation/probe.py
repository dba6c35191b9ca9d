"""Whether a model can teach itself, from a small sample of what a run would do."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Any

from coevo_core.evaluation import intervals
from coevo_core.evaluation.eval_sets import EvalSet, marks
from coevo_core.evaluation.health import vote_outcomes
from coevo_core.evaluation.intervals import Estimate
from coevo_core.recipe.base import Recipe
from coevo_core.recipe.curriculum import vote_decoding
from coevo_core.recipe.in_memory import in_memory, play_phase
from coevo_core.records import Eval
from coevo_core.sampling.policy import Policy

GOOD_LABELS = 0.7  # the accuracy that a suggested band aims for


@dataclass(frozen=True)
class Probe:
    """`outcomes` say whether each validation vote was right, by its agreement."""

    evals: list[Eval]
    greedy: Estimate
    single: Estimate
    majority: Estimate
    over_single: Estimate
    over_greedy: Estimate
    outcomes: dict[float, list[bool]]
    well_formed: Estimate
    kept: Estimate
    agreements: list[float]
    seconds_per_reply: dict[str, float]


def probe(recipe: Recipe[Any], labelled: EvalSet, roles: Mapping[str, Policy]) -> Probe:
    """Votes on labelled questions as training would, then on the challenger's own."""
    settings, recipe = recipe.settings, in_memory(recipe)
    labelled = replace(labelled, set=replace(labelled.set, samples=settings.vote.samples))
    started = time.monotonic()
    evals = labelled.evaluate(roles, vote_decoding(settings))
    examined = time.monotonic()
    written = play_phase(recipe, "generate", roles, settings.seed)
    generated = time.monotonic()
    attempts = play_phase(recipe, "solve", roles, settings.seed)
    solving = time.monotonic() - generated + examined - started
    votes, decisions = (play_phase(recipe, name, roles) for name in ("verify", "filter"))
    strict = [mark for mark in marks(evals) if mark.grading == "strict"]
    greedy = intervals.one_set([mark.greedy_correct for mark in strict])
    single = intervals.one_set([mark.samples_correct / mark.samples for mark in strict])
    majority = intervals.one_set([mark.majority_correct for mark in strict])
    return Probe(
        evals=evals,
        greedy=intervals.level(greedy),
        single=intervals.level(single),
        majority=intervals.level(majority),
        over_single=intervals.change(majority, single),
        over_greedy=intervals.change(majority, greedy),
        outcomes=vote_outcomes(strict),
        well_formed=intervals.share([question.problem is None for question in written]),
        kept=intervals.share([decision.kept for decision in decisions]),
        agreements=[result.agreement for result in votes],
        seconds_per_reply={
            "challenger": (generated - examined) / len(written),
            "solver": solving / (len(evals) + len(attempts)),
        },
    )


def suggest_band(
    outcomes: Mapping[float, Sequence[bool]], samples: int
) -> tuple[float, float] | None:
    """Finds the widest band whose votes are mostly right. Unanimous votes go in last."""
    for most in (samples - 1, samples):
        for least in range(2, most + 1):
            inside = [
                correct
                for agreement, level in outcomes.items()
                if least <= round(agreement * samples) <= most
                for correct in level
            ]
            if inside and fmean(inside) >= GOOD_LABELS:
                # Half a vote wider, so that rounding cannot shut a level out.
                return round((least - 0.5) / samples, 3), min(round((most + 0.5) / samples, 3), 1.0)
    return None


def outlook(result: Probe) -> str:
    if result.over_single.value <= 0:
        return (
            "Its majority is no better than a single answer, so it shows nothing to teach itself."
        )
    if intervals.verdict(result.over_greedy) == "better":
        return "Its majority beats even its greedy answer, so it has something to teach itself."
    if intervals.verdict(result.over_single) == "better":
        return (
            "Its majority beats a single sample, and not clearly its greedy answer: "
            "expect sharpening at most."
        )
    return "Its majority is not clearly better than a single answer. Raise --questions to tell."
