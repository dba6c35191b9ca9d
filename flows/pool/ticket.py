"""One try at a piece of work, as the flow and a worker see it in the workspace that they share.

Each side holds a file lock, which is freed however its holder dies. So a worker knows when nobody
wants its work any more, and the flow knows when a worker is lost. Prefect can tell neither.
"""

from dataclasses import dataclass
from pathlib import Path

from filelock import BaseFileLock, FileLock

from tasks.stage import LOCAL

TICKETS = LOCAL / "pool"


@dataclass(frozen=True)
class Ticket:
    piece: str
    id: str

    @property
    def folder(self) -> Path:
        return TICKETS / self.piece / self.id

    @property
    def wanted(self) -> BaseFileLock:
        """Held by the flow."""
        return FileLock(self.folder / "wanted")

    @property
    def busy(self) -> BaseFileLock:
        """Held by the worker. All tries at a piece share it, so no two overlap."""
        return FileLock(TICKETS / f"{self.piece}.busy")

    @property
    def log(self) -> Path:
        """It appears once the worker holds `busy`."""
        return self.folder / "log"

    @property
    def status(self) -> Path:
        return self.folder / "status"
