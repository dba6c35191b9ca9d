"""Runs programs that call the user's Python package, which the sandbox can read and not change."""

import os
from collections.abc import Sequence
from contextlib import ExitStack
from functools import lru_cache
from multiprocessing.util import Finalize
from pathlib import Path
from typing import NamedTuple

from coevo_core.config.sandbox import SandboxSettings
from coevo_core.sandbox import library_calls
from coevo_core.sandbox.bubblewrap import installed
from coevo_core.sandbox.runner import Execution, Program, Sandbox

HOME = "/library"


class Outcome(NamedTuple):
    value: object = None
    error: str | None = None


class Package(NamedTuple):
    """`modules` are imported before each program, and `requires` are the libraries they need."""

    path: Path
    modules: tuple[str, ...]
    requires: tuple[str, ...]


class Runner:
    """It remembers its outcomes, and its sandbox lasts as long as it does."""

    def __init__(self, package: Package, settings: SandboxSettings) -> None:
        path, stack = package.path, ExitStack()
        Finalize(self, stack.close, exitpriority=0)  # a stage that was forked skips atexit
        files = {f"{HOME}/{path.name}": path} | installed(package.requires)
        self._sandbox = stack.enter_context(Sandbox(settings, files, [library_calls.__name__]))
        home = HOME if settings.isolation == "bubblewrap" else str(path.parent)
        self._arguments, self._known = (path.stem, [*package.modules], home), dict[str, Execution]()

    def run(self, programs: Sequence[str]) -> list[Execution]:
        new = [program for program in dict.fromkeys(programs) if program not in self._known]
        source = f"from {library_calls.__name__} import outcome"
        calls = [Program(source, f"outcome{(program, *self._arguments)!a}") for program in new]
        self._known.update(zip(new, self._sandbox.run(calls), strict=True))
        return [self._known[program] for program in programs]


def outcome_of(run: Execution) -> Outcome:
    match run.value:
        case (value, True):
            return Outcome(value)
        case (_, False):
            return Outcome(error="it does not call the library")
    return Outcome(error=run.error or "its result is unreadable")


def runner_of(package: Package, settings: SandboxSettings, state: object) -> Runner:
    """Returns this process's runner for the package in that `state`."""
    return _kept(package, settings, state, os.getpid())


@lru_cache(maxsize=1)
def _kept(package: Package, settings: SandboxSettings, *identity: object) -> Runner:
    return Runner(package, settings)
