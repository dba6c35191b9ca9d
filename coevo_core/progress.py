"""Reports progress as plain log lines, which survive pipes, files, workers and the Prefect UI."""

import logging
import re
import time
from dataclasses import dataclass

log = logging.getLogger("coevo")

SECONDS_BETWEEN_LINES = 15
ENOUGH_TO_FORECAST = 256
STEPS, SHARDS = "steps", "shards"  # the units that measure a whole stage

_LINE = re.compile(
    r"\s*(?P<done>\d[\d,]*)/(?P<total>\d[\d,]*) (?P<unit>steps|shards|\w+ samples)"
    r"(?:, .*?)??(?:, (?P<left>\d+(?::\d\d){1,2}) left)?(?: \(shard \d+\))?"
)


def clock(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    return f"{hours}:{minutes:02}:{rest:02}" if hours else f"{minutes}:{rest:02}"


@dataclass(frozen=True)
class Count:
    """Says how much of some work is done, and the seconds that are left if they are known."""

    done: int
    total: int
    unit: str
    left: float | None = None

    @classmethod
    def parse(cls, line: str) -> "Count | None":
        """Reads back a line that any process of a run logged."""
        if not (found := _LINE.fullmatch(line)):
            return None
        done, total = (int(found[name].replace(",", "")) for name in ("done", "total"))
        parts = reversed(found["left"].split(":")) if found["left"] else None
        left = sum(int(part) * 60**place for place, part in enumerate(parts)) if parts else None
        return cls(done, total, found["unit"], left)

    @property
    def spans_stage(self) -> bool:
        return self.unit in (STEPS, SHARDS)

    def line(self, note: str = "") -> str:
        left = "" if self.left is None else f"{clock(self.left)} left"
        return ", ".join(filter(None, (f"{self.done:,}/{self.total:,} {self.unit}", note, left)))


class Progress:
    """Counts finished work, and logs the count and the time left.

    Work that was `done` before an interruption counts, but says nothing about the speed.
    """

    def __init__(self, total: int, unit: str, done: int = 0) -> None:
        self._total, self._unit = total, unit
        self._done = self._resumed = done
        self._started = self._reported = time.monotonic()
        start = Count(done, total, unit)
        self._logs_each = start.spans_stage
        if self._logs_each and total > 1:
            log.info(start.line())

    def advance(self, count: int = 1, note: str = "", is_typical: bool = True) -> None:
        """Logs each step and each shard, and samples only now and then.

        Work that is not typical of the rest starts the timing afresh.
        """
        self._done += count
        now = time.monotonic()
        if not is_typical:
            self._started, self._resumed = now, self._done
        if not self._logs_each and now - self._reported < SECONDS_BETWEEN_LINES:
            return
        self._reported = now
        timed, waiting = self._done - self._resumed, self._total - self._done
        # Samples end in bursts, so the first few say little about the rest.
        enough = 1 if self._logs_each else min(ENOUGH_TO_FORECAST, self._total / 3)
        left = (now - self._started) * waiting / timed if waiting > 0 and timed >= enough else None
        log.info(Count(self._done, self._total, self._unit, left).line(note))
