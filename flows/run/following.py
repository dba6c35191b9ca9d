"""Ends a stage when the DVC that started it ends, and mends what that DVC left behind."""

import json
import os
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

import psutil

from flows.dvc.recovery import DVC_WRITERS, mend_dvc_files
from flows.mlflow.tracking import close_killed_runs
from flows.workspace import is_current, write_if_changed
from tasks.stage import LOCAL

FOLLOWED = LOCAL / "followed-dvc"
POLL_SECONDS = 0.05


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
    close_killed_runs()
