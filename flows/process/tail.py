"""Follows the log file of one of several processes that work side by side."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from coevo_core.errors import ERROR

FAILURE = (ERROR.encode(), b"Traceback", b"[rank")


@dataclass
class Tail:
    """Passes on a log's lines, and holds a failure's back so that no others come between."""

    path: Path
    on_line: Callable[[str], None]
    suffix: str = ""
    _read: int = 0

    def pass_on(self, ended: bool = False) -> None:
        with self.path.open("rb") as file:
            file.seek(self._read)
            suffix = self.suffix
            for line in file:
                if not ended and (line.startswith(FAILURE) or not line.endswith(b"\n")):
                    return
                self._read += len(line)
                suffix = "" if line.startswith(FAILURE) else suffix
                self.on_line(line.decode(errors="replace").rstrip() + suffix)
