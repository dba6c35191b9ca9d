"""Finds a recipe by its name, or a user's by its import path."""

import inspect
from importlib import import_module
from typing import Any

from coevo_core.config.schema import FORMAT
from coevo_core.config.validation import Values, merge, validate
from coevo_core.errors import InputError, suggest
from coevo_core.play.recipe import Recipe
from coevo_core.presets.one_gpu import for_one_gpu
from coevo_core.presets.sizes import SIZES
from coevo_core.recipes.absolute_zero import AbsoluteZero
from coevo_core.recipes.adastar import AdaSTaR
from coevo_core.recipes.agent0 import Agent0
from coevo_core.recipes.code_a1 import CodeA1
from coevo_core.recipes.cure import CURE
from coevo_core.recipes.darc import Darc
from coevo_core.recipes.dr_zero import DrZero
from coevo_core.recipes.infuser import Infuser
from coevo_core.recipes.mae import MAE
from coevo_core.recipes.opensir import OpenSIR
from coevo_core.recipes.r_zero_cures import CuredRZero
from coevo_core.recipes.sage import SAGE
from coevo_core.recipes.scope import Scope
from coevo_core.recipes.seif import Seif
from coevo_core.recipes.socratic_zero import SocraticZero
from coevo_core.recipes.spice import Spice
from coevo_core.recipes.tool_r0 import ToolR0
from coevo_core.recipes.ttcs import TTCS
from coevo_core.recipes.ttrl import TTRL

RECIPES: dict[str, type[Recipe[Any]]] = {
    "r_zero": CuredRZero,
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


def configure(values: Values) -> Recipe[Any]:
    recipe = recipe_named_in(values)
    return recipe(validate(recipe.schema, values))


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
        raise InputError(f"recipe '{name}' does not import: {error!r}") from None
    if not (inspect.isclass(found) and issubclass(found, Recipe)) or inspect.isabstract(found):
        raise InputError(f"recipe '{name}' is not a complete subclass of Recipe")
    return found


def preset_names(recipe: type[Recipe[Any]]) -> list[str]:
    """A recipe that has a `paper` preset also has a `gpu` preset."""
    names = [name for own in recipe.presets for name in ["gpu"] * (own == "paper") + [own]]
    return list(dict.fromkeys(names))


def preset_values(recipe: str, preset: str) -> Values:
    found = find_recipe(recipe)
    if preset not in (names := preset_names(found)):
        raise InputError(f"{recipe} has no preset '{preset}'. {suggest(preset, names)}")
    values = SIZES.get(preset, {})
    if preset == "gpu" and "paper" in found.presets:
        paper = configure(preset_values(recipe, "paper")).settings
        values = merge(merge(values, found.presets["paper"]), for_one_gpu(paper))
    return merge(values, {**found.presets.get(preset, {}), "recipe": recipe})
