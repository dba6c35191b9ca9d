"""Mends what a kill at the worst moment leaves behind."""

from contextlib import suppress
from pathlib import Path

from ruamel.yaml.error import YAMLError

from coevo_core.progress import log
from flows.dvc.lock import load_yaml
from flows.workspace import DVC_LOCK, write_if_changed
from tasks.files import ROUNDS
from tasks.stage import LOCAL

BACKUP = LOCAL / "dvc.lock"
DVC_WRITERS = Path(".dvc/tmp/rwlock")


def back_up_lock() -> None:
    """Copies dvc.lock, because DVC rewrites it in place."""
    if DVC_LOCK.exists():
        write_if_changed(BACKUP, DVC_LOCK.read_text())


def remove_strays() -> None:
    """Removes the temporary files that a killed DVC leaves beside the outputs."""
    for stray in ROUNDS.rglob(".*.tmp"):
        stray.unlink(missing_ok=True)


def mend_dvc_files() -> None:
    """Mends what a kill or a full disk cut short. A merge conflict is for the user to settle."""
    with suppress(OSError):
        if not DVC_WRITERS.read_bytes():
            DVC_WRITERS.unlink()
    if not BACKUP.exists() and DVC_LOCK.exists() and not DVC_LOCK.stat().st_size:
        DVC_LOCK.unlink()  # its very first entry was being written
    if not (BACKUP.exists() and DVC_LOCK.exists()):
        return
    text = DVC_LOCK.read_text(errors="replace")
    if "<<<<<<<" not in text and not is_whole(text):
        log.warning(f"{DVC_LOCK} was cut short, so the copy from before the last stage replaces it")
        write_if_changed(DVC_LOCK, BACKUP.read_text())


def is_whole(text: str) -> bool:
    try:
        stages = load_yaml(text.encode())["stages"].values()
        return text.endswith("\n") and all("size" in stage["outs"][-1] for stage in stages)
    except (YAMLError, LookupError, TypeError, AttributeError):
        return False
