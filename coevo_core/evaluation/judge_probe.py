"""How far a judge can be trusted: on labelled pairs or steps, and on a solver's own samples.

The generation-verification gap (arXiv 2412.02674) is the mean of v - g over the questions. Here g
is the share of a question's samples that are right, and v that share among those that the judge
accepts. If it accepts none, v = g. The relative gap divides each by 1 - g.
"""

from collections.abc import Sequence
from itertools import groupby
from statistics import fmean
from typing import NamedTuple

from coevo_core import scheduler
from coevo_core.evaluation import intervals
from coevo_core.evaluation.eval_sets import marks
from coevo_core.evaluation.intervals import Estimate, one_set
from coevo_core.evaluation.labelled_steps import Worked
from coevo_core.judging.preferences import Pair, Preference, prefer
from coevo_core.judging.prompts import claim_prompt
from coevo_core.judging.ratings import MIDDLE
from coevo_core.judging.rulings import Claim, answer_claim, read_ruling
from coevo_core.judging.steps import step_claim
from coevo_core.records import Eval
from coevo_core.sampling.policy import Policy
from coevo_core.sampling.protocol import GREEDY
from coevo_core.scheduler import gather

AGREEMENT, GAP = "agreement with the labels, over both orders", "generation-verification gap"
LENGTH_BIAS = "its liking for the longer reply, less the labels'"
UNREADABLE = "verdicts that could not be read"
BALANCED = "balanced accuracy on steps"
Measures = dict[str, Estimate]


class Judged(NamedTuple):
    """A sample has the judge's `chance` that it is right, or None if that could not be read."""

    is_right: bool
    chance: float | None


def judge_pairs(judge: Policy, style: str, pairs: Sequence[Pair]) -> Measures:
    return agreement(pairs, scheduler.run(gather(prefer(judge, style, one) for one in pairs)))


def agreement(pairs: Sequence[Pair], found: Sequence[Preference]) -> Measures:
    """Each pair has its better reply first. A tie or an unreadable verdict counts as a half."""
    agreed = [_won(one.value) for one in found]
    orders = [[*map(_won, one)] for one in found]
    measures = {
        AGREEMENT: _level(agreed),
        "agreement in a single order": _level([*map(fmean, orders)]),
        "same winner in both orders": _level([one == other != MIDDLE for one, other in orders]),
        "picks the reply that comes first": _level([(a + 1 - b) / 2 for a, b in orders]),
        UNREADABLE: _level([one.count(None) / 2 for one in found]),
    }
    is_longer = [len(pair.one) > len(pair.other) for pair in pairs]
    unequal = [n for n, pair in enumerate(pairs) if len(pair.one) != len(pair.other)]
    if picked := [agreed[n] if is_longer[n] else 1 - agreed[n] for n in unequal]:
        measures["picks the longer reply"] = _level(picked)
        measures[LENGTH_BIAS] = _change(picked, [is_longer[n] for n in unequal])
    return measures


def judge_steps(judge: Policy, style: str, solutions: Sequence[Worked]) -> Measures:
    """The judge reads each step with those before it, up to the first mistake."""

    async def chances(one: Worked) -> list[float | None]:
        steps = [
            f"{step}\n" for step in one.steps[: None if one.mistake is None else one.mistake + 1]
        ]
        claims = (step_claim("", one.question, steps[: n + 1]) for n in range(len(steps)))
        return await gather(_chance(judge, style, claim) for claim in claims)

    return detection(solutions, scheduler.run(gather(map(chances, solutions))))


def detection(solutions: Sequence[Worked], chances: Sequence[Sequence[float | None]]) -> Measures:
    """The unit is the solution, and a verdict that cannot be read counts as a half."""
    rows = [(one, [*map(_won, own)]) for one, own in zip(solutions, chances, strict=True)]
    passed = [fmean(own[: one.mistake]) for one, own in rows if own[: one.mistake]]
    caught = [1 - own[-1] for one, own in rows if one.mistake is not None]
    clean = [min(own) for one, own in rows if one.mistake is None]
    found = [min([1 - own[-1], *own[:-1]]) for one, own in rows if one.mistake is not None]
    both = [one._replace(weight=0.5) for own in (passed, caught) for one in one_set(own)]
    measures = {
        "sound steps that it passes": passed,
        "first mistakes that it catches": caught,
        "sound solutions with no false alarm": clean,
        "faulty solutions whose first alarm is at the mistake": found,
        UNREADABLE: [own.count(None) / len(own) for own in chances],
    }
    levels = {name: _level(values) for name, values in measures.items() if values}
    return {BALANCED: intervals.level(both), **levels}


def judge_samples(judge: Policy, style: str, evals: Sequence[Eval]) -> Measures:
    """The judge reads each different sample once, and never a true answer."""

    async def chance(question: str, text: str) -> float | None:
        return await _chance(judge, style, answer_claim("", question, text))

    samples = [row for row in evals if not row.greedy]
    said = [*dict.fromkeys((row.question, row.text) for row in samples)]
    chances = dict(zip(said, scheduler.run(gather(chance(*one) for one in said)), strict=True))
    groups = [
        [Judged(row.lenient_correct, chances[row.question, row.text]) for row in rows]
        for _, rows in groupby(samples, key=lambda row: row.item_id)
    ]
    return gap(groups, [one.majority_correct for one in marks(evals) if one.grading == "lenient"])


def gap(groups: Sequence[Sequence[Judged]], majority: Sequence[bool]) -> Measures:
    """`majority` says whether each question's vote is right."""
    before = [fmean(one.is_right for one in group) for group in groups]
    after = [
        fmean([one.is_right for one in group if (one.chance or 0) > MIDDLE] or [share])
        for group, share in zip(groups, before, strict=True)
    ]
    best = [*map(_favourite, groups)]
    measures = {
        "accuracy of one sample": _level(before),
        "accuracy of the samples that it accepts": _level(after),
        GAP: _change(after, before),
    }
    if shares := [(v - g) / (1 - g) for g, v in zip(before, after, strict=True) if g < 1]:
        measures["relative gap"] = intervals.level(one_set(shares), (min(*shares, -1), 1))
    return measures | {
        "accuracy of its favourite sample": _level(best),
        "its favourite less one sample": _change(best, before),
        "its favourite less the majority": _change(best, majority),
        UNREADABLE: _level([fmean(one.chance is None for one in group) for group in groups]),
    }


def advice(measures: Measures) -> str:
    """Says whether the judge is better than chance, and if not, what would help."""
    by_chance = {GAP: 0.0, AGREEMENT: MIDDLE, BALANCED: MIDDLE}
    found, chance = next(
        (measures[name], by_chance[name]) for name in by_chance if name in measures
    )
    if found.low > chance and LENGTH_BIAS in measures and measures[LENGTH_BIAS].low > 0:
        return "The judge is better than chance, but it would teach a model to write longer."
    if found.low > chance:
        return "The judge is better than chance."
    if measures[UNREADABLE].value > MIDDLE:
        return (
            "Most of the judge's verdicts could not be read. Give it more tokens, or set "
            "prompts.style=examples for a small model."
        )
    return (
        "The judge is not clearly better than chance, so training on its verdicts may teach "
        "nothing. A larger judge, or one on a server, may help. More rows would tell for sure."
    )


async def _chance(judge: Policy, style: str, claim: Claim) -> float | None:
    return read_ruling(await judge.reply(claim_prompt(style, claim), GREEDY))


def _favourite(group: Sequence[Judged]) -> float:
    """Samples that tie for the highest chance share the pick."""
    most = max(one.chance or 0 for one in group)
    return fmean(one.is_right for one in group if (one.chance or 0) == most)


def _won(chance: float | None) -> float:
    return MIDDLE if chance in (None, MIDDLE) else float((chance or 0) > MIDDLE)


def _level(values: Sequence[float]) -> Estimate:
    return intervals.level(one_set(values))


def _change(after: Sequence[float], before: Sequence[float]) -> Estimate:
    return intervals.change(one_set(after), one_set(before))
