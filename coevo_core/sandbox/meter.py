"""Holds a program to its time and memory, whatever else the machine is doing.

Its time is what it computes and what it sleeps. Waiting for a free core costs it nothing.
"""

import select
import time
from collections.abc import Mapping
from socket import socket

from coevo_core.sandbox.confinement import SCRATCH_BYTES
from coevo_core.sandbox.processes import Families, Thread, Usage, memory, usage

INTERVAL = 0.02  # seconds between two looks
DISK_SHARE = 0.1  # A slow disk is the machine's doing, but a program can also wait so for ever.

_families = Families()


class OutOfMemoryError(Exception):
    """The program's processes together have passed the limit."""


class Meter:
    def __init__(self, seconds: float, megabytes: int) -> None:
        self._seconds, self._megabytes = seconds, megabytes
        self._cells: list[int] = []
        self._computed: dict[int, float] = {}  # by process, those that have ended included
        self._slept, self._looked = 0.0, time.monotonic()

    def watch(self, cell: int) -> None:
        """Adds a cell by its first process. Cells share the time, and each has its own memory."""
        self._cells.append(cell)
        self._looked = time.monotonic()

    def wait(self, channel: socket) -> None:
        """Returns once the channel can be read, and raises if the program passes a limit first."""
        poll, sleep = select.poll(), _SleepClock()
        poll.register(channel, select.POLLIN)
        while True:
            is_ready = poll.poll(INTERVAL * 1000)
            if time.monotonic() - self._looked >= INTERVAL:
                living = self._look()
                slept = sleep.advance({n: t for p in living.values() for n, t in p.threads.items()})
                if not poll.poll(0):  # or else it was waiting for us
                    self._slept += slept
                if self._cpu_seconds(living) + self._slept > self._seconds:
                    raise TimeoutError
            if is_ready:
                return

    def _look(self) -> dict[int, Usage]:
        """Returns the living processes, if they fit in memory."""
        living: dict[int, Usage] = {}
        most, self._looked = (self._megabytes << 20) - SCRATCH_BYTES, time.monotonic()
        for cell in self._cells:
            living |= (own := {pid: found for pid in _families.of(cell) if (found := usage(pid))})
            could_exceed = sum(process.mapped for process in own.values()) > most
            if could_exceed and sum(map(memory, own.values())) > most:
                raise OutOfMemoryError(f"MemoryError: its processes took over {self._megabytes} MB")
        return living

    def _cpu_seconds(self, living: Mapping[int, Usage]) -> float:
        """The first sum misses a child that lived between two looks, the second one not reaped."""
        self._computed |= {pid: process.seconds for pid, process in living.items()}
        with_reaped = sum(process.seconds + process.reaped for process in living.values())
        return max(sum(self._computed.values()), with_reaped)


class _SleepClock:
    """Counts the time in which no thread ran or waited for a core.

    Linux adds a wait to its count only as it ends, so this clock moves only while all threads rest.
    """

    def __init__(self) -> None:
        self._threads: set[int] = set()
        self._last: float | None = None

    def advance(self, threads: Mapping[int, Thread]) -> float:
        states = {thread.state for thread in threads.values()}
        # An ended thread takes its count along.
        if "D" in states or threads.keys() != self._threads:
            self._threads, self._last = set(threads), None
        if "R" in states:
            return 0.0
        if "D" in states:
            return DISK_SHARE * INTERVAL
        last, self._last = self._last, time.monotonic() - sum(t.busy for t in threads.values())
        return INTERVAL if last is None else max(self._last - last, 0.0)
