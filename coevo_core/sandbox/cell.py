"""Runs one confined process, which holds a program or else the tests of another cell's."""

import random
import sys
import threading
from contextlib import suppress
from socket import socket
from types import ModuleType
from typing import Any

from coevo_core.sandbox.channel import BrokenChannelError, receive, send
from coevo_core.sandbox.comparing import agree


class _Crash(BaseException):
    """The program under test crashed, which a test's `except Exception` must not hide."""


class Cell:
    """Each public method is an order that the channel may give."""

    def __init__(self, tested: socket | None) -> None:
        self._tested = tested
        self._names: dict[str, Any] = {}

    def run_script(self, source: str) -> None:
        try:
            self.load(source, "__main__")
        except SystemExit as exit:
            if exit.code:
                raise
        for thread in threading.enumerate():
            if not thread.daemon and thread is not threading.current_thread():
                thread.join()

    def load(self, source: str, name: str = "program") -> None:
        module = sys.modules[name] = ModuleType(name)
        self._names = vars(module)
        exec(compile(source, "<program>", "exec"), self._names)

    def evaluate(self, expression: str) -> object:
        return eval(expression, self._names)

    def call(self, function: str, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> object:
        return eval(function, self._names)(*arguments, **keywords)

    def test(self, source: str, function: str) -> str | None:
        """Says why the tests failed, if they did. Tests that never call the program fail."""
        was_called = False

        def candidate(*arguments: object, **keywords: object) -> object:
            nonlocal was_called
            was_called = True
            assert self._tested
            try:
                send(self._tested, "call", (function, arguments, keywords))
                kind, content = receive(self._tested)
            except BrokenChannelError as error:
                raise _Crash(error) from None
            if kind != "returned":
                raise _Crash(content)
            return content

        names = {"__name__": "tests", "candidate": candidate, "agree": agree}
        try:
            exec(compile(source, "<tests>", "exec"), names)
        except Exception as error:
            return _describe(error)
        return None if was_called else "the tests never call the program"


def obey(channel: socket, tested: socket | None = None) -> None:
    if tested:
        tested.setblocking(True)  # the runner has used it with a time-out
    cell = Cell(tested)
    random.seed(0)
    send(channel, "ready")
    while True:
        order, arguments = receive(channel)
        try:
            try:
                result = getattr(cell, order)(*arguments)
            finally:
                with suppress(OSError, ValueError):  # the program may have closed it
                    sys.stdout.flush()
            send(channel, "returned", result)
        except BaseException as error:
            send(channel, "raised", _describe(error))


def _describe(error: BaseException) -> str:
    if isinstance(error, _Crash):
        return str(error)
    return f"{type(error).__name__}: {error}".removesuffix(": ")
