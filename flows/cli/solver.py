"""Finds the solver that `coevo export` and `coevo ask` mean, with the way that it was asked."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from coevo_core.data.held_out import KEEP
from coevo_core.progress import log
from coevo_core.recipe.base import Recipe
from coevo_core.records import HeldOut
from flows import workspace
from flows.pipeline import Pipeline
from flows.results.rounds import Results
from flows.run.subject import Subject, checkpoint
from flows.workspace import Params
from tasks.files import HELD_OUT


@dataclass(frozen=True)
class Solver:
    """It is this workspace's solver after a round."""

    results: Results
    round: int

    @cached_property
    def subject(self) -> Subject:
        return checkpoint(self.results, self.round)

    @cached_property
    def recipe(self) -> Recipe[Any]:
        """It has that round's state, which may be a part of the prompt."""
        first = self.results.recipe
        recipe = type(first)(first.settings, self.round, self.subject.tables or first.tables)
        recipe.task = first.task
        return recipe

    @cached_property
    def held_out(self) -> list[HeldOut]:
        return self.results.read(HELD_OUT, 0) if self.results.last >= 0 else []

    @property
    def kind(self) -> str:
        """It is the kind of question that the solver was tested on, or else trained on."""
        kinds = (item.kind for item in self.held_out if item.split != KEEP)
        return next(kinds, self.recipe.task.kind)


def find_solver(round: str | None) -> Solver:
    """Enters the workspace. With no round named, it takes the best, or else the latest."""
    workspace.enter()
    results = Results(Pipeline(Params.read()))
    if round is None and not results.settings.eval.validation:
        log.info("with no validation set, no round is best; taking the latest")
        round = "latest"
    number = results.trained_round(round or "best")
    if round is None and number == 0 and results.trained:
        log.warning("no round beat the base model on validation, so this is the base model")
    return Solver(results, number)
