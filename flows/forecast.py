"""Foretells how long a run takes, before it starts and as it goes."""

import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from coevo_core.play.recipe import Recipe
from coevo_core.progress import clock, log
from flows.pipeline import Node
from tasks.catalog import stages_of

TRAINING_COST = 3  # roughly, of a sample in a training stage against one that is only drawn
START_SECONDS = 20  # of a stage that loads a model


def estimate_seconds(
    recipe: Recipe[Any],
    seconds_per_reply: Mapping[str, float],
    seconds_per_update: Mapping[str, float] | None = None,
) -> float:
    """Of a whole run, from the measured speed of each role."""
    settings = recipe.settings
    stages = [stage for round in range(settings.rounds + 1) for stage in stages_of(recipe, round)]
    updates = 0.0
    for role in recipe.trained:
        train = recipe.training(role)
        guess = train.episodes_per_update * seconds_per_reply[role] * (TRAINING_COST - 1)
        each = seconds_per_update[role] if seconds_per_update else guess
        updates += train.steps * each
    # Most replies are the solver's.
    sampling = sum(stage.samples(recipe) for stage in stages) * seconds_per_reply["solver"]
    starting = START_SECONDS * sum(stage.accelerator for stage in stages)
    return sampling + settings.rounds * updates + starting


class Forecast:
    """A stage is expected to take as long as it last did.

    Until it has run, it is expected to take the mean time per sample of those that have.
    """

    def __init__(self, nodes: Sequence[Node], recipe: Recipe[Any]) -> None:
        self._waiting = list(nodes)
        self._total = len(nodes)
        self._samples = {
            stage.name: stage.samples(recipe) * (TRAINING_COST if stage.trains else 1)
            for stage in (node.stage for node in nodes)
        }
        self._seconds: dict[str, float] = {}
        self._started = time.monotonic()

    @property
    def elapsed(self) -> float:
        return time.monotonic() - self._started

    def skip(self, node: Node) -> None:
        self._waiting.remove(node)

    @contextmanager
    def running(self, node: Node) -> Iterator[None]:
        left = self._left()
        position = f"[{self._total - len(self._waiting) + 1}/{self._total}]"
        outlook = f" (about {clock(left)} left in all)" if left else ""
        log.info(f"{position} round {node.round} {node.stage.name}{outlook}")
        started = time.monotonic()
        yield
        self._seconds[node.stage.name] = time.monotonic() - started
        self._waiting.remove(node)
        log.info(f"    done in {clock(self._seconds[node.stage.name])}")

    def _left(self) -> float | None:
        timed = [name for name in self._seconds if self._samples[name]]
        if not timed:
            return None
        rate = sum(map(self._seconds.__getitem__, timed)) / sum(
            map(self._samples.__getitem__, timed)
        )
        names = [node.stage.name for node in self._waiting]
        return sum(self._seconds.get(name, rate * self._samples[name]) for name in names)
