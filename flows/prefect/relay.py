"""Carries the lines that the terminal shows to the run's log in Prefect."""

import logging
import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from prefect import get_run_logger

from coevo_core.children import shell_status
from coevo_core.errors import WARNING, ChildError
from coevo_core.progress import log
from flows.process.failures import less_memory


class Relay:
    """Passes a child's lines to the terminal and to Prefect, and keeps its error."""

    def __init__(self, on_task: bool = True) -> None:
        self._logger = get_run_logger() if on_task else None
        self._failure = ChildError()
        self._in_traceback, self._exception = False, ""

    def __call__(self, line: str) -> None:
        line = line.rstrip()
        if self._failure.takes(line) or not line:
            return
        log.info(f"    {line}")
        if self._logger:
            self._logger.log(_level(line), line)
        if self._in_traceback and not line.startswith(" "):
            self._in_traceback, self._exception = False, line
        self._in_traceback |= line.startswith("Traceback")

    def check(self, status: int, name: str, trains: bool = False) -> None:
        if status == shell_status(-signal.SIGKILL):
            remedy = f". It was killed, perhaps for lack of memory. {less_memory(trains)}"
            raise self._failure.as_error(status, name, remedy)
        if status:
            cause = f", after {self._exception}" if self._exception else ""
            raise self._failure.as_error(status, name, cause)


@contextmanager
def logging_to_this_run() -> Iterator[None]:
    """Shows all that the terminal would on the run's own page."""
    logger = get_run_logger()
    with listening(lambda line, level: logger.log(max(level, _level(line)), line)):
        yield


@contextmanager
def listening(on_line: Callable[[str, int], None]) -> Iterator[None]:
    """Passes on each line that coevo logs, with its level."""
    handler, level = logging.Handler(), log.level
    vars(handler)["emit"] = lambda record: on_line(record.getMessage(), record.levelno)
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    try:
        yield
    finally:
        log.removeHandler(handler)
        log.setLevel(level)


def _level(line: str) -> int:
    return logging.WARNING if line.lstrip().startswith(WARNING) else logging.INFO
