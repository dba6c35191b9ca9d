"""Builds a model's layers with no weights, from its config alone."""

from typing import Any

import torch
from transformers import AutoConfig
from transformers.pytorch_utils import Conv1D

from coevo_core.errors import InputError, first_line
from coevo_core.models.sight import auto_class
from coevo_core.models.source import backbone_of


def skeleton(name: str, revision: str | None) -> Any:
    """For an adapter, it builds the base model."""
    name, revision = backbone_of(name, revision)
    try:
        config = AutoConfig.from_pretrained(name, revision=revision)
        with torch.device("meta"):
            return auto_class(config.model_type).from_config(config)
    except (OSError, ValueError) as error:
        cause = first_line(error)
        raise InputError(f"'{name}' does not load as a causal language model: {cause}") from None


def linear_layers(model: Any) -> dict[str, tuple[int, int]]:
    """Gives the inputs and outputs of each linear layer but the last, by its name."""
    return {
        name: (layer.nx, layer.nf)
        if isinstance(layer, Conv1D)
        else (layer.in_features, layer.out_features)
        for name, layer in model.named_modules()
        if isinstance(layer, torch.nn.Linear | Conv1D)
        and layer is not model.get_output_embeddings()
    }
