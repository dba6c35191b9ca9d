"""Keeps a copy of linear layers' weights in the order in which oneDNN reads them on a CPU.

PyTorch reorders them anew for each product, which takes most of the time when rows are few.
"""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import linear

Product = Callable[[Tensor], Tensor]
ZERO = 128  # as an unsigned byte; for signed inputs, oneDNN may have only its reference kernel
TINY = 1e-20


def can_pack(dtype: torch.dtype) -> bool:
    return torch.backends.mkldnn.is_available() and (
        dtype == torch.float32 or torch.ops.mkldnn._is_mkldnn_bf16_supported()
    )


def can_pack_int8() -> bool:
    return can_pack(torch.float32) and bool(torch.cpu.get_capabilities().get("avx2"))


def packed(layers: Sequence[nn.Linear], dtype: torch.dtype) -> Product:
    """Returns a function that computes several layers' outputs for one input, side by side."""
    weight, bias = _joined(layers, dtype)
    weight = torch.ops.mkldnn._reorder_linear_weight(weight, None)
    return lambda inputs: torch.ops.mkldnn._linear_pointwise(inputs, weight, bias, "none", [], "")


def packed_in_int8(layers: Sequence[nn.Linear], dtype: torch.dtype) -> Product:
    """Also rounds the weights and the inputs to 8 bits, which is lossy.

    Each row has its own scale, so that a reply does not depend on its neighbours in the batch.
    """
    weight, bias = _joined(layers, torch.float32)
    has = torch.cpu.get_capabilities()
    # Without VNNI, pairs of products are summed in 16 bits, which whole bytes would overflow.
    scales = _largest(weight) / (127 if has.get("avx512_vnni") or has.get("avx_vnni") else 63)
    weight = torch.ops.onednn.qlinear_prepack((weight / scales).round().to(torch.int8), None)
    stored = weight, scales[:, 0], torch.zeros(len(scales), dtype=torch.long)

    def product(inputs: Tensor) -> Tensor:
        scale = _largest(rows := inputs.float()) / 127
        rounded = (rows / scale).add_(ZERO + 0.5).to(torch.uint8)
        outputs = torch.ops.onednn.qlinear_pointwise(
            rounded, 1.0, ZERO, *stored, None, 1.0, 0, dtype, "none", [], ""
        ).mul_(scale.to(dtype))
        return outputs if bias is None else outputs.add_(bias)

    return product


def side_by_side(layers: Sequence[nn.Linear], dtype: torch.dtype) -> Product:
    """Returns the same function for a GPU, and copies only weights of another precision."""
    parts = [[one.detach().to(dtype) for one in layer.parameters()] for layer in layers]
    if len(parts) == 1:
        return lambda inputs: linear(inputs, *parts[0])
    return lambda inputs: torch.cat([linear(inputs, *own) for own in parts], dim=1)


def _joined(layers: Sequence[nn.Linear], dtype: torch.dtype) -> tuple[Tensor, Tensor | None]:
    weight = torch.cat([layer.weight.detach() for layer in layers]).to(dtype)
    biases = [layer.bias.detach() for layer in layers if layer.bias is not None]
    return weight, torch.cat(biases).to(dtype) if biases else None


def _largest(rows: Tensor) -> Tensor:
    return rows.abs().amax(dim=1, keepdim=True).clamp_(min=TINY)
