"""Keeps a copy of linear layers' weights in the order in which oneDNN reads them on a CPU.

PyTorch reorders them anew for each product, which takes most of the time when rows are few.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn


def can_pack(dtype: torch.dtype) -> bool:
    return torch.backends.mkldnn.is_available() and (
        dtype == torch.float32 or torch.ops.mkldnn._is_mkldnn_bf16_supported()
    )


class Packed:
    """Computes the outputs of several layers for the same input, side by side."""

    def __init__(self, layers: Sequence[nn.Linear], dtype: torch.dtype) -> None:
        weight = torch.cat([layer.weight.detach() for layer in layers]).to(dtype)
        self._weight = torch.ops.mkldnn._reorder_linear_weight(weight, None)
        biases = [layer.bias.detach() for layer in layers if layer.bias is not None]
        self._bias = torch.cat(biases).to(dtype) if biases else None

    def __call__(self, inputs: Tensor) -> Tensor:
        return torch.ops.mkldnn._linear_pointwise(inputs, self._weight, self._bias, "none", [], "")
