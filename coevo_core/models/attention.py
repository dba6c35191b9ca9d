"""Runs a transformers model with an attention function of ours. Both fast paths build on it."""

from collections.abc import Callable
from typing import Any

from torch import Tensor
from transformers import AttentionInterface, AttentionMaskInterface

from coevo_core.models.flash import has_flash
from coevo_core.models.loading import LanguageModel

PLAIN_TRANSFORMERS = {"llama", "qwen2", "qwen3"}
OURS = "coevo"

# From a layer's number, its queries, keys and values, and the scale, to the mixed values.
# Each tensor is (tokens, heads, width).
Attend = Callable[[int, Tensor, Tensor, Tensor, float], Tensor]


def is_plain_transformer(model: LanguageModel) -> bool:
    """Says whether every layer is full softmax attention, which the fast paths need."""
    config = model.config.get_text_config()
    return (
        config.model_type in PLAIN_TRANSFORMERS
        and config._attn_implementation in ("sdpa", OURS)
        and not getattr(config, "sliding_window", None)
        # These two change their frequencies with the longest position in the batch.
        and config.rope_parameters["rope_type"] not in ("dynamic", "longrope")
    )


def use_our_attention(model: LanguageModel) -> None:
    """This stays set, because gradient checkpointing runs the layers again later."""
    model.config.get_text_config()._attn_implementation = OURS


def head_width(model: LanguageModel) -> int:
    return model.get_decoder().layers[0].self_attn.head_dim


def hidden_states(
    model: LanguageModel, tokens: Tensor, positions: Tensor, attend: Attend
) -> Tensor:
    """Returns the output layer's input at each token. Only `attend` says which sees which."""
    use_our_attention(model)
    return model.get_decoder()(
        input_ids=tokens[None],
        position_ids=positions[None],
        attention_mask=tokens.new_empty(0, 0, 0, 0),  # given four axes, it builds no mask
        use_cache=False,
        attend=attend,
    ).last_hidden_state[0]


def _attention(
    module: Any,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None,
    attend: Attend | None = None,
    **options: Any,
) -> tuple[Tensor, None]:
    if attend is None:
        is_flash = has_flash(value.device, value.dtype, value.size(3))
        if mask is None and value.is_cuda and not is_flash:
            # Given shared keys, PyTorch's other kernels would keep a score for each pair of tokens.
            group = module.num_key_value_groups
            key, value = (part.repeat_interleave(group, dim=1) for part in (key, value))
        return AttentionInterface()["sdpa"](module, query, key, value, mask, **options)
    query, key, value = (part[0].transpose(0, 1).to(value.dtype) for part in (query, key, value))
    return attend(module.layer_idx, query, key, value, options["scaling"])[None], None


AttentionInterface.register(OURS, _attention)
AttentionMaskInterface.register(OURS, AttentionMaskInterface()["sdpa"])
