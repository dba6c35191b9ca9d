"""Chooses the kernels with which a model runs on CUDA."""

import warnings
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import rms_norm

from coevo_core.models.attention import is_plain_transformer, use_our_attention
from coevo_core.models.loading import LanguageModel


def choose_kernels(model: LanguageModel) -> None:
    if model.device.type != "cuda":
        return
    # Autograd's thread says so if its first kernel is a product, and then mends it by itself.
    warnings.filterwarnings("ignore", "Attempting to run cuBLAS, but there was no current CUDA")
    if is_plain_transformer(model):
        use_our_attention(model)
        for layer in model.modules():
            if hasattr(layer, "variance_epsilon"):
                vars(layer)["forward"] = partial(_fused_norm, layer)


def rms_normed(layer: Any, inputs: Tensor, weight: Tensor | None = None) -> Tensor:
    with torch.autocast("cuda", enabled=False):  # or it would copy its input to float32
        return rms_norm(inputs, inputs.shape[-1:], weight, layer.variance_epsilon)


def _fused_norm(layer: Any, inputs: Tensor) -> Tensor:
    """Replaces the eight kernels of an RMS norm, which would take a fifth of a training pass."""
    return rms_normed(layer, inputs, layer.weight.to(inputs.dtype))
