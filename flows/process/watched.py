"""Runs a module in a fresh process, and watches its time and memory from outside."""

import json
import os
import subprocess
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil

from coevo_core.children import python_child
from coevo_core.errors import RunError

OUTCOME = Path("outcome.json")
SERVICES = ("PREFECT_API_URL", "MLFLOW_TRACKING_URI")  # a trial leaves no trace in the user's
LOOK_SECONDS = 0.5
LINES_SHOWN = 8


def watched(module: str, arguments: Sequence[str], device: str) -> tuple[dict[str, Any], int]:
    """Returns what the module left in `OUTCOME`, or else its seconds, and its peak bytes."""
    environment = os.environ | dict.fromkeys(SERVICES, "")  # empty also overrides a profile
    log, peak, started = Path("trial.log"), 0, time.perf_counter()
    with (
        log.open("w") as output,
        python_child(module, arguments, stdout=output, env=environment) as child,
    ):
        while child.returncode is None:
            peak = max(peak, _on_gpu() if device == "cuda" else _resident(child.pid))
            with suppress(subprocess.TimeoutExpired):
                child.wait(LOOK_SECONDS)
        seconds = time.perf_counter() - started
    if child.returncode:
        ending = "\n".join(log.read_text(errors="replace").splitlines()[-LINES_SHOWN:])
        raise RunError(f"a trial ended with status {child.returncode}:\n{ending}")
    return json.loads(OUTCOME.read_text()) if OUTCOME.exists() else {"seconds": seconds}, peak


def _resident(root: int) -> int:
    """Adds up the memory of a process's descendants, with shared pages counted for each."""
    total = 0
    with suppress(psutil.Error):
        for process in psutil.Process(root).children(recursive=True):
            total += process.memory_info().rss
    return total


def _on_gpu() -> int:
    import torch

    free, total = torch.cuda.mem_get_info()
    return total - free
