"""What follows from a recipe's declarations, for the stages and commands around it."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from coevo_core.config.parts import OptionalGiven
from coevo_core.config.roles import Teacher
from coevo_core.data.given import Needs
from coevo_core.data.sources import Loader, load_items
from coevo_core.recipe.base import Recipe, unnamed_tasks_for
from coevo_core.recipe.phases import Update, role_of
from coevo_core.recipe.roles import Frozen, Shared, Trained
from coevo_core.records import ENCODER, IMAGES
from coevo_core.task.base import Task
from coevo_core.task.catalog import BY_KIND


def in_round(recipe: Recipe[Any], round: int) -> Recipe[Any]:
    """Returns the recipe as that round sees it, since its kind of update may follow the round."""
    return type(recipe)(recipe.settings, round, recipe.tables)


def has_corpus(recipe: Recipe[Any]) -> bool:
    return "passages" in recipe.needs


def has_images(recipe: Recipe[Any]) -> bool:
    return recipe.settings.task == IMAGES


def has_pool(recipe: Recipe[Any]) -> bool:
    return bool({"pool", "labels"} & set(recipe.needs))


def trained_roles(recipe: Recipe[Any]) -> list[str]:
    return [name for name, role in recipe.roles.items() if isinstance(role, Trained)]


def updated_roles(recipe: Recipe[Any]) -> list[str]:
    """Lists the roles that an update trains, which leaves out any that a merge makes."""
    return [phase.role for phase in recipe.phases if isinstance(phase, Update)]


def trained_judge(recipe: Recipe[Any]) -> str | None:
    """Names the trained role whose weights give the verdicts, if there is one."""
    for name in ("critic", "judge"):
        if isinstance(source := recipe.roles.get(name), Trained | Shared):
            return role_of(source) or name
    return None


def roles_among(recipe: Recipe[Any], names: Iterable[str]) -> list[str]:
    """Lists those that are language models."""
    return [role for role in recipe.roles if role in {*names} - {ENCODER}]


def speaking_roles(recipe: Recipe[Any]) -> list[str]:
    return roles_among(recipe, recipe.roles)


def answering_roles(recipe: Recipe[Any]) -> list[str]:
    return roles_among(recipe, ["solver", *recipe.answer_uses])


def apart(recipe: Recipe[Any], role: str) -> Teacher | None:
    """Returns the settings of a frozen role that has a model or a server of its own."""
    own = recipe.settings_of(role) if isinstance(recipe.roles[role], Frozen) else None
    return own if isinstance(own, Teacher) and (own.model or own.server) else None


def takes_given_task(recipe: Recipe[Any]) -> bool:
    """Says whether the kind of the given questions decides which task it runs on."""
    is_open = has_pool(recipe) and not recipe.settings.task
    return is_open and len(unnamed_tasks_for(recipe.needs)) > 1


def task_of(recipe: Recipe[Any], kind: str) -> Task:
    """Returns the task that asks and grades held-out questions of that kind."""
    return BY_KIND[kind](recipe.settings) if kind in BY_KIND else recipe.task


def given_of(recipe: Recipe[Any]) -> OptionalGiven:
    return getattr(recipe.settings, "given", OptionalGiven())


def given_needs(recipe: Recipe[Any]) -> Needs:
    """The given questions choose the task if the settings do not, so any that fits will do."""
    tasks = [type(recipe.task)] if recipe.settings.task else unnamed_tasks_for(recipe.needs)
    kinds = getattr(recipe, "given_kinds", None) or tuple(task.kind for task in tasks)
    return Needs("labels" in recipe.needs, kinds, "solutions" in recipe.needs, loader_of(recipe))


def loader_of(recipe: Recipe[Any]) -> Loader:
    """Only a task that the settings name has a reader of its own."""
    return recipe.task.load if recipe.settings.task else load_items


def task_files(recipe: Recipe[Any]) -> list[Path]:
    return recipe.task.files if recipe.settings.task else []


def other_models(recipe: Recipe[Any]) -> dict[str, str]:
    """Returns the frozen models that it loads, by the key that names each."""
    settings = recipe.settings
    named = {f"{role}.model": own.model for role in recipe.roles if (own := apart(recipe, role))}
    named["eval.judge_model"] = settings.eval.judge_model
    is_dense = has_corpus(recipe) and settings.retrieval.method == "dense"
    if is_dense or "embeddings" in recipe.needs:
        named["embeddings.model"] = settings.embeddings.model
    return {key: name for key, name in named.items() if name}
