"""Turns the job that `coevo init` is given into a recipe, a preset and changes of its settings."""

import json
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from coevo_core.config.sets import CLOZE
from coevo_core.config.validation import Values, leaves, merge
from coevo_core.errors import InputError
from coevo_core.recipe.base import Recipe
from coevo_core.recipe.traits import has_corpus, has_pool
from coevo_core.recipes.catalog import (
    DEFAULT_RECIPE,
    configure,
    find_recipe,
    for_task,
    preset_names,
    preset_values,
)
from coevo_core.task.base import Task
from coevo_core.task.catalog import find_task
from coevo_core.task.named import NamedTask

# These flags mean the same for every task.
SHARED = {"model": "model.name", "instruction": "solver.instruction"}
SETS = {"eval": "datasets", "validation": "validation"}


class Choice(NamedTuple):
    preset: str
    values: Values
    assignments: list[str]


def choose(
    recipe: str | None,
    task: str | None,
    preset: str | None,
    flags: Mapping[str, Any],
    assignments: Sequence[str],
) -> Choice:
    """The user's own assignments come last, so they win."""
    if task and not recipe:
        found = find_task(task)
        recipe = ("data" in flags and found.recipe_for_data) or found.recipe
    recipe = recipe or DEFAULT_RECIPE
    preset = preset or _preset(recipe, is_job=bool(task))
    values = preset_values(recipe, preset)
    if task := task or configure(values).settings.task:
        values = for_task(values, task)
    chosen = configure(values)
    own = {flag: value for flag, value in flags.items() if flag not in SHARED | SETS}
    keys = {key for key, _, _ in leaves(chosen.settings)}
    _check_flags(type(chosen.task), own, keys, recipe)
    changes = [f"{key}={flags[flag]}" for flag, key in SHARED.items() if flag in flags]
    changes += chosen.task.assignments(own)
    if "data" in flags:  # the built-in questions that it was given, or that rest on its corpus, go
        on_corpus = {"datasets": [CLOZE], "validation": []} if has_corpus(chosen) else {}
        is_rubric = "rubrics" in chosen.needs
        values = merge(values, {"eval": {"seen": [], **({} if is_rubric else on_corpus)}})
    elif _lacks_rows(chosen) and not any(one.startswith("given.source=") for one in assignments):
        raise InputError(f"{recipe} needs your rows to train on; add --data FILE")
    if "eval" in flags:
        whole = {} if preset == "smoke" else {"limit": None}
        values = merge(values, {"eval": {"validation": [], **whole}})
    changes += [f"eval.{key}={json.dumps(flags[f])}" for f, key in SETS.items() if f in flags]
    return Choice(preset, values, [*changes, *assignments])


def _lacks_rows(recipe: Recipe[Any]) -> bool:
    return isinstance(recipe.task, NamedTask) and has_pool(recipe) and not recipe.task.given_set


def _preset(recipe: str, is_job: bool) -> str:
    """A job gets the largest preset that suits this machine, and a bare recipe a quick one."""
    wanted = ["demo", "smoke"]
    if is_job:
        from coevo_core.models.hardware import choose_device

        wanted[:0] = ["gpu", "learn"] if choose_device("auto") == "cuda" else ["learn"]
    return next(name for name in wanted if name in preset_names(find_recipe(recipe)))


def _check_flags(task: type[Task], flags: Mapping[str, Any], keys: set[str], recipe: str) -> None:
    for flag in flags:
        if flag not in task.flags:
            raise InputError(f"the task {task.name} takes no --{flag}")
        if task.flags[flag] not in keys:
            raise InputError(
                f"{recipe} has no use for --{flag}. With --task and no --recipe, coevo chooses a "
                "recipe that has."
            )
