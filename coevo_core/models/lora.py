"""Gives PEFT's LoRA layers a leaner forward pass.

PEFT copies each input to float32 and back, and passes over each output twice more.
"""

from functools import partial
from typing import Any

from peft.tuners.lora import Linear
from torch import Tensor, nn
from torch.nn.functional import linear


def with_lean_adapters(model: Any) -> Any:
    for layer in model.modules():
        if type(layer) is Linear:
            vars(layer).pop("forward", None)
            if is_lean(layer):
                vars(layer)["forward"] = partial(_forward, layer)
    return model


def is_lean(layer: Any) -> bool:
    """Says whether it is a LoRA layer with no DoRA, no dropout and no bias of its own."""
    return (
        type(layer) is Linear
        and all(type(one) is nn.Identity for one in layer.lora_dropout.values())
        and not layer.lora_variant
        and not any(layer.lora_bias.values())
    )


def active_adapters(layer: Any) -> list[tuple[Tensor, Tensor, float]]:
    """Returns the two matrices and the scale of each adapter that the layer now applies."""
    return [
        (layer.lora_A[name].weight, layer.lora_B[name].weight, layer.scaling[name])
        for name in (() if layer.disable_adapters else layer.active_adapters)
        if name in layer.lora_A
    ]


def _forward(layer: Any, inputs: Tensor) -> Tensor:
    rows = inputs.flatten(0, -2)
    outputs = layer.base_layer(rows)
    for down, up, scale in active_adapters(layer):
        outputs.addmm_(linear(rows, down.to(outputs.dtype)), up.to(outputs.dtype).T, alpha=scale)
    return outputs.view(*inputs.shape[:-1], -1)
