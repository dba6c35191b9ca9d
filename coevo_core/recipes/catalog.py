"""Finds a recipe by its name, or a user's by its import path."""

import inspect
import re
from importlib import import_module
from pathlib import Path
from typing import Any

from coevo_core.config.schema import FORMAT
from coevo_core.config.validation import Values, merge, validate
from coevo_core.errors import InputError, suggest
from coevo_core.recipe.base import Recipe
from coevo_core.recipe.checks import check
from coevo_core.recipe.presets import SIZES, for_one_gpu, for_smoke
from coevo_core.recipe.traits import has_pool
from coevo_core.recipes.baselines.adastar import AdaSTaR
from coevo_core.recipes.baselines.ttrl import TTRL
from coevo_core.recipes.documents.darc import Darc
from coevo_core.recipes.documents.dr_zero import DrZero
from coevo_core.recipes.documents.infuser import Infuser
from coevo_core.recipes.documents.scope import Scope
from coevo_core.recipes.documents.seif import Seif
from coevo_core.recipes.documents.spice import Spice
from coevo_core.recipes.execution.absolute_zero import AbsoluteZero
from coevo_core.recipes.execution.agent0 import Agent0
from coevo_core.recipes.execution.code_a1 import CodeA1
from coevo_core.recipes.execution.cure import CURE
from coevo_core.recipes.execution.tool_r0 import ToolR0
from coevo_core.recipes.questions.mae import MAE
from coevo_core.recipes.questions.opensir import OpenSIR
from coevo_core.recipes.questions.r_zero_family import RZeroFamily
from coevo_core.recipes.questions.sage import SAGE
from coevo_core.recipes.questions.socratic_zero import SocraticZero
from coevo_core.recipes.questions.ttcs import TTCS
from coevo_core.records import TEXT

RECIPES: dict[str, type[Recipe[Any]]] = {
    "r_zero": RZeroFamily,
    "ttcs": TTCS,
    "opensir": OpenSIR,
    "mae": MAE,
    "sage": SAGE,
    "socratic_zero": SocraticZero,
    "agent0": Agent0,
    "absolute_zero": AbsoluteZero,
    "tool_r0": ToolR0,
    "cure": CURE,
    "code_a1": CodeA1,
    "spice": Spice,
    "dr_zero": DrZero,
    "infuser": Infuser,
    "scope": Scope,
    "darc": Darc,
    "seif": Seif,
    "ttrl": TTRL,
    "adastar": AdaSTaR,
}
DEFAULT_RECIPE = "r_zero"
_REMOVED = re.compile(
    r"'(OnePolicy|TakingTurns|Scene|group_relative|role_relative|majority_rewards|variant_prompt)'"
)


def configure(values: Values) -> Recipe[Any]:
    recipe = recipe_named_in(values)
    check(configured := recipe(validate(recipe.schema, values)))
    return configured


def recipe_named_in(values: Values) -> type[Recipe[Any]]:
    # First, because a newer format may have recipes and keys that would only confuse the message.
    if isinstance(found := values.get("format"), int) and found > FORMAT:
        raise InputError(f"this coevo reads format {FORMAT}, not {found}; upgrade coevo")
    return find_recipe(str(values.get("recipe", DEFAULT_RECIPE)))


def find_recipe(name: str) -> type[Recipe[Any]]:
    if name in RECIPES:
        return RECIPES[name]
    module, colon, attribute = name.partition(":")
    if not colon:
        raise InputError(f"unknown recipe '{name}'. {suggest(name, RECIPES)}")
    try:
        found = getattr(import_module(module), attribute)
    except Exception as error:
        # The user's module can raise anything.
        if "'coevo.extend'" in str(error) and (gone := _REMOVED.search(str(error))):
            raise InputError(
                f"recipe '{name}' uses {gone[1]}, which is gone from coevo.extend. CHANGELOG.md "
                "says how to rewrite the recipe."
            ) from None
        is_absent = isinstance(error, ModuleNotFoundError) and error.name == module
        hint = f". Put {module}.py in {Path.cwd()}, or install it." * is_absent
        raise InputError(f"recipe '{name}' does not import: {error!r}{hint}") from None
    if not (inspect.isclass(found) and issubclass(found, Recipe)):
        raise InputError(f"recipe '{name}' is not a subclass of Recipe")
    return found


def preset_names(recipe: type[Recipe[Any]]) -> list[str]:
    """Every recipe has `smoke`, and one that has a `paper` preset also has a `gpu` preset."""
    names = [name for own in recipe.presets for name in ["gpu"] * (own == "paper") + [own]]
    return list(dict.fromkeys(["smoke", *names]))


def preset_values(recipe: str, preset: str) -> Values:
    found = find_recipe(recipe)
    if preset not in (names := preset_names(found)):
        raise InputError(f"{recipe} has no preset '{preset}'. {suggest(preset, names)}")
    values = SIZES.get(preset, {})
    if preset == "smoke" and preset not in found.presets:
        values = merge(values, for_smoke(found.schema()))
    if preset == "gpu" and "paper" in found.presets:
        paper = configure(preset_values(recipe, "paper")).settings
        values = merge(merge(values, found.presets["paper"]), for_one_gpu(paper))
    return merge(values, {**found.presets.get(preset, {}), "recipe": recipe})


def for_task(preset: Values, name: str, has_test: bool) -> Values:
    """Moves a preset to a task. If that is not its own, the task's built-in sets come with it."""
    recipe, values = configure(preset | {"task": name}), preset | {"task": name}
    if (task := recipe.task).name == configure(preset).task.name:
        return values
    if not (task.test_set or has_test):
        raise InputError(
            f"the task {name} has no test set of its own; add --set eval.datasets=FILE"
        )
    sets: Values = {"validation": [], "seen": []}
    sets |= {"datasets": [task.test_set]} if task.test_set else {}
    values = merge(values, {"eval": sets | {"answers": "text" if task.kind == TEXT else "maths"}})
    has_given = task.given_set and has_pool(recipe)
    return merge(values, {"given": {"source": task.given_set}}) if has_given else values
