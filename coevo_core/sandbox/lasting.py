"""Keeps a sandbox open on the user's database or library, and remembers what it has run."""

import os
from collections.abc import Hashable, Sequence
from contextlib import ExitStack
from functools import lru_cache
from multiprocessing.util import Finalize
from typing import Any, Self

from coevo_core.config.sandbox import SandboxSettings
from coevo_core.sandbox.runner import Execution, Program, Sandbox


class Lasting:
    """A subclass opens `_sandbox` on `_stack`, which closes when the object or its process ends."""

    _sandbox: Sandbox

    def __init__(self) -> None:
        self._stack, self._known = ExitStack(), dict[str, Execution]()
        Finalize(self, self._stack.close, exitpriority=0)  # a stage that was forked skips atexit

    @classmethod
    def kept(cls, source: Hashable, settings: SandboxSettings, state: Hashable) -> Self:
        """Returns this process's one for the source in that `state`."""
        kind: Any = cls
        return _kept(kind, source, settings, state, os.getpid())

    def _call(self, function: Any, arguments: Sequence[tuple[object, ...]]) -> list[Execution]:
        """Calls one of coevo's functions in a fresh cell, once for each new tuple of literals."""
        calls = [f"{function.__name__}{one!a}" for one in arguments]
        new = [call for call in dict.fromkeys(calls) if call not in self._known]
        source = f"from {function.__module__} import {function.__name__}"
        runs = self._sandbox.run([Program(source, call) for call in new])
        self._known.update(zip(new, runs, strict=True))
        return [self._known[call] for call in calls]


@lru_cache(maxsize=1)
def _kept(kind: Any, source: Hashable, settings: SandboxSettings, *identity: Hashable) -> Any:
    return kind(source, settings)
