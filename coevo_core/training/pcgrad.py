"""Sums the gradients of roles that share weights, without the parts in which they conflict.

This is PCGrad (Yu et al., arXiv 2001.06782).
"""

from collections.abc import Mapping, Sequence
from itertools import permutations

import torch
from torch import Tensor
from torch.distributed.tensor import DTensor

from coevo_core.models.loading import LanguageModel

Gradient = Mapping[Tensor, Tensor]  # by the weights that it is of


def taken_from(model: LanguageModel) -> Gradient:
    """Returns the model's gradient, and leaves it with none."""
    gradient = {weights: weights.grad for weights in model.parameters() if weights.grad is not None}
    model.zero_grad()
    return gradient


def set_sum(gradients: Sequence[Gradient]) -> None:
    """Where two have a negative dot product, each loses its projection on the other."""
    scales = [1.0] * len(gradients)
    for (_, one), (place, other) in permutations(enumerate(gradients), 2):
        if (product := _dot(one, other)) < 0:
            scales[place] -= product / _dot(other, other)
    for scale, gradient in zip(scales, gradients, strict=True):
        for weights, slope in gradient.items():
            weights.grad = slope * scale if weights.grad is None else weights.grad + slope * scale


def _dot(one: Gradient, other: Gradient) -> float:
    total = torch.stack([(one[key] * other[key]).sum() for key in one if key in other]).sum()
    return float(total.full_tensor() if isinstance(total, DTensor) else total)
