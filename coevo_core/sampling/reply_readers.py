"""Attends from each reply's newest token to a cache, in the way that suits the device.

The letters of the shapes are those of cache.py.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import embedding_bag

from coevo_core.models import flash

# From the queries, a layer's start, keys and values, and the scale, to the mixed values.
Reader = Callable[[Tensor, Tensor, Tensor, Tensor, float], Tensor]


class Layout(NamedTuple):
    heads: int
    group: int
    width: int
    page: int
    room: int


class Flash:
    """Reads only the places that are in use, in shapes that a CUDA graph can keep.

    Each key head of a slot passes as a sequence of its own, and its group of query heads as that
    sequence's tokens.
    """

    def __init__(self, cache: Layout, places: Tensor) -> None:
        count = len(places) * cache.heads
        used = (places.int() + 1)[:, None].expand(-1, cache.heads).flatten().contiguous()
        self._on_own = (
            flash.Spans.even(count, cache.group, places.device),
            flash.Spans.even(count, cache.room, places.device, used),
        )
        self._on_start: tuple[flash.Spans, flash.Spans] | None = None

    def __call__(
        self, query: Tensor, start: Tensor, keys: Tensor, values: Tensor, scale: float
    ) -> Tensor:
        rows, width = len(query), query.size(2)
        asking, keys, values = (
            one.reshape(-1, 1, width) for one in (query, keys[:rows], values[:rows])
        )
        mixed, total = flash.flash_attention(
            asking, keys, values, *self._on_own, scale, causal=False
        )
        mixed = mixed.view(query.shape)
        if not start.size(2):
            return mixed
        self._on_start = self._on_start or (
            flash.Spans.even(1, rows, query.device),
            flash.Spans.even(1, start.size(2), query.device),
        )
        keys, values = start.transpose(1, 2)
        shared, start_total = flash.flash_attention(
            query, keys, values, *self._on_start, scale, causal=False
        )
        # One softmax over both parts is a mix of the two, by their sums.
        own_share = (total.view(rows, -1) - start_total.T).sigmoid_()
        return shared.lerp_(mixed, own_share[..., None].to(mixed.dtype))


class _ByProducts(ABC):
    def __call__(
        self, query: Tensor, start: Tensor, keys: Tensor, values: Tensor, scale: float
    ) -> Tensor:
        grouped = (query * scale).unflatten(1, (start.size(1), -1))
        on_start = torch.einsum("bhgd,htd->bhgt", grouped, start[0])
        on_own = self.scores(grouped, keys)
        weights = torch.cat([on_start, on_own], dim=-1).softmax(dim=-1).to(values.dtype)
        on_start, on_own = weights.split([start.size(2), on_own.size(-1)], dim=-1)
        mixed = self.mix(on_own, values)
        return mixed.add_(torch.einsum("bhgt,htd->bhgd", on_start, start[1])).flatten(1, 2)

    @abstractmethod
    def scores(self, queries: Tensor, keys: Tensor) -> Tensor: ...

    @abstractmethod
    def mix(self, weights: Tensor, values: Tensor) -> Tensor: ...


class Padded(_ByProducts):
    """Reads every place of a slot, in shapes that stay the same, as a CUDA graph needs."""

    def __init__(self, cache: Layout, places: Tensor) -> None:
        self._hidden = torch.arange(cache.room, device=places.device) > places[:, None, None, None]

    def scores(self, queries: Tensor, keys: Tensor) -> Tensor:
        by_page = queries[:, :, None] @ keys[: len(queries)]
        return by_page.transpose(2, 3).flatten(3).masked_fill_(self._hidden, -torch.inf)

    def mix(self, weights: Tensor, values: Tensor) -> Tensor:
        return weights @ values[: len(weights)]


class Ragged(_ByProducts):
    """Reads only the pages that are in use, so that a long sequence costs its neighbours nothing.

    Both products are weighted sums of rows of the cache, and `embedding_bag` has the quickest
    kernel for those. Each bag here is one page, as one query head reads it.
    """

    def __init__(self, cache: Layout, slots: Tensor, places: Tensor) -> None:
        self._page, self._pages = cache.page, int(places.max()) // cache.page + 1
        used = torch.arange(self._pages) <= places[:, None, None, None] // cache.page
        row, head, member, page = used.expand(-1, cache.heads, cache.group, -1).nonzero().T
        self._askers = (row * cache.heads + head) * cache.group + member
        self._cells = self._askers * self._pages + page
        stored = (slots[row] * cache.heads + head) * (cache.room // cache.page) + page
        self._key_rows, self._value_rows = (
            stored.int()[:, None] * size + torch.arange(size, dtype=torch.int)
            for size in (cache.width, cache.page)
        )
        self._offsets = (page == 0).nonzero()[:, 0].int() * cache.page
        self._hidden = page[:, None] * cache.page + torch.arange(cache.page) > places[row, None]

    def scores(self, queries: Tensor, keys: Tensor) -> Tensor:
        asking, table = queries.flatten(0, 2), keys.view(-1, self._page)
        weights = asking.index_select(0, self._askers)
        found = embedding_bag(self._key_rows, table, mode="sum", per_sample_weights=weights)
        scores = found.new_full((len(asking) * self._pages, self._page), -torch.inf)
        scores[self._cells] = found.masked_fill_(self._hidden, -torch.inf)
        return scores.view(*queries.shape[:3], -1)

    def mix(self, weights: Tensor, values: Tensor) -> Tensor:
        used = weights.reshape(-1, self._page).index_select(0, self._cells).flatten()
        rows, table = self._value_rows.flatten(), values.flatten(0, 2)
        mixed = embedding_bag(rows, table, self._offsets, mode="sum", per_sample_weights=used)
        return mixed.view(*weights.shape[:3], -1)
