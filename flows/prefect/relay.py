"""Carries the lines that the terminal shows to the run's log in Prefect."""

import logging
import signal
from collections.abc import Iterator
from contextlib import contextmanager

from prefect import get_run_logger

from coevo_core.children import shell_status
from coevo_core.errors import WARNING, ChildError
from coevo_core.progress import log
from flows.failures import less_memory


class Relay:
    """Passes a child's lines to the terminal and to Prefect, and keeps its error."""

    def __init__(self) -> None:
        self._logger = get_run_logger()
        self._failure = ChildError()

    def __call__(self, line: str) -> None:
        line = line.rstrip()
        if not self._failure.takes(line) and line:
            log.info(f"    {line}")
            (self._logger.warning if line.startswith(WARNING) else self._logger.info)(line)

    def check(self, status: int, name: str, trains: bool = False) -> None:
        if status:
            was_killed = status == shell_status(-signal.SIGKILL)
            remedy = f". It was killed, perhaps for lack of memory. {less_memory(trains)}"
            raise self._failure.as_error(status, name, remedy * was_killed)


@contextmanager
def logging_to_this_run() -> Iterator[None]:
    """So that the run's own page shows all that the terminal would."""
    handler, logger, level = logging.Handler(), get_run_logger(), log.level
    vars(handler)["emit"] = lambda record: logger.log(record.levelno, record.getMessage())
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    try:
        yield
    finally:
        log.removeHandler(handler)
        log.setLevel(level)
