"""A machine's slots in a pool. Each is a Prefect worker that sees only its own GPUs."""

import os
import socket
import time
from contextlib import ExitStack
from typing import NoReturn

from coevo_core.children import python_child
from coevo_core.errors import InputError, RunError
from coevo_core.models.hardware import visible_gpus
from coevo_core.progress import log

DEFAULTS = {"PREFECT_WORKER_QUERY_SECONDS": "2", "PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL": "INFO"}


def slots(gpus: list[str], each: int) -> list[str]:
    """The CUDA_VISIBLE_DEVICES of each. A machine with no GPU is one slot."""
    if len(gpus) % each or (not gpus and each > 1):
        raise InputError(f"--gpus-per-slot {each} does not divide this machine's {len(gpus)} GPUs")
    return [",".join(gpus[start : start + each]) for start in range(0, len(gpus), each)] or [""]


def work(pool: str, gpus_per_slot: int) -> NoReturn:
    devices = slots(visible_gpus(), gpus_per_slot)
    if devices == [""]:
        log.warning("this machine has no GPU, so its one slot works on the CPU")
    with ExitStack() as stack:
        workers = []
        for number, gpus in enumerate(devices):
            name = f"{socket.gethostname()}-{os.getpid()}-{number}"
            arguments = ["worker", "start", f"--pool={pool}", f"--name={name}", "--limit=1"]
            arguments += ["--type=process", "--install-policy=never"]
            environment = {**os.environ, **DEFAULTS, "CUDA_VISIBLE_DEVICES": gpus}
            # A Prefect worker that is asked to stop goes on taking work.
            slot = python_child("prefect", arguments, grace=0, env=environment)
            workers.append(stack.enter_context(slot))
        while all(worker.poll() is None for worker in workers):
            time.sleep(1)
    raise RunError("a slot's Prefect worker stopped; its output is above")
