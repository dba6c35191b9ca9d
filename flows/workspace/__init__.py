"""A workspace is a DVC project whose params.yaml holds coevo's settings.

Commands work from its root, so every path in the settings and the pipeline is relative to it.
"""

import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from filelock import BaseFileLock, FileLock, Timeout

from coevo_core.config import params_file
from coevo_core.config.changes import Change, changes_between, new_values
from coevo_core.config.schema import path_keys
from coevo_core.config.sets import BUILT_IN
from coevo_core.config.validation import Values, merge
from coevo_core.errors import InputError, blaming
from coevo_core.recipe.base import Recipe
from coevo_core.recipes.catalog import DEFAULT_RECIPE, configure, schema_in
from tasks.stage import LOCAL

PARAMS, DVC_LOCK, REPORT = Path("params.yaml"), Path("dvc.lock"), Path("report.html")
WRITERS_LOCK = LOCAL / "lock"
SWEEP = Path(".coevo-sweep")  # marks a folder of workspaces
# Set for the stages that `coevo run` starts, which work under its lock.
LOCK_HELD = "COEVO_LOCK_HELD"
BUSY = "another run is already running in this workspace; wait for it or stop it"


@dataclass(frozen=True)
class Params:
    """Holds params.yaml's text, the values written in it, and the recipe with its settings."""

    text: str
    values: Values
    recipe: Recipe[Any]
    changes: tuple[Change, ...] = ()  # what the assignments made of the file's settings

    @classmethod
    def from_text(cls, text: str) -> "Params":
        values = params_file.parse(text)
        return cls(text, values, configure(values))

    @classmethod
    def read(cls, assignments: Sequence[str] = (), origin: Path = Path()) -> "Params":
        """Reads the file, and applies the `--set` assignments that were typed in `origin`."""
        with blaming(PARAMS):
            text = params_file.read_text(PARAMS)
            values = params_file.parse(text)
            if not assignments:
                return cls.from_text(text)
        typed = parse_assignments(values, assignments, origin, Path())
        # The old values need not be valid, since an assignment may be what mends them.
        defaults = type(configure(merge(values, typed)).settings)().model_dump()
        changes = changes_between(merge(defaults | {"recipe": DEFAULT_RECIPE}, values), typed)
        # To DVC, even a default is a change if it is newly written down.
        edited = params_file.edit(text, new_values(changes)) if changes else text
        return replace(cls.from_text(edited), changes=tuple(changes))

    def written(self, keys: Iterable[str]) -> Values:
        """Gives the values that the file has for those sections, or keys in a section."""
        found = dict(self.values)
        for name, section in self.values.items():
            if isinstance(section, dict):
                found |= {f"{name}.{key}": value for key, value in section.items()}
        return {key: found[key] for key in keys if key in found}

    def save(self) -> None:
        """Writes the file as UTF-8, the one encoding that DVC reads."""
        write_if_changed(PARAMS, self.text)


def parse_assignments(
    values: Values, assignments: Sequence[str], origin: Path, root: Path
) -> Values:
    # The recipe and the task decide which keys exist.
    named = dict(one.split("=", 1) for one in assignments if one.startswith(("recipe=", "task=")))
    defaults = schema_in(values | {k: None if v == "null" else v for k, v in named.items()})()
    changes: Values = {}
    for assignment in assignments:
        changes = merge(changes, params_file.parse_assignment(assignment, defaults))
    for section, key in path_keys(defaults):
        if value := changes.get(section, {}).get(key):
            moved = partial(rebased, origin=origin, root=root)
            changes[section][key] = (
                [*map(moved, value)] if isinstance(value, list) else moved(value)
            )
    if changes.get("recipe") not in (None, values.get("recipe", DEFAULT_RECIPE)):
        _require_settings_carry_over(values, changes)
    return changes


def _require_settings_carry_over(values: Values, changes: Values) -> None:
    """Refuses another recipe by its name if the keys do not fit it, which would puzzle."""
    old, new = values.get("recipe", DEFAULT_RECIPE), changes["recipe"]
    trials = (merge(values, changes), values | {"recipe": new})
    if not any(map(_is_valid, trials)):
        raise InputError(
            f"the settings of {old} do not fit {new}, so it needs a workspace of its own. "
            f"`coevo init DIR --recipe {new}` makes one."
        )


def _is_valid(values: Values) -> bool:
    try:
        configure(values)
    except InputError:
        return False
    return True


def rebased(name: Any, origin: Path, root: Path = Path()) -> Any:
    """Gives a path that was typed in `origin` as `root` sees it, and anything else unchanged."""
    if not isinstance(name, str) or name in ("", *BUILT_IN):
        return name
    path = Path(os.path.expanduser(name))  # noqa: PTH111 (Path's own raises on "~nobody")
    if not os.path.exists(origin / path):  # noqa: PTH110 (Path's own raises on a long name)
        return name
    return str(path) if path.is_absolute() else os.path.relpath(origin / path, root)


def find_root(start: Path) -> Path | None:
    """Finds the root of the workspace that holds this folder."""
    folders = (start.resolve(), *start.resolve().parents)
    return next((f for f in folders if (f / PARAMS).is_file() and (f / ".dvc").is_dir()), None)


def enter() -> Path:
    """Moves to the root of the workspace that holds the working folder, which it returns."""
    origin = Path.cwd()
    if not (root := find_root(origin)):
        raise InputError(
            f"{origin} is not in a coevo workspace (a folder with params.yaml and .dvc); "
            "`coevo init DIR` makes one"
        )
    os.chdir(root)
    # Last, so that a user's recipe imports and nothing of ours is shadowed.
    sys.path.append(str(root))
    return origin


@contextmanager
def only_writer() -> Iterator[None]:
    """Takes the workspace's lock, which the operating system frees even after a kill."""
    if os.environ.get(LOCK_HELD) == str(Path.cwd()):
        yield
        return
    LOCAL.mkdir(exist_ok=True)
    try:
        held = FileLock(WRITERS_LOCK).acquire(blocking=False)
    except Timeout:
        raise InputError(BUSY) from None
    with held:
        yield


def is_busy() -> bool:
    return WRITERS_LOCK.exists() and is_held(FileLock(WRITERS_LOCK))


def environment_under_lock() -> dict[str, str]:
    """Gives the environment for a stage that works for the workspace's only writer."""
    return os.environ | {LOCK_HELD: str(Path.cwd())}


def is_held(lock: BaseFileLock) -> bool:
    try:
        with lock.acquire(blocking=False):
            return False
    except Timeout:
        return True


def is_current(path: Path, text: str) -> bool:
    return path.is_file() and path.read_bytes() == text.encode()


def write_if_changed(path: Path, text: str | bytes) -> None:
    content = text.encode() if isinstance(text, str) else text
    if not (path.is_file() and path.read_bytes() == content):
        LOCAL.mkdir(exist_ok=True)
        draft = LOCAL / f"{path.name}.partial"
        draft.write_bytes(content)
        draft.replace(path)
