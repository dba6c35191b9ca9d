"""The files that define a user's recipe and task. The stages' versions cover built-in ones."""

import ast
import inspect
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from traceback import extract_tb
from typing import Any

from coevo_core.errors import InputError, RunError
from coevo_core.recipe.base import Recipe

OURS = ("coevo", "coevo_core", "flows", "tasks")


def user_source(recipe: Recipe[Any]) -> list[Path]:
    """Lists its own and its task's files, and the working folder's modules that they import."""
    modules = [cls.__module__ for cls in type(recipe).__mro__ if issubclass(cls, Recipe)]
    modules += recipe.task.modules if recipe.settings.task else []
    task, colon, _ = (recipe.settings.task or "").partition(":")
    own = (name for name in (*modules, *[task] * bool(colon)) if not name.startswith("coevo_core."))
    waiting = [Path(inspect.getfile(import_module(name))) for name in own]
    found: set[Path] = set()
    while waiting:
        if (file := waiting.pop()) not in found:
            found.add(file)
            waiting += (one for one in _imports(file) if one.is_relative_to(Path.cwd()))
    return sorted(found)


@contextmanager
def naming_its_line(recipe: Recipe[Any]) -> Iterator[None]:
    """Turns an exception from a user's recipe into one message, with the line that it came from."""
    try:
        yield
    except (InputError, RunError, OSError, MemoryError):
        raise
    except Exception as error:
        own = user_source(recipe)
        frames = [one for one in extract_tb(error.__traceback__) if Path(one.filename) in own]
        if not frames:
            raise
        places = (
            f"{Path(f.filename).name}, line {f.lineno}, in {f.name}: {f.line}" for f in frames
        )
        raise RunError("\n  ".join([f"the recipe failed with {error!r}", *places])) from None


def _imports(file: Path) -> Iterator[Path]:
    for node in ast.walk(ast.parse(file.read_bytes())):
        if isinstance(node, ast.Import):
            for alias in node.names:
                yield from _files(Path.cwd(), alias.name)
        elif isinstance(node, ast.ImportFrom):
            folder = file.parents[node.level - 1] if node.level else Path.cwd()
            for alias in node.names:
                yield from _files(folder, f"{node.module or ''}.{alias.name}".lstrip("."))


def _files(folder: Path, module: str) -> Iterator[Path]:
    """Yields the module's file and those of its packages."""
    parts = module.split(".")
    for part in parts if folder != Path.cwd() or parts[0] not in OURS else ():
        yield from filter(Path.is_file, (folder / f"{part}.py", folder / part / "__init__.py"))
        folder /= part
