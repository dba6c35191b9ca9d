"""Runs programs that call the user's Python package, which the sandbox can read and not change."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from coevo_core.config.sandbox import SandboxSettings
from coevo_core.sandbox import library_calls
from coevo_core.sandbox.bubblewrap import installed
from coevo_core.sandbox.lasting import Lasting
from coevo_core.sandbox.runner import Execution, Sandbox

HOME = "/library"


class Outcome(NamedTuple):
    value: object = None
    error: str | None = None


class Package(NamedTuple):
    """`modules` are imported before each program, and `requires` are the libraries they need."""

    path: Path
    modules: tuple[str, ...]
    requires: tuple[str, ...]


class Runner(Lasting):
    def __init__(self, package: Package, settings: SandboxSettings) -> None:
        super().__init__()
        path = package.path
        files = {f"{HOME}/{path.name}": path} | installed(package.requires)
        sandbox = Sandbox(settings, files, [library_calls.__name__])
        self._sandbox = self._stack.enter_context(sandbox)
        home = HOME if settings.isolation == "bubblewrap" else str(path.parent)
        self._arguments = (path.stem, [*package.modules], home)

    def run(self, programs: Sequence[str]) -> list[Execution]:
        return self._call(library_calls.outcome, [(one, *self._arguments) for one in programs])


def outcome_of(run: Execution) -> Outcome:
    match run.value:
        case (value, True):
            return Outcome(value)
        case (_, False):
            return Outcome(error="it does not call the library")
    return Outcome(error=run.error or "its result is unreadable")
