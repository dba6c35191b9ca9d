"""Attends from several new tokens of each slot to all that the slot holds.

The queries arrive as one sequence with no padding. `positions` has a padded row for each slot, and
`fed` says which of its tokens are real. Keys and values are (slots, heads, `room`, width).
"""

import torch
from torch import Tensor

from coevo_core.models import flash
from coevo_core.models.masked_attention import masked_attention


class FlashPrompts:
    def __init__(self, positions: Tensor, fed: Tensor, room: int) -> None:
        counts = fed.sum(dim=1)
        self._asking = flash.Spans.of(counts.tolist(), fed.device)
        self._seen = flash.Spans.even(len(fed), room, fed.device, (positions[:, 0] + counts).int())

    def __call__(self, query: Tensor, keys: Tensor, values: Tensor, scale: float) -> Tensor:
        keys, values = (part.transpose(1, 2).flatten(0, 1) for part in (keys, values))
        spans = self._asking, self._seen
        return flash.flash_attention(query, keys, values, *spans, scale, causal=True)[0]


class MaskedPrompts:
    """The query heads that share a key head pass as more queries, so no key is repeated."""

    def __init__(self, positions: Tensor, fed: Tensor, room: int) -> None:
        self._shape, self._cells = fed.shape, fed.flatten().nonzero()[:, 0]
        self._visible = torch.arange(room, device=fed.device) <= positions[:, None, :, None]
        self._bias: Tensor | None = None

    def __call__(self, query: Tensor, keys: Tensor, values: Tensor, scale: float) -> Tensor:
        heads, group = keys.size(1), query.size(1) // keys.size(1)
        if self._bias is None:
            bias = torch.where(self._visible, 0, -torch.inf).to(values.dtype)
            self._bias = bias.repeat_interleave(group, dim=2)
        queries = query.new_zeros(self._shape.numel(), *query.shape[1:])
        queries.index_copy_(0, self._cells, query)
        queries = queries.view(*self._shape, heads, group, -1).transpose(1, 2)
        mixed = masked_attention(queries.flatten(2, 3), keys, values, self._bias, scale)
        return mixed.reshape(queries.shape).transpose(1, 2).flatten(0, 1)[self._cells].flatten(1, 2)
