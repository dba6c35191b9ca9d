"""Calls PyTorch's FlashAttention on sequences that lie end to end, with no padding and no mask."""

from collections.abc import Sequence
from itertools import accumulate

import torch
from torch import Tensor

WIDEST_HEAD = 256
MOST_SEQUENCES = 65_535  # in one call, as they are an axis of CUDA's grid


def has_flash(device: torch.device, dtype: torch.dtype, head_width: int) -> bool:
    return (
        device.type == "cuda"
        and dtype == torch.bfloat16
        and head_width % 8 == 0
        and head_width <= WIDEST_HEAD
        and torch.backends.cuda.is_flash_attention_available()
        and torch.cuda.is_bf16_supported(including_emulation=False)
    )


class Spans:
    """Says where each sequence starts. Only its first `used` tokens count, if that is given."""

    def __init__(self, starts: Tensor, longest: int, used: Tensor | None = None) -> None:
        self.starts, self.longest, self.used = starts, longest, used

    @classmethod
    def of(cls, lengths: Sequence[int], device: torch.device) -> "Spans":
        starts = torch.tensor([0, *accumulate(lengths)], dtype=torch.int, device=device)
        return cls(starts, max(lengths))

    @classmethod
    def even(
        cls, count: int, length: int, device: torch.device, used: Tensor | None = None
    ) -> "Spans":
        """Copies nothing from the host, so a CUDA graph may call it."""
        return cls(torch.arange(count + 1, dtype=torch.int, device=device) * length, length, used)


def flash_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    asking: Spans,
    seen: Spans,
    scale: float,
    causal: bool,
) -> tuple[Tensor, Tensor]:
    """Returns the mixed values, and the log of each softmax's sum as (heads, tokens).

    The other tensors are (tokens, heads, width). Causal queries are the last of their keys' tokens.
    """
    # The arguments of its wrapper, `varlen_attn`, still change with each release.
    mixed, totals, *_ = torch.ops.aten._flash_attention_forward(
        *(query, key, value, asking.starts, seen.starts, asking.longest, seen.longest),
        dropout_p=0.0,
        is_causal=causal,
        return_debug_mask=False,
        scale=scale,
        seqused_k=seen.used,
    )
    return mixed, totals
