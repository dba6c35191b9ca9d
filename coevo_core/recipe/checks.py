"""Refuses a recipe that is declared wrongly or does not fit its task, before any model loads."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import is_dataclass
from typing import Any

from coevo_core.config.corpus import CorpusSettings
from coevo_core.config.roles import Role
from coevo_core.config.training import Contrast, Optimiser, Training
from coevo_core.errors import InputError, suggest
from coevo_core.recipe.base import SUPPLIES, Recipe, tasks_for, unnamed_tasks_for
from coevo_core.recipe.curriculum import Generate
from coevo_core.recipe.phases import Map, Merge, Phase, Update, phases_of
from coevo_core.recipe.roles import Encoder, Frozen, Shared, Trained
from coevo_core.recipe.run import Run
from coevo_core.recipe.tables import Row
from coevo_core.recipe.traits import (
    apart,
    has_corpus,
    has_pool,
    roles_among,
    trained_roles,
    updated_roles,
)
from coevo_core.records import ENCODER
from coevo_core.task.base import OFFERS
from coevo_core.task.catalog import find_task

NAME = re.compile(r"[a-z][a-z0-9_]*")  # it must suit a file, a DVC stage and a table in SQL
_RUN = {
    *dir(Run),
    "recipe",
    "roles",
    "batch",
    "rewards",
    "influence",
    "trials",
    "item",
    "sample",
    "group",
    "is_shard",
}


def check(recipe: Recipe[Any]) -> None:
    name = recipe.settings.recipe
    for faults in (_of_roles, _of_needs, _of_phases, _of_answer):
        if fault := next(faults(recipe), None):
            raise InputError(f"recipe '{name}': {fault}")
    task = recipe.settings.task
    if recipe.settings.labelled.source:
        _check_labelled(recipe)
    if recipe.settings.control != "none" and not updated_roles(recipe):
        raise InputError(f"control: {name} trains no weights, so it has no reward to take out")
    absent = OFFERS.keys() - find_task(task).offers if task else set()
    if lacking := [need for need in recipe.needs if need in absent]:
        raise InputError(
            f"the recipe {name} does not run on the task {task}, which lacks "
            f"{' and '.join(OFFERS[need] for need in lacking)}. It runs on: "
            f"{', '.join(one.name for one in tasks_for(recipe.needs))}."
        )


def _check_labelled(recipe: Recipe[Any]) -> None:
    if "solver" not in updated_roles(recipe):
        raise InputError(
            "labelled.source: this recipe has no update of the solver for them to join"
        )
    is_grpo = isinstance(recipe.settings.train_solver, Training)
    if (need := "checker" if is_grpo else "replies") not in recipe.task.offers:
        raise InputError(f"labelled.source: the task {recipe.task.name} lacks {OFFERS[need]}")


def _of_roles(recipe: Recipe[Any]) -> Iterator[str]:
    solver = recipe.roles.get("solver") if isinstance(recipe.roles, dict) else None
    if not isinstance(solver, Trained | Frozen):
        yield '`roles` must be a dict that has "solver": Trained(), or Frozen()'
    for name, role in recipe.roles.items():
        if not isinstance(role, Trained | Shared | Frozen):
            yield f"the role '{name}' must be Trained(), Shared() or Frozen()"
        if name in _RUN or not NAME.fullmatch(name):
            yield f"a role cannot be called '{name}'"
        if isinstance(role, Encoder) or name == ENCODER:
            yield from _of_encoder(recipe, name)
        elif not isinstance(getattr(recipe.settings, role.like or name, None), Role):
            yield f"the role '{name}' needs a section `{role.like or name}: Role` in the schema"
        if isinstance(role, Shared) and role.of not in trained_roles(recipe):
            yield f"the role '{name}' shares the weights of '{role.of}', which has none of its own"


def _of_encoder(recipe: Recipe[Any], name: str) -> Iterator[str]:
    settings = recipe.settings
    if name != ENCODER or not isinstance(recipe.roles[name], Encoder):
        yield f'an Encoder() is the role "{ENCODER}", and no other role has that name'
    if not (isinstance(settings, CorpusSettings) and settings.retrieval.method == "dense"):
        yield "it trains an encoder, so it needs passages and `retrieval.method: dense`"
    if not isinstance(getattr(settings, f"train_{ENCODER}", None), Contrast):
        yield f"the schema needs a section `train_{ENCODER}: Contrast`"


def _of_answer(recipe: Recipe[Any]) -> Iterator[str]:
    for name in recipe.answer_uses:
        known = (*type(recipe.settings).model_fields, *recipe.state, *recipe.roles)
        if name.partition(".")[0] not in known:
            yield f"`answer_uses` has '{name}', which is no role or section"


def _of_needs(recipe: Recipe[Any]) -> Iterator[str]:
    if isinstance(recipe.needs, str):
        yield f'`needs` must be a list, as in ["{recipe.needs}"]'
    for need in recipe.needs:
        if need not in (known := OFFERS | SUPPLIES):
            yield f"unknown need '{need}'. {suggest(need, known)}"
    if not (recipe.settings.task or unnamed_tasks_for(recipe.needs)):
        if named := ", ".join(task.name for task in tasks_for(recipe.needs)):
            yield f"set `task` to one that it runs on: {named}"
        yield f"no task offers all of {', '.join(n for n in recipe.needs if n in OFFERS)}"
    if has_corpus(recipe) and not isinstance(recipe.settings, CorpusSettings):
        yield "it needs passages, so its schema must extend CorpusSettings"
    for need, section in (("labels", "given"), ("embeddings", "embeddings")):
        if need in recipe.needs and not hasattr(recipe.settings, section):
            yield f"it needs {need}, so its schema must have the section `{section}`"


def _of_phases(recipe: Recipe[Any]) -> Iterator[str]:
    if not all(isinstance(phase, Phase) for phase in recipe.phases):
        yield "each of `phases` must be an Update, a Map or a Merge"
    if not any(isinstance(phase, Update) or phase.keeps for phase in recipe.phases):
        yield "`phases` must list at least one Update, or a Map that `keeps` some state"
    phases = phases_of(recipe)
    writers = Counter(phase.role for phase in phases if isinstance(phase, Update | Merge))
    for role in {*writers, *trained_roles(recipe)}:
        if role not in trained_roles(recipe):
            yield f"a phase writes the weights of '{role}', which is no Trained() role"
        if writers[role] != 1:
            yield f"exactly one Update or Merge must write the weights of '{role}'"
    own = {
        **recipe.state,
        **{p.name: p.record for p in phases if isinstance(p, Map) and not p.table},
    }
    for name, record in own.items():
        if not NAME.fullmatch(name):
            yield f"a table cannot be called '{name}'"
        if not (isinstance(record, type) and issubclass(record, Row) and is_dataclass(record)):
            yield f"the rows of the table '{name}' must be of a dataclass that extends Row"
    state = [*recipe.state, *("pool", "counts") * has_pool(recipe)]
    tables = [*state, *["passages"] * has_corpus(recipe)]
    for number, phase in enumerate(phases):
        if not NAME.fullmatch(phase.name) or phase.name in (one.name for one in phases[:number]):
            yield f"a phase cannot be called '{phase.name}'; give it another `name`"
        for name in phase.keeps:
            if (
                isinstance(phase, Merge)
                or name not in state
                or any(name in one.keeps for one in phases[:number])
            ):
                yield f"{phase.name} cannot keep '{name}': one phase keeps each table of the state"
        yield from (f"{phase.name}: {fault}" for fault in _of_phase(recipe, phase, tables))
        tables += [phase.makes] if isinstance(phase, Map) else []
        tables += [f"{phase.role}_rollouts"] if isinstance(phase, Update) else []


def _of_phase(recipe: Recipe[Any], phase: Phase, tables: list[str]) -> Iterator[str]:
    """`tables` are those that exist before it runs."""
    known = [*type(recipe.settings).model_fields, *recipe.roles, *tables]
    for name in (*phase.uses, *getattr(phase, "always_uses", ())):
        if name.partition(".")[0] not in known:
            yield f"it uses '{name}', which is no role, section or earlier table"
    if isinstance(phase, Generate) and not roles_among(recipe, phase.names(recipe)):
        yield 'it needs a role "challenger", or the role that writes in `uses`'
    if isinstance(phase, Update | Map):
        if isinstance(phase.episode, str) and not callable(getattr(recipe, phase.episode, None)):
            yield f"the recipe has no method '{phase.episode}'"
        if isinstance(over := phase.over, str) and over not in tables:
            hint = 'Add "pool" to `needs`.' if over == "pool" else suggest(over, tables)
            yield f"it is over '{over}', which is no method or earlier table. {hint}"
    if isinstance(phase, Update):
        section = f"train_{recipe.section_of(phase.role)}"
        if not isinstance(getattr(recipe.settings, section, None), Optimiser):
            yield f"the schema needs a section `{section}: Training`"
        start = phase.starts_from
        if start and (start not in recipe.roles or apart(recipe, start)):
            yield f"it starts from '{start}', which is no role on the base model"
    if isinstance(phase, Merge):
        if not phase.of or set(phase.of) - set(trained_roles(recipe)):
            yield "it must merge Trained() roles"
        if isinstance(phase.shares, str):
            if not callable(getattr(recipe, phase.shares, None)):
                yield f"the recipe has no method '{phase.shares}'"
        elif phase.shares and len(phase.shares) != len(phase.of):
            yield "it needs one share for each role"
