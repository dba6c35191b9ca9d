"""Runs a trial in a fresh process and folder, and watches its memory from outside."""

import json
import os
import subprocess
import time
from collections.abc import Sequence
from contextlib import chdir, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import psutil

from coevo_core.config import params_file
from coevo_core.errors import RunError
from flows import scaffold
from flows.bench.workloads import Outcome, Trial
from flows.children import python_child
from flows.pipeline import Pipeline
from flows.workspace import Params

OUTCOME = Path("outcome.json")
SERVICES = ("PREFECT_API_URL", "MLFLOW_TRACKING_URI")  # a benchmark leaves no trace in the user's
LOOK_SECONDS = 0.5
LINES_SHOWN = 8


class Measured(NamedTuple):
    outcome: Outcome
    peak_bytes: int


def run(trial: Trial) -> Measured:
    with TemporaryDirectory() as folder, chdir(folder):
        if (trial.side, trial.kind) != ("ours", "round"):
            return watched("flows.bench", [trial.to_json()], trial.device)
        scaffold.start_git_and_dvc()
        Pipeline(Params.from_text(params_file.render(trial.recipe.settings))).save()
        return watched("flows", ["run"], trial.device)


def watched(module: str, arguments: Sequence[str], device: str = "cpu") -> Measured:
    """A process that leaves no outcome is timed from its start to its end."""
    environment = {name: value for name, value in os.environ.items() if name not in SERVICES}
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
    timed = json.loads(OUTCOME.read_text()) if OUTCOME.exists() else {"seconds": seconds}
    return Measured(Outcome(**timed), peak)


def _resident(root: int) -> int:
    """Of all its descendants. Pages that forks share count more than once, so it errs high."""
    total = 0
    with suppress(psutil.Error):
        for process in psutil.Process(root).children(recursive=True):
            total += process.memory_info().rss
    return total


def _on_gpu() -> int:
    import torch

    free, total = torch.cuda.mem_get_info()
    return total - free
