"""The stages that a recipe can list."""

from dataclasses import replace
from typing import Any

from coevo_core.config.schema import Settings
from coevo_core.errors import InputError, suggest
from coevo_core.recipes.base import Recipe
from tasks.curriculum import FILTER, GENERATE, SOLVE, VERIFY
from tasks.evaluate import EVALUATE
from tasks.files import BASE_MODEL, COUNTS, GIVEN, HELD_OUT, POOL, VERDICTS
from tasks.load_data import START_POOL
from tasks.self_play import DISTIL, TRAIN, TRAIN_CODER, TRAIN_TESTER
from tasks.stage import Stage
from tasks.train import TRAIN_CHALLENGER, TRAIN_SOLVER
from tasks.watch import WATCH

_IN_TURNS = (TRAIN_CHALLENGER, GENERATE, SOLVE, VERIFY, FILTER, TRAIN_SOLVER)
_IN_PLAY = (TRAIN, DISTIL, TRAIN_TESTER, TRAIN_CODER)
STAGES = {stage.name: stage for stage in (START_POOL, *_IN_TURNS, *_IN_PLAY, EVALUATE, WATCH)}


def stages_of(recipe: Recipe[Any], round: int) -> list[Stage]:
    """Each with only the settings and the files that the recipe has."""
    first = [START_POOL.name] * recipe.keeps_pool + [EVALUATE.name]
    for name in recipe.stages:
        if name not in STAGES:
            raise InputError(f"the recipe lists an unknown stage '{name}'. {suggest(name, STAGES)}")
    made = {file.name for name in (*first, *recipe.stages) for file in STAGES[name].outputs}
    made |= {BASE_MODEL.name, HELD_OUT.name}
    if not recipe.keeps_pool:
        made -= {GIVEN.name, POOL.name, COUNTS.name}
    if TRAIN_CHALLENGER.name in recipe.stages and not hasattr(recipe.settings, "judge"):
        made -= {VERDICTS.name}
    return [
        replace(
            stage,
            params=_params(recipe, stage),
            inputs=tuple(file for file in stage.inputs if file.name in made),
            outputs=tuple(file for file in stage.outputs if file.name in made),
            absent=tuple(file for file in (*stage.inputs, *stage.outputs) if file.name not in made),
        )
        for stage in map(STAGES.__getitem__, recipe.stages if round else first)
    ]


def _params(recipe: Recipe[Any], stage: Stage) -> tuple[str, ...]:
    """A section of the recipe's that no stage names counts for every stage that uses the recipe."""
    sections, declared = type(recipe.settings).model_fields, stage.params
    if stage.name == SOLVE.name and getattr(recipe, "stopping", None) == "decided":
        declared += FILTER.params  # it asks the filter when to stop
    claimed = {*Settings.model_fields, *(key for one in STAGES.values() for key in one.params)}
    unclaimed = [key for key in sections if key not in claimed and "recipe" in declared]
    return (*(key for key in dict.fromkeys(declared) if key in sections), *unclaimed)
