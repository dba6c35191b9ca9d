"""Finds the best that the untrained model does for free, against which a run is judged.

The validation sets choose it. Without any, the run must beat whichever way scores highest on the
test, which can only understate its gain.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from coevo_core.config.evaluation import samples_needed
from coevo_core.data.held_out import TEST, VALIDATION
from coevo_core.evaluation.eval_sets import EvalSet, marks
from coevo_core.evaluation.free_sets import Choosing, InAWay, Prompted, Scores, restyled
from coevo_core.evaluation.scores import Scorecard, headline, is_sampled, score
from coevo_core.evaluation.selection import AS_TESTED
from coevo_core.recipe.base import Recipe
from coevo_core.recipe.frozen_models import servers_of
from coevo_core.records import Baseline, Eval
from coevo_core.task.classify import Classify

GREEDY, LIKELIEST = "its likeliest reply", "the likeliest of the labels"
CALIBRATED = "a calibrated choice among the labels"
STYLES = {"paper": "the plain prompt", "examples": "worked examples in the prompt"}

# It answers the sets of the way with that name.
Answer = Callable[[str, Sequence[EvalSet]], list[Eval]]


class Found(NamedTuple):
    """Holds every way's score, and the best one's test replies where those are not round 0's."""

    ways: list[Baseline]
    evals: list[Eval]


class Baselines:
    """Lists the ways to ask, each with the sets on which it gives replies of its own."""

    def __init__(self, sets: Sequence[EvalSet]) -> None:
        sets = [one for one in sets if one.set.split in (TEST, VALIDATION)]
        splits = {one.set.split for one in sets}
        self._split = VALIDATION if VALIDATION in splits else TEST
        self._ways = dict(_ways(sets)) if TEST in splits else {}
        self._with_source = dict(_own_ways([one for one in sets if one.set.split == TEST], True))

    @property
    def asked(self) -> list[str]:
        """Lists the longest prompt of each set that is asked anew, to size the solver's context."""
        sets = (one for own in (self._ways | self._with_source).values() for one in own)
        return [max((str(one.prompt(item).turns()) for item in one.items), key=len) for one in sets]

    def find_best(self, base: Scorecard, answer: Answer) -> Found:
        """Tries each way greedily, and then takes the test in the best. A tie goes to the first."""
        if not self._ways:
            return Found([], [])
        figures = {AS_TESTED: headline(score([base.of_split(self._split)]), self._split)[0].score}
        figures |= _tried(self._ways, base, self._split, answer)
        best = max(figures, key=lambda way: round(figures[way], 12))
        tests = [one for one in self._ways.get(best, ()) if one.set.split == TEST]
        ways = [Baseline(0, way, self._split, own, way == best) for way, own in figures.items()]
        return Found(ways, answer(best, tests))

    def with_source(self, base: Scorecard, answer: Answer) -> list[Baseline]:
        """Takes the test greedily in each way that reads the source."""
        figures = _tried(self._with_source, base, TEST, answer)
        return [Baseline(0, way, TEST, own, False, True) for way, own in figures.items()]


def _tried(
    ways: Mapping[str, Sequence[EvalSet]], base: Scorecard, split: str, answer: Answer
) -> dict[str, float]:
    card, figures = base.of_split(split), {}
    for way, sets in ways.items():
        own = [_greedy(one) for one in sets if one.set.split == split]
        tried = card.with_baseline(way, [*marks(answer(way, own))])
        figures[way] = _greedy_score(tried.on(card.questions), split)
    return figures


def _own_ways(sets: Sequence[EvalSet], with_source: bool) -> Iterator[tuple[str, list[EvalSet]]]:
    own = [one for one in sets if one.items[0].kind == one.recipe.task.kind]
    for way in own[0].recipe.ways() if own else ():
        if way.with_source == with_source:
            yield way.name, [InAWay(s.recipe, s.set, s.items, s.judge, way=way) for s in own]


def _ways(sets: Sequence[EvalSet]) -> Iterator[tuple[str, list[EvalSet]]]:
    recipe = sets[0].recipe
    if any(is_sampled(recipe.settings.eval.metric, one.protocol) for one in sets):
        yield GREEDY, []
    yield from _choices(sets, recipe, "")
    yield from _own_ways(sets, with_source=False)
    other = restyled(recipe)
    prompted = (Prompted(one.recipe, one.set, one.items, one.judge, asking=other) for one in sets)
    changed: list[EvalSet] = [
        new
        for old, new in zip(sets, prompted, strict=True)
        if new.prompt(old.items[0]).outline != old.prompt(old.items[0]).outline
    ]
    if changed:
        yield (style := STYLES[other.settings.prompts.style]), changed
        yield from _choices(sets, other, f"{style}, and ")


def _choices(
    sets: Sequence[EvalSet], asking: Recipe[Any], lead: str
) -> Iterator[tuple[str, list[EvalSet]]]:
    logprobs = defaultdict[str, Scores](dict)
    can_weigh = isinstance(asking.task, Classify) and "solver.model" not in servers_of(asking)
    for way in (LIKELIEST, CALIBRATED) if can_weigh else ():
        choosing: list[EvalSet] = [
            Choosing(
                one.recipe,
                one.set,
                one.items,
                asking=asking,
                is_calibrated=way == CALIBRATED,
                logprobs=logprobs[one.set.name],
            )
            for one in sets
        ]
        yield lead + way, choosing


def _greedy(one: EvalSet) -> EvalSet:
    return replace(one, set=replace(one.set, samples=0))


def _greedy_score(card: Scorecard, split: str) -> float:
    metric = "greedy" if samples_needed(own := card.protocols[0].metric) else own
    protocols = [replace(p, samples=0, by_samples=False, metric=metric) for p in card.protocols]
    return headline(score([Scorecard(card.name, protocols, card)]), split)[0].score
