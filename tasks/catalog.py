"""The stages that a recipe can list."""

from dataclasses import replace
from typing import Any

from coevo_core.config.schema import Settings
from coevo_core.errors import InputError, suggest
from coevo_core.recipes.base import Recipe
from tasks.curriculum import FILTER, GENERATE, SOLVE, VERIFY
from tasks.evaluate import EVALUATE
from tasks.stage import Stage
from tasks.train import TRAIN_CHALLENGER, TRAIN_SOLVER
from tasks.watch import WATCH

STAGES = {
    stage.name: stage
    for stage in (TRAIN_CHALLENGER, GENERATE, SOLVE, VERIFY, FILTER, TRAIN_SOLVER, EVALUATE, WATCH)
}


def stages_of(recipe: Recipe[Any], round: int) -> list[Stage]:
    """A section of the recipe's that no stage names counts for every stage that uses the recipe."""
    sections = type(recipe.settings).model_fields
    claimed = {*Settings.model_fields, *(key for stage in STAGES.values() for key in stage.params)}
    unclaimed = [key for key in sections if key not in claimed]
    stages = []
    for name in recipe.stages if round else [EVALUATE.name]:
        if name not in STAGES:
            raise InputError(f"the recipe lists an unknown stage '{name}'. {suggest(name, STAGES)}")
        declared = STAGES[name].params
        if name == SOLVE.name and recipe.settings.solve.stopping == "decided":
            declared += FILTER.params  # it asks the filter when to stop
        params = [key for key in dict.fromkeys(declared) if key in sections]
        params += unclaimed if "recipe" in params else []
        stages.append(replace(STAGES[name], params=tuple(params)))
    return stages
