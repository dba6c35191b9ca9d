"""Chooses the device and the precision that suit this machine."""

import os

import torch

from coevo_core.errors import InputError


def choose_device(wanted: str) -> str:
    present = {"cuda": torch.cuda.is_available(), "mps": torch.mps.is_available(), "cpu": True}
    if wanted == "auto":
        return next(device for device, found in present.items() if found)
    if not present[wanted]:
        raise InputError(f"compute.device is {wanted}, but PyTorch finds no such device here")
    return wanted


def visible_gpus() -> list[str]:
    """As CUDA_VISIBLE_DEVICES names them."""
    count, named = torch.cuda.device_count(), os.environ.get("CUDA_VISIBLE_DEVICES")
    return named.split(",")[:count] if named else [str(number) for number in range(count)]


def choose_precision(wanted: str, device: str) -> str:
    """bfloat16 only where the hardware has it: emulated, it is slower than float32."""
    if wanted != "auto":
        return wanted
    if device == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        features = torch.cpu.get_capabilities()
        native = device == "cpu" and any(map(features.get, ("avx512_bf16", "amx_bf16")))
    return "bfloat16" if native else "float32"
