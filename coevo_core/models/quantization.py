"""Holds a base model's linear layers in 4 or 8 bits, through bitsandbytes.

Only the weights are rounded, and each layer computes in the same way whether it samples or trains.
"""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from importlib.util import find_spec
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import linear
from transformers import BitsAndBytesConfig


@contextmanager
def _without_hub_kernels() -> Iterator[None]:
    """On import, bitsandbytes asks the hub for a kernel that we never use, or warns of its lack."""
    logger, kernels = logging.getLogger("bitsandbytes.backends.cpu.ops"), sys.modules.get("kernels")
    logger.disabled, sys.modules["kernels"] = True, None  # type: ignore[assignment]
    try:
        yield
    finally:
        logger.disabled = False
        del sys.modules["kernels"]
        sys.modules.update({"kernels": kernels} if kernels else {})


if find_spec("bitsandbytes"):  # PEFT and TRL would import it anyway, in every run
    with _without_hub_kernels():
        import bitsandbytes


def quantization_config(quantization: str, dtype: str) -> BitsAndBytesConfig:
    """Four bits are QLoRA's NF4, with its double quantization."""
    if quantization == "8bit":
        return BitsAndBytesConfig(load_in_8bit=True)
    return BitsAndBytesConfig(
        load_in_4bit=True,
        bnb_4bit_quant_type="nf4",
        bnb_4bit_use_double_quant=True,
        bnb_4bit_compute_dtype=dtype,
    )


def with_one_arithmetic(model: nn.Module) -> nn.Module:
    """Takes out the ways in which bitsandbytes computes only outside training.

    A CPU with bfloat16 would repack 4-bit weights for a kernel that has no gradient. An 8-bit layer
    would round its inputs too, so that a reply would depend on its neighbours in the batch.
    """
    for layer in model.modules():
        if isinstance(layer, bitsandbytes.nn.Linear4bit):
            layer.support_avx512bf16_for_cpu = False
        elif isinstance(layer, bitsandbytes.nn.Linear8bitLt):
            vars(layer)["forward"] = partial(_forward_in_8_bits, layer)
    return model


def _forward_in_8_bits(layer: Any, inputs: Tensor) -> Tensor:
    outputs = _Int8Product.apply(inputs, layer.weight)
    return outputs if layer.bias is None else outputs + layer.bias.to(outputs.dtype)


class _Int8Product(torch.autograd.Function):
    """Widens the weights anew in each pass. The library's own would also keep every input."""

    @staticmethod
    def forward(context: Any, inputs: Tensor, weight: Any) -> Tensor:
        context.weight = weight
        return linear(inputs, _widened(weight, inputs.dtype))

    @staticmethod
    def backward(context: Any, slopes: Tensor) -> tuple[Tensor, None]:
        return slopes @ _widened(context.weight, slopes.dtype), None


def _widened(weight: Any, dtype: torch.dtype) -> Tensor:
    return weight.data.to(dtype).mul_(weight.SCB[:, None] / 127)
