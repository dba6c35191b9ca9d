"""Attends under a mask. In bfloat16, a CPU's plain products are quicker than its fused kernel."""

from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention

MOST_SCORES = 1 << 24  # beyond this many, only the fused kernel is lean enough
MOST_KEYS_KEPT = 512


def masked_attention(
    queries: Tensor, keys: Tensor, values: Tensor, bias: Tensor, scale: float
) -> Tensor:
    """Takes tensors of (rows, heads, tokens, width), and adds `bias` to the scores."""
    is_small = queries.shape[:3].numel() * keys.size(2) <= MOST_SCORES
    if queries.is_cpu and queries.dtype == torch.bfloat16 and is_small:
        return _ByProducts.apply(queries * scale, keys.contiguous(), values.contiguous(), bias)
    return scaled_dot_product_attention(queries, keys, values, bias, scale=scale)


class _ByProducts(torch.autograd.Function):
    """Computes the weights of many keys again for the gradient, or they would outgrow all else."""

    @staticmethod
    def forward(
        context: Any, queries: Tensor, keys: Tensor, values: Tensor, bias: Tensor
    ) -> Tensor:
        weights = _weights(queries, keys, bias)
        kept = weights if keys.size(2) <= MOST_KEYS_KEPT else None
        context.save_for_backward(queries, keys, values, bias, kept)
        return weights @ values

    @staticmethod
    def backward(context: Any, slopes: Tensor) -> tuple[Tensor, Tensor, Tensor, None]:
        queries, keys, values, bias, kept = context.saved_tensors
        weights = _weights(queries, keys, bias) if kept is None else kept
        slopes = slopes.contiguous()
        of_scores = torch._softmax_backward_data(slopes @ values.mT, weights, -1, weights.dtype)
        return of_scores @ keys, of_scores.mT @ queries, weights.mT @ slopes, None


def _weights(queries: Tensor, keys: Tensor, bias: Tensor) -> Tensor:
    return (queries @ keys.mT).add_(bias).softmax(dim=-1)
