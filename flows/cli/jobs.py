"""Turns the job that `coevo init` is given into a recipe, a preset and changes of its settings."""

import json
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from coevo_core.config.fields import MAX_COUNT
from coevo_core.config.schema import path_keys
from coevo_core.config.sets import CLOZE
from coevo_core.config.validation import Values, leaves, merge
from coevo_core.conversations import turns_in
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
from coevo_core.task.catalog import find_task
from coevo_core.task.chat import Chat
from coevo_core.task.named import NamedTask
from flows.results.comparison import opened
from flows.workspace import rebased

# These flags mean the same for every task.
SHARED = {"model": "model.name", "instruction": "solver.instruction", "labelled": "labelled.source"}
SETS = {"eval": "eval.datasets", "validation": "eval.validation"}
GIVEN, BY_ANSWERS = "given.source", "vote.labels"
COMPARED = ("model", "tuning", "prompts", "solver", "eval", "sandbox", "compute")
MOST_EXAMPLES = 6

Flags = Mapping[str, Any]


class Choice(NamedTuple):
    preset: str
    values: Values
    assignments: list[str]


def choose(
    recipe: str | None, task: str | None, preset: str | None, flags: Flags, typed: Sequence[str]
) -> Choice:
    """The assignments that the user `typed` come last, so they win."""
    alike: list[str] = []
    if "like" in flags:
        if task or not recipe:
            raise InputError("--like brings its own task, and needs a --recipe")
        task, alike = _like(flags["like"])
    said = {**dict(one.partition("=")[::2] for one in typed), **flags}
    recipe = recipe or (find_task(task).best_recipe(said) if task else DEFAULT_RECIPE)
    preset = preset or _preset(recipe, is_job=bool(task or flags))
    plain = configure(values := preset_values(recipe, preset))
    is_chat = "replies" in plain.needs and "data" in flags
    has_own_flags = plain.task.schema and flags.keys() & plain.task.flags
    implied = Chat.name if is_chat else plain.task.name if has_own_flags else None
    if task := task or plain.settings.task or implied:
        values = for_task(values, task)
    chosen = configure(values)
    alike = [one for one in alike if has_pool(chosen) or not one.startswith("given.")]
    assignments = [*alike, *_assignments(chosen, flags), *typed]
    if _lacks_rows(chosen) and not any(one.startswith(f"{GIVEN}=") for one in assignments):
        flag = "--labelled " if _takes_answers(chosen) else f"--set {GIVEN}="
        flag = "--data " if chosen.task.flags.get("data") == GIVEN else flag
        raise InputError(f"{recipe} needs your rows to train on; add {flag}FILE")
    values = merge(values, {"eval": _sets(chosen, flags, preset)})
    if chosen.task.needs_no_labels and "questions" in chosen.needs:
        values = merge(values, _challenger_examples(chosen, flags.get("data"), typed))
    return Choice(preset, values, assignments)


def grown(recipe: Recipe[Any], preset: str, typed: Sequence[str]) -> list[str]:
    """Raises the preset's counts to suit the data, unless the user has set one of them."""
    wanted = recipe.sizes() if preset in ("learn", "gpu") else {}
    if any(one.partition("=")[0] in wanted for one in typed):
        return []
    counts = {key: min(round(count), MAX_COUNT) for key, count in wanted.items()}
    found = ((key, value) for key, _, value in leaves(recipe.settings) if key in counts)
    return [f"{key}={counts[key]}" for key, value in found if counts[key] > (value or 0)]


def _assignments(recipe: Recipe[Any], flags: Flags) -> list[str]:
    task, keys = recipe.task, {key for key, _, _ in leaves(recipe.settings)}
    keys -= set() if has_pool(recipe) or task.needs_no_labels else {GIVEN}
    own = {flag: flags[flag] for flag in flags if flag not in (*SHARED, *SETS, "like")}
    for flag in own:
        if flag not in task.flags:
            raise InputError(f"the task {task.name} takes no --{flag.replace('_', '-')}")
        if task.flags[flag] not in keys:
            raise InputError(
                f"{recipe.settings.recipe} has no use for --{flag}. With --task and no --recipe, "
                "coevo chooses a recipe that has."
            )
    # Labelled rows are all that a labelled recipe trains on, unless it has others.
    are_all = _takes_answers(recipe) and GIVEN not in (task.flags[flag] for flag in own)
    shared = SHARED | ({"labelled": GIVEN} if are_all else {})
    return [
        *(f"{key}={flags[flag]}" for flag, key in shared.items() if flag in flags),
        *(f"{key}={json.dumps(flags[flag])}" for flag, key in SETS.items() if flag in flags),
        *task.assignments(own),
        *[f"{BY_ANSWERS}=true"] * (are_all and "labelled" in flags and BY_ANSWERS in keys),
    ]


def _takes_answers(recipe: Recipe[Any]) -> bool:
    return "labels" in recipe.needs or BY_ANSWERS in (key for key, _, _ in leaves(recipe.settings))


def _sets(recipe: Recipe[Any], flags: Flags, preset: str) -> Values:
    """Drops the preset's sets that rest on its own data, and scores the user's test set whole."""
    sets: Values = {}
    if "data" in flags:
        sets["seen"] = []
        if has_corpus(recipe) and {"rubrics", "entries"}.isdisjoint(recipe.needs):
            sets |= {"datasets": [CLOZE], "validation": []}
        if has_pool(recipe) and "rubrics" in recipe.needs:
            sets["datasets"] = []
    if "eval" in flags:
        sets |= {"validation": []} | ({} if preset == "smoke" else {"limit": None})
    return sets


def _challenger_examples(recipe: Recipe[Any], data: str | None, typed: Sequence[str]) -> Values:
    """A checker does not say what to ask, so the first rows show the challenger."""
    if data:
        items = recipe.task.load(data, {}, quiet=True)[:MOST_EXAMPLES]
        return {"challenger": {"examples": [turns_in(item.question)[-1][1] for item in items]}}
    if not any(one.startswith(("challenger.examples=", "challenger.topic=")) for one in typed):
        raise InputError(
            "a checker needs prompts to check replies to. Add --data FILE, or have a challenger "
            "write them with --set challenger.topic=TEXT"
        )
    return {}


def _lacks_rows(recipe: Recipe[Any]) -> bool:
    return isinstance(recipe.task, NamedTask) and has_pool(recipe) and not recipe.task.given_set


def _preset(recipe: str, is_job: bool) -> str:
    """A job gets the largest preset that suits this machine, and a bare recipe a quick one."""
    wanted = ["demo", "smoke"]
    if is_job:
        from coevo_core.models.hardware import choose_device

        wanted[:0] = ["gpu", "learn"] if choose_device("auto") == "cuda" else ["learn"]
    return next(name for name in wanted if name in preset_names(find_recipe(recipe)))


def _like(workspace: Path) -> tuple[str, list[str]]:
    """Gives another workspace's task, and the assignments that make a run comparable with it."""
    with opened(workspace, f"--like {workspace}") as results:
        settings, task = results.settings, results.pipeline.recipe.task
        if results.last >= 0:  # by then the given questions may have chosen another
            task = results.recipe.task
        own = (task.section, *["given"] * has_pool(results.pipeline.recipe))
    sections, paths = (*COMPARED, *own), {".".join(key) for key in path_keys(settings)}
    assignments = []
    for key, _, value in leaves(settings):
        if key in paths:
            seen = partial(rebased, origin=workspace)
            value = [*map(seen, value)] if isinstance(value, list) else seen(value)
        if key.partition(".")[0] in sections:
            assignments.append(f"{key}={value if isinstance(value, str) else json.dumps(value)}")
    return settings.task or task.name, assignments
