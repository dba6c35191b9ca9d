"""Reads what Linux says about the processes of a cell, which needs no root."""

import os
import re
import threading
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

_TICKS = os.sysconf("SC_CLK_TCK")


class Thread(NamedTuple):
    state: str  # R if it runs or waits for a core, D if it waits for a disk
    busy: float  # seconds that it has been in state R


class Usage(NamedTuple):
    """Holds one process's use. `reaped` are the CPU seconds of the children that it waited for."""

    seconds: float
    reaped: float
    threads: dict[int, Thread]
    mapped: int  # bytes, of which it may have touched few
    folder: Path  # of a living thread: the first may have ended


class Families:
    """Finds a process's descendants. It reads each process of the machine only once."""

    def __init__(self) -> None:
        self._parents: dict[int, int] = {}
        self._lock = threading.Lock()

    def of(self, root: int) -> list[int]:
        children: dict[int, list[int]] = {}
        with self._lock:
            alive, known = set(_numbers(Path("/proc"))), self._parents
            self._parents = {
                pid: known[pid] if known.get(pid) in alive else _parent(pid) for pid in alive
            }
            for pid, parent in self._parents.items():
                children.setdefault(parent, []).append(pid)
        family = [root]
        for member in family:
            family += children.pop(member, ())
        return family


def usage(pid: int) -> Usage | None:
    """Returns None once the process has gone."""
    process = Path(f"/proc/{pid}")
    folders = [process / f"task/{number}" for number in _numbers(process / "task")]
    threads = [(fields, folder) for folder in folders if (fields := _stat(folder))]
    if not (threads and (fields := _stat(process))):
        return None
    user, system, *reaped = (int(ticks) / _TICKS for ticks in fields[11:15])
    mapped, folder = max((int(own[20]), folder) for own, folder in threads)
    by_id = {int(path.name): Thread(own[0], _busy(path)) for own, path in threads}
    return Usage(user + system, sum(reaped), by_id, mapped, folder)


def memory(process: Usage) -> int:
    """Returns its bytes in use. A page that several processes share is divided among them."""
    for file, names in (("smaps_rollup", "Pss|SwapPss"), ("status", "VmRSS|VmSwap")):
        with suppress(OSError):  # a process can close the first file to us, but not the second
            sizes = re.findall(
                f"\n(?:{names}):\\s+(\\d+)".encode(), (process.folder / file).read_bytes()
            )
            return sum(map(int, sizes)) << 10
    return 0


def _busy(thread: Path) -> float:
    with suppress(OSError):
        return sum(map(int, (thread / "schedstat").read_bytes().split()[:2])) / 1e9
    return 0.0


def _parent(pid: int) -> int:
    return int(fields[1]) if (fields := _stat(Path(f"/proc/{pid}"))) else 0


def _stat(folder: Path) -> list[str]:
    """Returns the fields after the process's name, which it may choose to look like them."""
    with suppress(OSError):
        return (folder / "stat").read_bytes().rpartition(b")")[2].decode().split()
    return []


def _numbers(folder: Path) -> Iterator[int]:
    with suppress(OSError):
        yield from map(int, filter(str.isdigit, os.listdir(folder)))  # noqa: PTH208 (it is quicker)
