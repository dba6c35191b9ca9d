"""Tells a recipe's models on servers from those that it loads itself."""

from typing import Any

from coevo_core.recipe.base import Recipe
from coevo_core.recipe.traits import apart, other_models


def servers_of(recipe: Recipe[Any]) -> dict[str, str]:
    """Returns each server's address, by the key that names its model."""
    named = {f"{role}.model": own.server for role in recipe.roles if (own := apart(recipe, role))}
    named["eval.judge_model"] = recipe.settings.eval.judge_server
    return {key: url for key, url in named.items() if url}


def local_models(recipe: Recipe[Any]) -> dict[str, str]:
    """Returns the names that must be a folder's or the hub's, by the key of each."""
    served = servers_of(recipe)
    return {key: name for key, name in other_models(recipe).items() if key not in served}
