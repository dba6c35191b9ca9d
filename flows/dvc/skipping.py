"""DVC cannot skip a stage, so after an early stop each one leaves a note in place of its files."""

import hashlib
from collections.abc import Iterable
from pathlib import Path

from flows.dvc.cache import Cache
from flows.dvc.lock import Entry, Lock

NOTE = b"The run stopped early, so the stage that makes this file was skipped.\n"
NOTE_MD5 = hashlib.md5(NOTE, usedforsecurity=False).hexdigest()


def leave_notes(outs: Iterable[Path]) -> None:
    for path in outs:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(NOTE)


def is_skipped(entry: Entry) -> bool:
    return NOTE_MD5 in entry.outs.values()


def forget_skips(lock: Lock) -> None:
    """Removes the notes, from DVC's cache too, so that each skipped stage is asked again."""
    cache = Cache()
    notes = [path for entry in lock.values() if is_skipped(entry) for path in entry.outs]
    for path in notes:
        if cache.matches(path, NOTE_MD5):
            path.unlink()
    cache.path(NOTE_MD5).unlink(missing_ok=True)
