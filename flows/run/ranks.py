"""Starts the processes that share a training stage, and ends them all if one fails."""

import os
import sys
import time
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from coevo_core.children import python_child
from coevo_core.config.schema import Compute
from coevo_core.errors import InputError
from coevo_core.models.hardware import choose_device, visible_gpus
from coevo_core.progress import log
from coevo_core.training import team
from flows.pipeline import Node
from flows.process.tail import Tail
from flows.workspace import environment_under_lock

POLL_SECONDS = 0.1


def devices(compute: Compute) -> list[dict[str, str]]:
    """Lists, for each process, the variables that give it a GPU or a share of the cores."""
    device, count = choose_device(compute.device), compute.processes
    if device == "cpu":
        threads = os.environ.get("OMP_NUM_THREADS") or max((os.cpu_count() or 1) // count, 1)
        return [{"OMP_NUM_THREADS": str(threads)}] * count
    if len(gpus := visible_gpus()) < count:
        raise InputError(
            f"compute.processes is {count}, and this stage sees {len(gpus)} CUDA GPUs; lower it, "
            "or raise the worker's --gpus-per-slot"
        )
    return [{"CUDA_VISIBLE_DEVICES": gpu} for gpu in gpus[:count]]


def run_as_ranks(node: Node, compute: Compute) -> int:
    """Runs the ranks, and again with smaller passes each time that one runs out of memory."""
    smaller: dict[str, str] = {}
    while True:
        with TemporaryDirectory() as folder:
            status = _run_once(node, compute, Path(folder), smaller)
            size = team.restart_request(Path(folder))
        if size is None:
            return status
        log.warning(team.smaller_passes(size))
        smaller = {team.TRAIN_BATCH: str(size)}


def _run_once(node: Node, compute: Compute, folder: Path, variables: dict[str, str]) -> int:
    """Shows the first rank's output, and the error of whichever fails first."""
    show = partial(print, file=sys.stderr, flush=True)
    with ExitStack() as stack:
        ranks = []
        for rank, device in enumerate(devices(compute)):
            environment = environment_under_lock() | device | variables
            environment |= team.member_environment(rank, compute.processes, folder)
            output = stack.enter_context((path := folder / f"{rank}.log").open("w"))
            child = python_child("flows", node.arguments, stdout=output, env=environment)
            ranks.append((stack.enter_context(child), Tail(path, show)))
        first = ranks[0][1]
        while True:
            statuses = [process.poll() for process, _ in ranks]
            first.pass_on()
            if team.restart_request(folder) is not None:
                return 1
            failed = [
                (status, tail) for status, (_, tail) in zip(statuses, ranks, strict=True) if status
            ]
            if failed or None not in statuses:
                status, tail = failed[0] if failed else (0, first)
                tail.pass_on(ended=True)
                return status
            time.sleep(POLL_SECONDS)
