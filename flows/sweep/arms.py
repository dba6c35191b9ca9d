"""Reads the arms of a sweep, and checks them together before any of them runs."""

import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from coevo_core.config import params_file
from coevo_core.config.validation import Values, leaves, merge
from coevo_core.errors import InputError, blaming
from coevo_core.evaluation.prompts import eval_prompt, stand_in
from coevo_core.hashing import digest
from coevo_core.recipe.base import Recipe
from coevo_core.recipes.catalog import configure, find_recipe, preset_values
from coevo_core.task.catalog import BY_KIND
from flows import workspace
from flows.workspace import preflight

SWEPT = ("recipe", "seed", "rounds", "inherited_rounds")
SHARED = ("model", "prompts", "solver", "eval", "sandbox")  # or the scores would not compare


@dataclass(frozen=True)
class Arm:
    """Holds `values` as its workspaces see them, and `recipe` as the command's folder does."""

    name: str
    stem: str
    values: Values
    recipe: Recipe[Any]

    def folder(self, seed: int) -> Path:
        return Path(f"{self.stem}-seed{seed}")

    def params(self, seed: int, rounds: int) -> workspace.Params:
        settings = configure(self.values | {"seed": seed, "rounds": rounds}).settings
        return workspace.Params.from_text(params_file.render(settings))


def read_arms(texts: Sequence[str], preset: str, shared: Sequence[str], sweep: Path) -> list[Arm]:
    arms = [_read_arm(text, preset, shared, sweep) for text in texts]
    known = {key for arm in arms for key, _, _ in leaves(arm.recipe.settings)}
    for assignment in shared:
        if _key(assignment) not in known:
            workspace.parse_assignments(arms[0].values, [assignment], Path(), Path())  # says why
    first, *others = arms
    for number, arm in enumerate(others):
        if twin := next((one for one in arms[: number + 1] if one.values == arm.values), None):
            raise InputError(f"'{twin.name}' and '{arm.name}' are the same arm")
        ours, theirs = _protocol(first.recipe), _protocol(arm.recipe)
        if differing := [key for key in ours if ours[key] != theirs[key]]:
            raise InputError(
                f"'{first.name}' and '{arm.name}' would be scored differently: they differ in "
                f"{', '.join(differing)}. Give all arms one value with --set."
            )
    for arm in arms:
        with blaming(arm.name):
            preflight.check_if_reachable(arm.recipe)
    return arms


def _read_arm(text: str, preset: str, shared: Sequence[str], sweep: Path) -> Arm:
    try:
        name, *own = shlex.split(text)
    except ValueError:
        raise InputError(f"'{text}' is no arm; one looks like 'ttrl control=format_only'") from None
    keys = {key for key, _, _ in leaves(find_recipe(name).schema())}
    assignments = [*(one for one in shared if _key(one) in keys), *own]
    if swept := [key for key in map(_key, assignments) if key in SWEPT]:
        raise InputError(f"the sweep chooses {swept[0]} itself; see `coevo sweep --help`")
    stem = re.sub(r"\W+", "_", name) + (f"-{digest(own)[:6]}" if own else "")
    with blaming(text):
        values = preset_values(name, preset)
        typed, saved = (
            merge(values, workspace.parse_assignments(values, assignments, Path(), root))
            for root in (Path(), sweep / stem)
        )
        return Arm(" ".join([name, *own]), stem, saved, configure(typed))


def _protocol(recipe: Recipe[Any]) -> dict[str, object]:
    prompts = [eval_prompt(recipe, stand_in(kind)).outline for kind in (*BY_KIND, recipe.task.kind)]
    way = type(recipe).answer.__qualname__
    return {"the solver's prompt": prompts, "the way of answering": way} | {
        key: value
        for key, _, value in leaves(recipe.settings)
        if key.partition(".")[0] in SHARED and key != "eval.seen"
    }


def _key(assignment: str) -> str:
    return assignment.partition("=")[0].strip()
