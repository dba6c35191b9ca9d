"""Chooses the device and the precision that suit this machine."""

import ctypes
import os
import platform
import time
from contextlib import suppress
from pathlib import Path

import psutil
import torch

from coevo_core.errors import InputError

CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")
DRIVERS = {"12": 525, "13": 580}  # the oldest NVIDIA driver for each major version of CUDA


def choose_device(wanted: str) -> str:
    present = {"cuda": torch.cuda.is_available(), "mps": torch.mps.is_available(), "cpu": True}
    if wanted == "auto":
        return next(device for device, found in present.items() if found)
    if not present[wanted]:
        hint = f". {_what_cuda_needs()}" if wanted == "cuda" else ""
        raise InputError(f"compute.device is {wanted}, but PyTorch finds no such device here{hint}")
    return wanted


def _what_cuda_needs() -> str:
    if not (version := torch.version.cuda):
        return "This PyTorch was built without CUDA."
    driver = DRIVERS.get(version.partition(".")[0])
    needs = f"driver {driver} or later" if driver else "a driver for that version"
    return f"It was built for CUDA {version}, which needs an NVIDIA GPU and {needs}."


def memory_of(device: str) -> int:
    """Returns the whole, not what is free now, so that a resumed stage chooses the same sizes."""
    if device == "cuda":
        return torch.cuda.get_device_properties(0).total_memory
    total = psutil.virtual_memory().total
    with suppress(OSError, ValueError):  # there is no container, or it has no limit
        return min(total, int(CONTAINER_LIMIT.read_text()))
    return total


def release_idle_memory() -> None:
    """Returns the heap's gaps once the process holds half of the memory.

    A stage keeps what it frees, and passes of ever new sizes leave gaps that none of them fits.
    Returning them sooner would slow an ordinary update, which has to fault them in again.
    """
    if (
        platform.libc_ver()[0] == "glibc"
        and psutil.Process().memory_info().rss > memory_of("cpu") / 2
    ):
        ctypes.CDLL(None).malloc_trim(0)


def visible_gpus() -> list[str]:
    """Lists the GPUs as CUDA_VISIBLE_DEVICES names them."""
    count, named = torch.cuda.device_count(), os.environ.get("CUDA_VISIBLE_DEVICES")
    return named.split(",")[:count] if named else [str(number) for number in range(count)]


def choose_precision(wanted: str, device: str) -> str:
    """Chooses bfloat16 only where the hardware has it, since emulation is slower than float32."""
    if wanted != "auto":
        return wanted
    if device == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        features = torch.cpu.get_capabilities()
        native = device == "cpu" and any(map(features.get, ("avx512_bf16", "amx_bf16")))
    return "bfloat16" if native else "float32"


def peak_flops(device: str, precision: str) -> float:
    """Times products of large square matrices, and gives the speed of the best."""
    size = 2048 if device == "cpu" else 8192
    matrix = torch.randn(size, size, device=device).to(getattr(torch, precision))

    def timed() -> float:
        started = clock()
        matrix.mm(matrix)
        return clock() - started

    return 2 * size**3 / min(timed() for _ in range(8))


def clock() -> float:
    if torch.accelerator.is_available():
        torch.accelerator.synchronize()
    return time.perf_counter()
