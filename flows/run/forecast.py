"""Foretells how long a run takes, before it starts and as it goes."""

import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import product
from typing import Any

from coevo_core.progress import Count, clock, log
from coevo_core.recipe.base import Recipe
from coevo_core.recipe.traits import in_round, updated_roles
from flows.pipeline import Node, Pipeline
from tasks.catalog import stages_of

TRAINING_COST = 3  # roughly, of a sample in a training stage against one that is only drawn
START_SECONDS = 20  # of a stage that loads a model


def estimate_seconds(
    recipe: Recipe[Any],
    seconds_per_reply: Mapping[str, float],
    seconds_per_update: Mapping[str, float] | None = None,
) -> float:
    """Estimates a whole run from the measured speed of each role."""
    settings = recipe.settings
    stages = [stage for round in range(settings.rounds + 1) for stage in stages_of(recipe, round)]
    updates = 0.0
    for round, role in product(range(1, settings.rounds + 1), updated_roles(recipe)):
        train = in_round(recipe, round).training(role)
        guess = train.rollouts_per_update * seconds_per_reply[role] * (TRAINING_COST - 1)
        each = seconds_per_update[role] if seconds_per_update else guess
        updates += train.steps * each
    # Most replies are the solver's.
    sampling = sum(stage.samples(recipe) for stage in stages) * seconds_per_reply["solver"]
    starting = START_SECONDS * sum(stage.accelerator for stage in stages)
    return sampling + updates + starting


@dataclass(frozen=True)
class Status:
    """It has a run's stage, that stage's count, a sentence on all of it and the share done."""

    stage: str
    count: str
    run: str
    share: float


class Forecast:
    """A stage is expected to take as long as it last did.

    Until it has run, it is expected to take the mean time per sample of those that have. Round 0
    tells nothing, because it also tries the baselines, on few samples.
    """

    def __init__(self, nodes: Sequence[Node], pipeline: Pipeline) -> None:
        self.status: Status | None = None
        self._waiting = list(nodes)
        self._total = len(pipeline.nodes)  # what an earlier run finished counts too
        self._samples = {
            stage.name: stage.samples(pipeline.recipe) * (TRAINING_COST if stage.trains else 1)
            for stage in (node.stage for node in nodes)
        }
        self._seconds: dict[str, float] = {}
        self._started = time.monotonic()
        self._node: Node | None = None
        self._first: Count | None = None  # of the counts that span the running stage
        self._whole: Count | None = None

    @property
    def elapsed(self) -> float:
        return time.monotonic() - self._started

    def skip(self, node: Node) -> None:
        self._waiting.remove(node)

    @contextmanager
    def running(self, node: Node) -> Iterator[None]:
        self._node, self._first, self._whole = node, None, None
        left = self._update(node, None)
        outlook = f" (about {clock(left)} left in all)" if left else ""
        log.info(f"[{self._finished + 1}/{self._total}] {node}{outlook}")
        started = time.monotonic()
        yield
        seconds, self._node = time.monotonic() - started, None
        share_run = 1 - _share(self._first)  # a resumed stage did only a part
        if share_run and node.round:
            self._seconds[node.stage.name] = seconds / share_run
        self._waiting.remove(node)
        log.info(f"    done in {clock(seconds)}")

    def read_line(self, line: str) -> None:
        """Takes a line of the log, which may be a count of the running stage's work."""
        if not self._node or not (count := Count.parse(line)):
            return
        if count.spans_stage:
            self._whole = count
            if count.total > 1:  # only then is the first count logged before any work
                self._first = self._first or count
        self._update(self._node, None if count.spans_stage else count)

    @property
    def _finished(self) -> int:
        return self._total - len(self._waiting)

    def _update(self, node: Node, samples: Count | None) -> float | None:
        """Renews the status, and returns the seconds that are left in all."""
        whole, left = self._whole, None
        # Until the stage can tell its own time, the samples that it is drawing give a sign.
        counts = [whole] if whole and whole.left is not None else [whole, samples]
        work = "; ".join(count.line() for count in counts if count)
        share, known = _share(whole or samples), (whole or samples)
        if expected := self._expected():
            left = expected[node.stage.name] * (1 - share)
            left = left if known is None or known.left is None else known.left
            left += sum(expected[one.stage.name] for one in self._waiting if one is not node)
        outlook = f", and about {clock(left)} is left in all" if left else ""
        self.status = Status(
            str(node),
            work,
            f"This is stage {self._finished + 1} of {self._total}{outlook}.",
            (self._finished + share) / self._total,
        )
        return left

    def _expected(self) -> dict[str, float]:
        """Gives the seconds of each stage, once any that draws samples has been timed."""
        if not (timed := [name for name in self._seconds if self._samples[name]]):
            return {}
        rate = sum(self._seconds[name] for name in timed) / sum(self._samples[n] for n in timed)
        return {name: rate * samples for name, samples in self._samples.items()} | self._seconds


@dataclass
class Tally:
    """Follows the count of one piece of work that has no stages."""

    name: str
    status: Status | None = None

    def read_line(self, line: str) -> None:
        if count := Count.parse(line):
            self.status = Status(self.name, count.line(), "", _share(count))


def _share(count: Count | None) -> float:
    return min(count.done / count.total, 1) if count and count.total else 0
