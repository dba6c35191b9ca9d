"""Gives PEFT's LoRA layers a leaner forward pass.

PEFT copies each input to float32 and back, and passes over each output twice more.
"""

from functools import partial
from typing import Any

from peft.tuners.lora import Linear
from torch import Tensor, nn
from torch.nn.functional import linear


def with_lean_adapters(model: Any) -> Any:
    """Speeds up a model's LoRA layers, except those with DoRA, dropout or a bias of their own."""
    for layer in model.modules():
        if type(layer) is Linear:
            vars(layer).pop("forward", None)
            dropless = all(type(one) is nn.Identity for one in layer.lora_dropout.values())
            if dropless and not layer.lora_variant and not any(layer.lora_bias.values()):
                vars(layer)["forward"] = partial(_forward, layer)
    return model


def _forward(layer: Any, inputs: Tensor) -> Tensor:
    rows = inputs.flatten(0, -2)
    outputs = layer.base_layer(rows)
    for name in () if layer.disable_adapters else layer.active_adapters:
        if name in layer.lora_A:
            down, up = (
                part[name].weight.to(outputs.dtype) for part in (layer.lora_A, layer.lora_B)
            )
            outputs.addmm_(linear(rows, down), up.T, alpha=layer.scaling[name])
    return outputs.view(*inputs.shape[:-1], -1)
