"""Gives a plain transformer's RMS norms PyTorch's fused kernel on CUDA.

The eight kernels of transformers' own, with their gradients, take a quarter of a training pass.
"""

from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import rms_norm

from coevo_core.models.attention import is_plain_transformer
from coevo_core.models.loading import LanguageModel


def fuse_norms(model: LanguageModel) -> None:
    if model.device.type == "cuda" and is_plain_transformer(model):
        for layer in model.modules():
            if hasattr(layer, "variance_epsilon"):
                vars(layer)["forward"] = partial(_forward, layer)


@torch.autocast("cuda", enabled=False)  # or it would copy its input to float32
def _forward(layer: Any, inputs: Tensor) -> Tensor:
    return rms_norm(
        inputs, inputs.shape[-1:], layer.weight.to(inputs.dtype), layer.variance_epsilon
    )
