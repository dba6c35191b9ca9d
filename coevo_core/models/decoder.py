"""Runs a plain transformer forwards for the sampler, which brings its own attention."""

from collections.abc import Sequence
from typing import Any

import torch
from peft.tuners.lora import Linear as LoraLinear
from torch import Tensor, nn
from torch.nn.functional import linear

from coevo_core.models.attention import Attend, hidden_states
from coevo_core.models.kernels import rms_normed
from coevo_core.models.loading import LanguageModel
from coevo_core.models.lora import active_adapters, is_lean
from coevo_core.models.packing import Product, packed, packed_in_int8, side_by_side


class Decoder:
    """Calls the model's own modules, so it serves any device and any kind of linear layer."""

    def __init__(self, model: LanguageModel, dtype: torch.dtype) -> None:
        self.model, self.dtype = model, dtype

    def hidden(self, tokens: Tensor, positions: Tensor, attend: Attend) -> Tensor:
        return hidden_states(self.model, tokens, positions, attend)

    def logits(self, hidden: Tensor) -> Tensor:
        return self.model.get_output_embeddings()(hidden)


class PackedDecoder(Decoder):
    """Treats the layers that share an input as one, with its weights packed if they are on a CPU.

    It takes up the adapters that are active when it is made.
    """

    def __init__(self, model: LanguageModel, dtype: torch.dtype, bare: Sequence[Product]) -> None:
        super().__init__(model, dtype)
        pairs = zip(bare, linear_groups(model), strict=True)
        *self._projections, self._head = (_adapted(own, group, dtype) for own, group in pairs)
        self._head_gains = [_head_gains(layer.self_attn) for layer in model.get_decoder().layers]

    def hidden(self, tokens: Tensor, positions: Tensor, attend: Attend) -> Tensor:
        body, projections = self.model.get_decoder(), iter(self._projections)
        hidden = body.embed_tokens(tokens)
        cos, sin = (part[0, :, None] for part in body.rotary_emb(hidden, positions[None]))
        width, heads = cos.size(-1), body.config.num_attention_heads
        sin = torch.cat([-sin[..., : width // 2], sin[..., width // 2 :]], dim=-1)
        turned = heads + body.config.num_key_value_heads  # the queries and the keys
        for number, layer in enumerate(body.layers):
            attention = layer.self_attn
            parts = next(projections)(self._norm(layer.input_layernorm, hidden))
            parts = parts.unflatten(1, (-1, width))
            both, value = parts[:, :turned], parts[:, turned:]
            if (gains := self._head_gains[number]) is not None:
                both = self._norm(attention.q_norm, both, gains)
            both = (both * cos).addcmul_(both.roll(width // 2, dims=-1), sin).to(self.dtype)
            mixed = attend(number, both[:, :heads], both[:, heads:], value, attention.scaling)
            hidden += next(projections)(mixed.flatten(1))
            normed = self._norm(layer.post_attention_layernorm, hidden)
            gate, up = next(projections)(normed).chunk(2, dim=1)
            hidden += next(projections)(layer.mlp.act_fn(gate).mul_(up))
        return self._norm(body.norm, hidden)

    def logits(self, hidden: Tensor) -> Tensor:
        return self._head(hidden)

    def _norm(self, norm: Any, inputs: Tensor, gains: Tensor | None = None) -> Tensor:
        return (rms_normed(norm, inputs) * (norm.weight if gains is None else gains)).to(self.dtype)


def linear_groups(model: LanguageModel) -> list[Sequence[Any]]:
    """Lists the linear layers in the order of their use. Those of a group share an input."""
    groups: list[Sequence[Any]] = []
    for layer in model.get_decoder().layers:
        attention, mlp = layer.self_attn, layer.mlp
        groups += [(attention.q_proj, attention.k_proj, attention.v_proj), (attention.o_proj,)]
        groups += [(mlp.gate_proj, mlp.up_proj), (mlp.down_proj,)]
    return [*groups, (model.get_output_embeddings(),)]


def is_packable(model: LanguageModel) -> bool:
    return all(type(layer) is nn.Linear for group in _bare_groups(model) for layer in group)


def pack(model: LanguageModel, dtype: torch.dtype, in_int8: bool) -> list[Product]:
    """Packs the weights beneath any adapters."""
    on_cpu = packed_in_int8 if in_int8 else packed
    product = on_cpu if model.device.type == "cpu" else side_by_side
    return [product(group, dtype) for group in _bare_groups(model)]


def _bare_groups(model: LanguageModel) -> list[list[Any]]:
    return [
        [layer.base_layer if is_lean(layer) else layer for layer in group]
        for group in linear_groups(model)
    ]


def _head_gains(attention: Any) -> Tensor | None:
    """Stacks the weights that norm each query head and each key head, if the model has any."""
    if not hasattr(attention, "q_norm"):
        return None
    queries = attention.q_norm.weight.expand(attention.config.num_attention_heads, -1)
    keys = attention.k_norm.weight.expand(attention.config.num_key_value_heads, -1)
    return torch.cat([queries, keys])


def _adapted(bare: Product, group: Sequence[Any], dtype: torch.dtype) -> Product:
    """Adapters stay apart from the weights, because in bfloat16 merging would round them away."""
    downs, ups = [], []
    for layer in group:
        own = active_adapters(layer) if type(layer) is LoraLinear else []
        downs += [down for down, _, _ in own]
        none = torch.zeros(layer.out_features, 0, device=layer.weight.device)
        ups.append(torch.cat([none, *(up * scale for _, up, scale in own)], dim=1))
    if not downs:
        return bare
    down, up = torch.cat(downs).to(dtype), torch.block_diag(*ups).to(dtype).T
    return lambda inputs: bare(inputs).addmm_(linear(inputs, down), up)
