"""The stages that a recipe can list."""

from dataclasses import replace
from typing import Any

from coevo_core.config.schema import Settings
from coevo_core.errors import InputError, suggest
from coevo_core.play.recipe import Recipe
from tasks import files
from tasks.corpus import EMBED_CORPUS, LOAD_CORPUS
from tasks.curriculum import FILTER, GENERATE, SOLVE, VERIFY
from tasks.evaluate import EVALUATE
from tasks.load_data import LOAD_DATA, START_POOL
from tasks.pin_model import PIN_MODEL
from tasks.self_play import CHALLENGE, DISTIL, PRACTISE, TRAIN
from tasks.stage import Stage
from tasks.train import TRAIN_CHALLENGER, TRAIN_SOLVER
from tasks.watch import WATCH

_SETUP = (LOAD_CORPUS, LOAD_DATA, PIN_MODEL, EMBED_CORPUS, START_POOL)
_IN_TURNS = (TRAIN_CHALLENGER, GENERATE, SOLVE, VERIFY, FILTER, TRAIN_SOLVER)
_IN_PLAY = (TRAIN, DISTIL, CHALLENGE, PRACTISE)
STAGES = {stage.name: stage for stage in (*_SETUP, *_IN_TURNS, *_IN_PLAY, EVALUATE, WATCH)}


def stages_of(recipe: Recipe[Any], round: int) -> list[Stage]:
    """Each with only the settings and the files that the recipe has."""
    for name in recipe.stages:
        if name not in STAGES:
            raise InputError(f"the recipe lists an unknown stage '{name}'. {suggest(name, STAGES)}")
    wanted = {
        LOAD_CORPUS: recipe.has_corpus,
        EMBED_CORPUS: recipe.has_corpus and recipe.settings.retrieval.method == "dense",
        START_POOL: recipe.keeps_pool,
    }
    first = [stage for stage in (*_SETUP, EVALUATE) if wanted.get(stage, True)]
    later = [STAGES[name] for name in recipe.stages]
    made = {
        files.CHECKED.name,
        *(file.name for stage in (*first, *later) for file in stage.outputs),
    }
    return [
        _fitted(recipe, stage, made - _unused(recipe, stage))
        for stage in (later if round else first)
    ]


def _unused(recipe: Recipe[Any], stage: Stage) -> set[str]:
    unused: list[files.File] = [] if recipe.reads_gradients else [files.MOMENTS]
    if not recipe.keeps_pool:
        unused += [files.GIVEN, files.POOL, files.COUNTS]
    if not hasattr(recipe.settings, "judge"):
        unused += [files.CHALLENGER_VERDICTS]
        unused += [files.VERDICTS] * (TRAIN_CHALLENGER.name in recipe.stages)
    if stage is EVALUATE and recipe.settings.eval.context != "search":
        unused += [files.PASSAGES, files.INDEX]
    return {file.name for file in unused}


def _fitted(recipe: Recipe[Any], stage: Stage, made: set[str]) -> Stage:
    return replace(
        stage,
        params=_params(recipe, stage),
        inputs=tuple(file for file in stage.inputs if file.name in made),
        outputs=tuple(file for file in stage.outputs if file.name in made),
        absent=tuple(file for file in (*stage.inputs, *stage.outputs) if file.name not in made),
    )


def _params(recipe: Recipe[Any], stage: Stage) -> tuple[str, ...]:
    """A section of the recipe's that no stage names counts for every stage that uses the recipe."""
    sections, declared = type(recipe.settings).model_fields, stage.params
    if stage.name == SOLVE.name and getattr(recipe, "stopping", None) == "decided":
        declared += FILTER.params  # it asks the filter when to stop
    claimed = {*Settings.model_fields, *(key for one in STAGES.values() for key in one.params)}
    unclaimed = [key for key in sections if key not in claimed and "recipe" in declared]
    own = [key for key in dict.fromkeys(declared) if key.partition(".")[0] in sections]
    return (*own, *unclaimed)
