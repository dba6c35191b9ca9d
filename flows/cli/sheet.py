"""Holds back a few given rows from a job with no test set, for the user to label."""

from typing import Any

from coevo_core.data.given import given_items, held_back
from coevo_core.data.sources import is_file
from coevo_core.errors import InputError
from coevo_core.recipe.base import Recipe
from coevo_core.recipe.traits import given_needs, given_of, has_pool

ROWS, FEWEST, ONE_IN = 50, 20, 10


def rows_to_hold_back(recipe: Recipe[Any]) -> int:
    """Counts none if the run has a test, or if too few could be spared to make one."""
    given = given_of(recipe)
    is_own = has_pool(recipe) and given.source and is_file(given.source)
    can_label = "votes" in recipe.task.offers and "labels" not in recipe.needs
    if not is_own or recipe.settings.eval.datasets or not (can_label or "rubrics" in recipe.needs):
        return 0
    spare = len(given_items(given, given_needs(recipe), quiet=True)) // ONE_IN
    return min(spare, ROWS) if spare >= FEWEST else 0


def sheet_of(recipe: Recipe[Any]) -> list[dict[str, str]]:
    """Leaves the answers empty, since a model's guess would sway whoever fills them in."""
    if not (has_pool(recipe) and (given := given_of(recipe)).held_back):
        raise InputError(
            "this run holds no rows back from training (given.held_back), so none of them can "
            "test it. Write new questions with their answers, and name the file in eval.datasets."
        )
    usual = getattr(recipe.task, "columns", {})
    question, answer = (usual.get(role, [role])[0] for role in ("question", "answer"))
    items = held_back(given, given_items(given, given_needs(recipe), quiet=True))
    return [{"id": item.id, question: item.question, answer: ""} for item in items]
