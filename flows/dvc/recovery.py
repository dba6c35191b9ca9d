"""What a kill at the worst moment would otherwise leave behind."""

import json
import os
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

import psutil
from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from coevo_core.progress import log
from flows.workspace import DVC_LOCK, is_current, write_if_changed
from tasks.files import ROUNDS
from tasks.stage import LOCAL

BACKUP = LOCAL / "dvc.lock"
DVC_WRITERS = Path(".dvc/tmp/rwlock")
FOLLOWED = LOCAL / "followed-dvc"
POLL_SECONDS = 0.05


def back_up_lock() -> None:
    """DVC rewrites its lock file in place."""
    if DVC_LOCK.exists():
        write_if_changed(BACKUP, DVC_LOCK.read_text())


def remove_strays() -> None:
    """DVC's temporary files, which a kill leaves beside the outputs that it was storing."""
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
        stages = YAML(typ="safe").load(text)["stages"].values()
        return text.endswith("\n") and all("size" in stage["outs"][-1] for stage in stages)
    except (YAMLError, LookupError, TypeError, AttributeError):
        return False


def follow_dvc(output: Path) -> psutil.Process | None:
    """Returns this stage's DVC, ends the stage with it, and leaves a process to mend its files.

    DVC would leave the stage running, and cannot start again on a file that it had half written.
    """
    if "DVC_STAGE" not in os.environ:
        return None
    with suppress(OSError, ValueError, KeyError, psutil.NoSuchProcess):
        writer = json.loads(DVC_WRITERS.read_text())["write"][str(output.absolute())]
        dvc = psutil.Process(writer["pid"])
        threading.Thread(target=_end_with, args=[dvc], daemon=True).start()
        if not is_current(FOLLOWED, identity := f"{dvc.pid} {dvc.create_time()}"):
            write_if_changed(FOLLOWED, identity)
            # As no child of ours and in a session of its own, it outlives a kill of the whole job.
            subprocess.run(
                ["sh", "-c", '"$@" &', "sh", sys.executable, "-P", "-m", __name__, str(dvc.pid)],
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                start_new_session=True,
            )
        return dvc
    return None


def _end_with(dvc: psutil.Process) -> None:
    _await_end(dvc.pid)
    for process in (*psutil.Process().children(recursive=True), psutil.Process()):
        with suppress(psutil.NoSuchProcess):
            process.kill()


def _await_end(pid: int) -> None:
    with suppress(psutil.NoSuchProcess):
        process = psutil.Process(pid)
        while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
            time.sleep(POLL_SECONDS)


def _mend_after(pid: int) -> None:
    from dvc.lock import make_lock

    _await_end(pid)
    with make_lock(str(DVC_WRITERS.with_name("lock"))):  # another DVC may have started by now
        # DVC would wait for ever on an id that a zombie or a new process has.
        if DVC_WRITERS.exists() and f'"pid": {pid},' in DVC_WRITERS.read_text():
            DVC_WRITERS.unlink()
        mend_dvc_files()


if __name__ == "__main__":
    _mend_after(int(sys.argv[1]))
    from flows.mlflow.tracking import close_killed_runs

    close_killed_runs()
