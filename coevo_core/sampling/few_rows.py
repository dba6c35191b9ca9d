"""Speeds up linear layers for the end of a batch, when few replies are still being written."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from torch import Tensor, nn

FEW_ROWS = 64


@contextmanager
def quick_on_few_rows(model: nn.Module) -> Iterator[None]:
    """On a few float32 rows, a CPU multiplies twice as fast with the weights on the left."""
    layers = [
        layer
        for layer in model.modules()
        if type(layer) is nn.Linear and layer.weight.is_cpu and layer.bias is None
    ]
    for layer in layers:
        vars(layer)["forward"] = partial(_linear, layer)
    try:
        yield
    finally:
        for layer in layers:
            del layer.forward


def _linear(layer: Any, inputs: Tensor) -> Tensor:
    rows = inputs.flatten(0, -2)
    if len(rows) > FEW_ROWS:
        return nn.Linear.forward(layer, inputs)
    return (layer.weight @ rows.T).T.contiguous().view(*inputs.shape[:-1], -1)
