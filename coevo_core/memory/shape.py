"""Reads the sizes of a model that decide its memory, from its config alone."""

from contextlib import suppress
from dataclasses import dataclass
from math import prod

import torch
from transformers import AutoConfig, AutoModel

from coevo_core.config.schema import Tuning
from coevo_core.models.attention import is_plain_transformer
from coevo_core.models.skeleton import linear_layers, skeleton
from coevo_core.models.source import per_model


@dataclass(frozen=True)
class Shape:
    """Holds a model's sizes, each a count of numbers and not of bytes."""

    parameters: int
    linear_parameters: int  # those that quantization shrinks
    adapter_per_rank: int
    layers: int
    width: int
    vocabulary: int
    cache_per_token: int  # the keys and values of all layers
    is_plain: bool  # so that the sampler's own cache serves it

    def trained(self, tuning: Tuning) -> int:
        """Counts the parameters that train."""
        return self.parameters if tuning.method == "full" else self.adapter_per_rank * tuning.rank

    @property
    def activations_per_layer(self) -> int:
        """Counts the inputs and outputs of one layer's matrices, for one token."""
        return self.adapter_per_rank // self.layers


@per_model
def shape_of(name: str, revision: str | None = None) -> Shape:
    model = skeleton(name, revision)
    vocabulary, width = model.get_input_embeddings().weight.shape
    text, weights = model.config.get_text_config(), model.get_decoder().named_parameters()
    matrices = [one for key, one in weights if one.dim() == 2 and vocabulary not in one.shape]
    layers, heads = getattr(text, "num_hidden_layers", 1), getattr(text, "num_attention_heads", 1)
    key_heads = getattr(text, "num_key_value_heads", None) or heads
    head_width = getattr(text, "head_dim", None) or width // heads
    return Shape(
        parameters=model.num_parameters(),
        linear_parameters=sum(map(prod, linear_layers(model).values())),
        adapter_per_rank=sum(sum(matrix.shape) for matrix in matrices),
        layers=layers,
        width=width,
        vocabulary=vocabulary,
        cache_per_token=2 * layers * key_heads * head_width,
        is_plain=is_plain_transformer(model),
    )


@per_model
def encoder_bytes(name: str) -> int:
    """Returns an encoder's size, or 0 if it is no transformer, such as a table of vectors."""
    with suppress(ValueError), torch.device("meta"):
        return AutoModel.from_config(AutoConfig.from_pretrained(name)).get_memory_footprint()
    return 0
