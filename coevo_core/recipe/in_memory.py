"""Plays phases without files or training, for measuring a recipe and for testing one."""

from collections.abc import Mapping
from typing import Any, TypeVar

from coevo_core.hashing import derive_seed
from coevo_core.recipe.base import Recipe
from coevo_core.recipe.phases import Map, Update, phases_of, with_decoding
from coevo_core.recipe.run import Run
from coevo_core.recipe.tables import Tables
from coevo_core.sampling.policy import Policy
from coevo_core.training.training_log import as_row

R = TypeVar("R", bound=Recipe[Any])


def in_memory(recipe: R, round: int = 1, **rows: Any) -> R:
    """Returns the recipe with these tables, and with those that `play_phase` goes on to make."""
    before = recipe.tables
    tables = Tables(
        lambda name: tables.ledger.tables.get(name, rows.get(name, ())), lambda: before.library
    )
    return type(recipe)(recipe.settings, round, tables)


def play_phase(
    recipe: Recipe[Any], name: str, roles: Mapping[str, Policy], seed: int = 0, **more: Any
) -> list[Any]:
    """Returns the rows of the map of that name, or the rollouts of an update's first batch."""
    phase, seed = (
        next(one for one in phases_of(recipe) if one.name == name),
        derive_seed(seed, name),
    )
    if isinstance(phase, Update):
        decoding = recipe.training(phase.role).decoding
        rollouts = phase.play(Run(recipe, with_decoding(roles, decoding), **more), seed)
        rows = [as_row(rollout, recipe.round, 1) for rollout in rollouts]
        recipe.tables.ledger.tables[f"{phase.role}_rollouts"] = rows
        return rollouts
    assert isinstance(phase, Map)
    run = Run(recipe, with_decoding(roles, phase.decoding(recipe.settings)), **more)
    rows = phase.play(run, phase.items(recipe, seed), seed)
    recipe.tables.ledger.tables[phase.makes] = rows
    return rows
