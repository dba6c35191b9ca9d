"""Turns a machine's limits, which each library reports in its own way, into one clear error."""

import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager

from coevo_core.errors import RunError

OUT_OF_MEMORY = re.compile(r"out of memory|allocate memory|MemoryError", re.IGNORECASE)
DISK_FULL = re.compile(r"No space left|Disk quota|unexpected pos \d+|file write failed")
LEAST_MEGABYTES = 100
KEPT = "The same command goes on from the last checkpoint."


def require_room() -> None:
    """Refuses a full disk, on which Prefect, DVC and MLflow fail without saying why."""
    if (free := shutil.disk_usage(".").free // 10**6) < LEAST_MEGABYTES:
        raise RunError(
            f"the disk is full: {free} MB are free, and starting takes {LEAST_MEGABYTES} MB"
        )


def less_memory(trains: bool) -> str:
    sampling = "compute.sample_batch or, with vLLM, compute.vllm_memory"
    training = "compute.train_batch, set compute.gradient_checkpointing, or lower "
    return f"Lower {training * trains}{sampling}."


@contextmanager
def explaining_limits(trains: bool) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if OUT_OF_MEMORY.search(cause := f"{type(error).__name__}: {error}"):
            raise RunError(f"memory ran out. {less_memory(trains)} {KEPT}") from None
        if DISK_FULL.search(cause):
            raise RunError(
                f"the disk is full; `coevo doctor` says what is needed. {KEPT}"
            ) from None
        raise
