"""`coevo init` makes a workspace, for a recipe or for the user's own job."""

import os
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any

from coevo_core.config import params_file
from coevo_core.config.validation import merge
from coevo_core.errors import InputError
from coevo_core.progress import log
from coevo_core.recipe.base import Recipe
from coevo_core.recipe.user_source import user_source
from coevo_core.recipes.catalog import configure
from flows import workspace
from flows.cli.introduction import introduce
from flows.cli.jobs import choose, grown
from flows.cli.sheet import rows_to_hold_back
from flows.pipeline import Pipeline
from flows.run.starting_point import StartingPoint
from flows.workspace import PARAMS, Params, preflight, scaffold


def init(
    folder: Path,
    recipe: str | None,
    task: str | None,
    preset: str | None,
    source: Path | None,
    round: str | None,
    assignments: list[str],
    **flags: Any,
) -> None:
    scaffold.check_unused(folder, "init")
    flags = {flag: value for flag, value in flags.items() if value}
    if (source and (recipe or task or preset or flags)) or (round and not source):
        raise InputError("--from takes --round and --set, and brings its own recipe, task and data")
    if source:
        from flows.run.branching import branch

        last = branch(folder, source, round or "latest", assignments)
        log.info(
            f"made {folder} with rounds 0 to {last} of {source}. `coevo run` goes on from there."
        )
        return
    sys.path.append(str(Path.cwd()))
    preset, values, assignments = choose(recipe, task, preset, flags, assignments)
    assignments = (start := StartingPoint(assignments)).assignments
    changes = workspace.parse_assignments(values, assignments, Path(), Path())
    typed = configure(merge(values, changes))
    preflight.check_if_reachable(typed, folder.resolve())
    if "data" in flags and (count := rows_to_hold_back(typed)):
        values = merge(values, {"given": {"held_back": count}})
        typed = configure(merge(values, changes))
    if "data" in flags and (larger := grown(typed, preset, assignments)):
        log.info(f"For this much data it sets {' and '.join(larger)}.")
        values = merge(values, workspace.parse_assignments(values, larger, Path(), Path()))
        typed = configure(merge(values, changes))
    if task or flags:
        introduce(typed)
    # A path is saved as it is seen from the workspace.
    changes = workspace.parse_assignments(values, assignments, Path(), folder)
    folder.mkdir(parents=True, exist_ok=True)
    if kept := typed.task.keep_in(folder):
        changes = merge(changes, {typed.task.section: kept})
    settings = configure(merge(merge(values, changes), start.copy_into(folder))).settings
    _bring_code(typed, flags.get("like", Path()).resolve(), folder)
    os.chdir(folder)
    scaffold.start_git_and_dvc()
    Pipeline(Params.from_text(params_file.render(settings))).save()
    log.info(f"made {folder} with {settings.recipe}'s {preset} preset. In it, edit {PARAMS},")
    log.info("then `coevo plan` shows the work and `coevo run` does it.")


def _bring_code(recipe: Recipe[Any], here: Path, folder: Path) -> None:
    """Copies the user's modules into the workspace, and has the next import find them there."""
    installed = Path(sys.prefix)
    own = [f for f in user_source(recipe) if f.is_relative_to(here)]
    own = [f for f in own if installed == here or not f.is_relative_to(installed)]
    if own and _is_on_import_path(here, folder):  # so a copy would never be imported
        own = []
    for file in own:
        (copy := folder / file.relative_to(here)).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(file, copy)
        log.info(f"copied {file.relative_to(here)} to {copy}; runs use the copy")
    for name, module in [*sys.modules.items()]:
        if vars(module).get("__file__") in [*map(str, own)]:
            del sys.modules[name]
    sys.path[:] = [path for path in sys.path if not (own and path == str(here))]
    sys.path.append(str(folder.resolve()))


def _is_on_import_path(place: Path, folder: Path) -> bool:
    """Asks a Python that starts in the workspace, since PYTHONPATH may hold relative paths."""
    command = [sys.executable, "-P", "-c", "import sys; print(*sys.path, sep='\\n')"]
    paths = subprocess.check_output(command, cwd=folder, text=True).splitlines()
    return place in (Path(path).resolve() for path in paths)
