"""Turns marks into scores: every metric on every set and average, with its paired change."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import asdict, replace
from functools import partial

import numpy as np

from coevo_core.config.evaluation import CREDITS, POOLED, SUBSETS, samples_needed
from coevo_core.data.held_out import AVERAGES, TEST
from coevo_core.errors import InputError
from coevo_core.evaluation import f1, intervals
from coevo_core.evaluation.intervals import Stratum
from coevo_core.records import Mark, Protocol, Score

GRADINGS = ("lenient", "strict")
BEST_OF_N = "best_of_n"
Weighted = list[tuple[float, Protocol]]
Measure = Callable[[Mark, Protocol], float]


class Scorecard:
    """Holds one model's marks, and the protocol that they were taken under.

    A `baseline` names the way in which the untrained model gave its test replies.
    """

    def __init__(
        self,
        name: str,
        protocols: Sequence[Protocol],
        marks: Iterable[Mark],
        baseline: str | None = None,
    ) -> None:
        self.name, self.protocols, self.baseline = name, protocols, baseline
        self.marks: dict[tuple[str, str], list[Mark]] = defaultdict(list)
        for mark in marks:
            self.marks[mark.dataset, mark.grading].append(mark)

    def __iter__(self) -> Iterator[Mark]:
        return (mark for own in self.marks.values() for mark in own)

    @property
    def questions(self) -> set[tuple[str, str]]:
        return {(mark.dataset, mark.item_id) for mark in self}

    def credited(self, metric: str) -> set[tuple[str, str]]:
        return {(mark.dataset, mark.item_id) for mark in self if metric in mark.credit}

    def on(self, questions: set[tuple[str, str]]) -> "Scorecard":
        shared = (mark for mark in self if (mark.dataset, mark.item_id) in questions)
        return Scorecard(self.name, self.protocols, shared, self.baseline)

    def of_split(self, split: str) -> "Scorecard":
        protocols = [protocol for protocol in self.protocols if protocol.split == split]
        marks = (mark for mark in self if mark.split == split)
        return Scorecard(self.name, protocols, marks, self.baseline)

    def with_baseline(self, way: str | None, marks: Sequence[Mark]) -> "Scorecard":
        """Puts those marks in place of its own, in the sets that they cover."""
        covered = {mark.dataset for mark in marks}
        own = (mark for mark in self if mark.dataset not in covered)
        return Scorecard(self.name, self.protocols, [*own, *marks], way)

    def greedily(self) -> "Scorecard":
        """Gives the card of a model whose every sample is its greedy reply."""
        marks = (
            replace(
                mark,
                samples_correct=mark.samples * mark.greedy_correct,
                majority_correct=mark.greedy_correct,
            )
            for mark in self
        )
        return Scorecard(self.name, self.protocols, marks, self.baseline)


def pass_at(k: int, samples: int, correct: int) -> float:
    """Estimates without bias the chance that k of the samples include a right one."""
    if k > samples:
        raise InputError(f"pass@{k} needs {k} samples, and there are {samples}")
    return 1 - math.comb(samples - correct, k) / math.comb(samples, k)


def score(after: Sequence[Scorecard], before: Sequence[Scorecard] = ()) -> list[Score]:
    """Scores the cards, one a seed, on the questions that none of them trained on."""
    require_one_protocol([*after, *before])
    protocols = after[0].protocols
    shared = set.intersection(*(card.questions for card in (*after, *before)))
    after, before = ([card.on(shared) for card in side] for side in (after, before))
    if spent := {protocol.dataset for protocol in protocols} - {dataset for dataset, _ in shared}:
        raise InputError(
            f"training has seen every question of {min(spent)}. List it in eval.seen, or score "
            "another set."
        )
    return [
        _score(name, sets, metric, grading, after, before)
        for split in AVERAGES
        for name, sets in _averages([p for p in protocols if p.split == split]).items()
        for metric in [
            *_metrics(sets, after[0]),
            *[BEST_OF_N] * _all_choose(sets, [*after, *before]),
        ]
        for grading in GRADINGS
    ]


def headline(scores: Iterable[Score], split: str) -> list[Score]:
    """Returns the split's one figure in each round: its widest average, which comes last."""
    return list({row.round: row for row in scores if row.headline and row.split == split}.values())


def is_sampled(metric: str, protocol: Protocol) -> bool:
    """Tells whether the metric rests on sampled replies, and not on the greedy one."""
    if metric in ("accuracy", *CREDITS):
        return protocol.by_samples
    return metric != "greedy"


def require_one_protocol(cards: Sequence[Scorecard]) -> None:
    first, *others = cards
    for card in others:
        if found := differences(first, card):
            raise InputError(
                f"{first.name} and {card.name} were scored under different protocols: they differ "
                f"in {'; '.join(found)}. Give both the same eval, solver and "
                "prompts settings, and `coevo run` them."
            )


def differences(first: Scorecard, second: Scorecard) -> list[str]:
    """Lists what keeps two models' scores from being compared."""
    ours, theirs = ({p.dataset: asdict(p) for p in card.protocols} for card in (first, second))
    if ours.keys() != theirs.keys():
        return [f"their data sets ({', '.join(ours)} and {', '.join(theirs)})"]
    return sorted(
        f"the {key} of {name}"
        + ("" if key in ("questions", "prompt") else f" ({value} and {theirs[name][key]})")
        for name in ours
        for key, value in ours[name].items()
        if key != "round" and value != theirs[name][key]
    )


def _averages(protocols: Sequence[Protocol]) -> dict[str, Weighted]:
    """Weighs each set, then each group of several, then the mean of the groups."""
    groups = defaultdict(list)
    for protocol in protocols:
        groups[protocol.averaged_in].append(protocol)
    found = {protocol.dataset: [(1.0, protocol)] for protocol in protocols}
    found |= {name: [(1 / len(sets), p) for p in sets] for name, sets in groups.items()}
    if len(groups) > 1:
        shares = [(1 / len(groups) / len(sets), p) for sets in groups.values() for p in sets]
        found[AVERAGES[protocols[0].split]] = shares
    return found


def _metrics(sets: Weighted, card: Scorecard) -> list[str]:
    samples = min(protocol.samples for _, protocol in sets)
    ks = sorted({2**power for power in range(samples.bit_length())} | {samples} - {0})
    metrics = ["accuracy", "greedy", *(f"pass@{k}" for k in ks), "majority"]
    credits = [card.marks[protocol.dataset, GRADINGS[0]][0].credit for _, protocol in sets]
    metrics += [name for name in CREDITS if all(name in own for own in credits)]
    metrics += [name for name in SUBSETS if _all_have(name, sets, card)]
    metrics.append(sets[0][1].metric)
    return [metric for metric in dict.fromkeys(metrics) if samples_needed(metric) <= samples]


def _all_have(metric: str, sets: Weighted, card: Scorecard) -> bool:
    return {p.dataset for _, p in sets} <= {dataset for dataset, _ in card.credited(metric)}


def _all_choose(sets: Weighted, cards: Sequence[Scorecard]) -> bool:
    first_marks = (card.marks[p.dataset, GRADINGS[0]][0] for card in cards for _, p in sets)
    return all(mark.chosen_correct is not None for mark in first_marks)


def _bounds(metric: str, sets: Weighted, cards: Sequence[Scorecard]) -> intervals.Bounds:
    """A user's checker may give scores beyond the range that it was said to have."""
    marks = (mark for card in cards for _, p in sets for mark in card.marks[p.dataset, GRADINGS[0]])
    found = [0.0, 1.0, *(mark.credit.get(metric, 0.0) for mark in marks if metric == "score")]
    return min(found), max(found)


def _measure(metric: str, least: float, mark: Mark, protocol: Protocol) -> float:
    if mark.credit == {metric: 0.0}:  # as for a reply that a checker could not score
        return least
    if metric == BEST_OF_N:
        return bool(mark.chosen_correct)
    if metric in mark.credit:
        return mark.credit[metric]
    if metric in ("accuracy", *CREDITS):
        metric = "pass@1" if protocol.by_samples else "greedy"
    if metric.startswith("pass@"):
        return pass_at(samples_needed(metric), mark.samples, mark.samples_correct)
    return mark.greedy_correct if metric == "greedy" else mark.majority_correct


def _score(
    name: str,
    sets: Weighted,
    metric: str,
    grading: str,
    after: Sequence[Scorecard],
    before: Sequence[Scorecard],
) -> Score:
    if metric in SUBSETS and _all_have(metric, sets, after[0]):
        subset = after[0].credited(metric)
        after, before = ([card.on(subset) for card in side] for side in (after, before))

    def strata(cards: Sequence[Scorecard], measure: Measure, pooled: bool = False) -> list[Stratum]:
        def of_card(marks: Sequence[Mark], p: Protocol) -> list[float]:
            if pooled and metric in marks[0].credit:
                return f1.by_question(metric, [mark.credit for mark in marks])
            return [measure(mark, p) for mark in marks]

        def values(p: Protocol) -> list[list[float]]:
            return [of_card(card.marks[p.dataset, grading], p) for card in cards]

        def documents(p: Protocol) -> list[str | None]:
            return [mark.document for mark in cards[0].marks[p.dataset, grading]]

        return [Stratum(w, np.array(values(p), dtype=np.float64), documents(p)) for w, p in sets]

    bounds = _bounds(metric, sets, [*after, *before])
    measure, pooled = partial(_measure, metric, bounds[0]), metric in POOLED
    now, protocol = strata(after, measure, pooled), sets[0][1]
    row = Score(
        protocol.round,
        protocol.split,
        name,
        metric,
        grading,
        (metric, grading) == (protocol.metric, protocol.grading),
        sum(values.shape[1] for _, values, _ in now),
        *intervals.level(now, bounds),
        no_answer=intervals.level(strata(after, lambda mark, _: mark.no_answer)).value,
        truncated=intervals.level(strata(after, lambda mark, _: mark.truncated)).value,
        model_judged=any(p.judge for _, p in sets),
    )
    if not before:
        return row
    sampled, is_test = any(is_sampled(metric, p) for _, p in sets), protocol.split == TEST
    if is_test and sampled and metric == protocol.metric:  # every free baseline is greedy
        before = [card.greedily() if card.baseline else card for card in before]
    then = strata(before, measure, pooled)
    # One changed reply shifts every question's part in a pooled metric.
    moved = intervals.moved(strata(after, measure), strata(before, measure)) if pooled else None
    change = intervals.change(now, then, moved, bounds)
    row = replace(
        row,
        change=change.value,
        change_low=change.low,
        change_high=change.high,
        verdict=intervals.verdict(change),
        p_value=intervals.sign_test(now, then),
        baseline=before[0].baseline if is_test else None,
    )
    if sampled:
        return row
    readable = strata([*after, *before], lambda mark, _: mark.greedy_readable or not mark.no_answer)
    only_readable = [*map(_unchanged_unless, readable, now, then)]
    value, low, high = intervals.change(only_readable, then, moved, bounds)
    return replace(row, in_answers=value, in_answers_low=low, in_answers_high=high)


def _unchanged_unless(readable: Stratum, now: Stratum, then: Stratum) -> Stratum:
    """Undoes the change on each question to which any of the models gave no readable answer."""
    values = np.where(readable.values.all(axis=0), now.values, then.values.mean(axis=0))
    return now._replace(values=values)
