"""Starts a workspace from another's finished rounds, which no later setting reruns."""

import os
import shutil
from collections.abc import Sequence
from contextlib import chdir
from pathlib import Path
from typing import Any

from coevo_core.config import params_file
from coevo_core.config.schema import Settings, path_keys
from coevo_core.config.validation import Values, merge
from coevo_core.errors import InputError, blaming
from coevo_core.models.pins import PINS
from coevo_core.recipe.base import Recipe
from coevo_core.recipes.catalog import configure
from flows import workspace
from flows.dvc import staleness
from flows.pipeline import Pipeline
from flows.results.rounds import Results
from flows.run.preparation import save_plan
from flows.workspace import DVC_LOCK, Params, preflight, scaffold
from tasks.catalog import stages_of

FIXED = ("model", "tuning")


def branch(folder: Path, source: Path, checkpoint: str, assignments: Sequence[str]) -> int:
    """Makes the workspace and enters it. Returns the last round that it inherits."""
    origin, folder = Path.cwd(), folder.resolve()
    if not source.is_dir():
        raise InputError(f"--from {source}: no such folder")
    with chdir(source):
        with blaming(f"--from {source}"):
            workspace.enter()
            source, old = Path.cwd(), Pipeline(Params.read())
            last = (results := Results(old)).trained_round(checkpoint)
        typed = workspace.parse_assignments(old.params.values, assignments, origin, source)
        if last and (fixed := [key for key in typed if key in FIXED]):
            raise InputError(f"{fixed[0]} cannot change, because the inherited weights rest on it")
        own = {"rounds": max(old.settings.rounds, last + 1)} | typed | {"inherited_rounds": last}
        recipe = configure(merge(old.params.values, own))
        if last and _files(recipe) != _files(old.recipe):
            raise InputError("these settings need tables that the inherited rounds do not have")
        preflight.check_if_reachable(recipe)
        finished = {node.name for node in results.finished if node.round <= last}
        nodes = [
            n for n in old.nodes if n.name in finished or (n.is_bookkeeping and n.round <= last)
        ]
        for path in {
            DVC_LOCK,
            PINS,
            *(path for node in nodes for path in (*node.deps, *node.outs)),
        }:
            if path.exists() and ".." not in path.parts:
                _copy(path, folder / path)
    os.chdir(folder)
    scaffold.start_git_and_dvc()
    changes = merge(own, _moved_paths(recipe.settings, source))
    new = Pipeline(Params.from_text(params_file.edit(old.params.text, changes)))
    save_plan(new)
    staleness.adopt([node for node in new.nodes if node.name in finished])
    return last


def _files(recipe: Recipe[Any]) -> list[tuple[str, list[Path]]]:
    return [(stage.name, stage.output_paths(1)) for stage in stages_of(recipe, 1)]


def _moved_paths(settings: Settings, source: Path) -> Values:
    """Points the settings that name a file which was not copied at where it still is."""

    def seen(name: str) -> str:
        is_copied = ".." not in Path(name).parts and os.path.exists(name)  # noqa: PTH110
        return name if is_copied else workspace.rebased(name, source)

    changes: Values = {}
    for section, key in path_keys(settings):
        value = getattr(getattr(settings, section, None), key, None) or []
        if (moved := seen(value) if isinstance(value, str) else [*map(seen, value)]) != value:
            changes = merge(changes, {section: {key: moved}})
    return changes


def _copy(path: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    (shutil.copytree if path.is_dir() else shutil.copyfile)(path, target)
