"""Stores the keys and values of many sequences, each in a slot, and attends to them.

All the sequences have one start, such as worked examples, which is stored and read only once.
In the shapes here, b is a row, h a key head, g a query head that shares it, t a token, and d the
width of a head.
"""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import embedding_bag, pad, scaled_dot_product_attention

from coevo_core.models.attention import Attend
from coevo_core.models.loading import LanguageModel
from coevo_core.models.masked_attention import masked_attention

# Tokens whose keys are stored together. A CPU reads whole pages, and a GPU multiplies them.
PAGE, PAGE_ON_CUDA = 32, 128


class KeyValueCache:
    """Each list has a tensor for each layer. A place counts a slot's tokens after the start."""

    def __init__(self, model: LanguageModel, dtype: torch.dtype) -> None:
        config, width = model.config, model.get_decoder().layers[0].self_attn.head_dim
        self.page = PAGE_ON_CUDA if model.device.type == "cuda" else PAGE
        self.heads, self.width = config.num_key_value_heads, width
        self.group = config.num_attention_heads // self.heads

        def empty(*shape: int) -> list[Tensor]:
            return [torch.zeros(shape, dtype=dtype, device=model.device)] * config.num_hidden_layers

        self._start = empty(2, self.heads, 0, width)  # keys stacked on values
        self._keys = empty(0, self.heads, 0, width, self.page)  # slot, h, page, d, t
        self._values = empty(0, self.heads, 0, width)  # slot, h, t, d

    @property
    def room(self) -> int:
        return self._values[0].size(2)

    def grow(self, slots: int, tokens: int) -> None:
        slots -= len(self._keys[0])
        pages = max(-((self.room - tokens) // self.page), 0)
        for layer in range(len(self._keys)) if slots or pages else ():
            self._keys[layer] = pad(self._keys[layer], (0, 0, 0, 0, 0, pages, 0, 0, 0, slots))
            more = (0, 0, 0, pages * self.page, 0, 0, 0, slots)
            self._values[layer] = pad(self._values[layer], more)

    def copy(self, sources: Sequence[int], targets: Sequence[int], tokens: int) -> None:
        """Copies the first tokens of slots. A source may be another's target."""
        read, write = (torch.tensor(one, device=self._keys[0].device) for one in (sources, targets))
        for keys, values in zip(self._keys, self._values, strict=True):
            for part in (keys[:, :, : -(-tokens // self.page)], values[:, :, :tokens]):
                part[write] = part[read]

    def attend_in_start(
        self, layer: int, query: Tensor, key: Tensor, value: Tensor, scale: float
    ) -> Tensor:
        self._start[layer] = torch.stack([key.transpose(0, 1), value.transpose(0, 1)])
        keys, values = self._start[layer][:, None].repeat_interleave(self.group, dim=2)
        queries = query.transpose(0, 1)[None]
        mixed = scaled_dot_product_attention(queries, keys, values, is_causal=True, scale=scale)
        return mixed[0].transpose(0, 1)

    def attend_in_prompts(self, slots: Tensor, places: Tensor, fed: Tensor) -> Attend:
        """Serves several tokens for each slot, which arrive as one sequence with no padding.

        `places` has a padded row for each slot, and `fed` says which of its tokens are real.
        """
        owners, real = slots[:, None].expand_as(fed)[fed], places[fed]
        pages, cells = int(real.max()) // self.page + 1, fed.flatten().nonzero()[:, 0]
        seen = torch.arange(-self._start[0].size(2), pages * self.page, device=slots.device)
        # The query heads that share a key head pass as more queries, so no key is repeated.
        visible = seen <= places.repeat_interleave(self.group, dim=1)[:, None, :, None]
        bias = torch.where(visible, 0, -torch.inf).to(self._values[0].dtype)

        def attend(layer: int, query: Tensor, key: Tensor, value: Tensor, scale: float) -> Tensor:
            self._store(layer, owners, real, key, value)
            own = (
                self._keys[layer][slots, :, :pages].transpose(3, 4).flatten(2, 3),
                self._values[layer][slots, :, : pages * self.page],
            )
            keys, values = (
                torch.cat([start.expand(len(slots), -1, -1, -1), part], dim=2)
                for start, part in zip(self._start[layer], own, strict=True)
            )
            queries = query.new_zeros(fed.numel(), *query.shape[1:]).index_copy_(0, cells, query)
            queries = queries.view(*fed.shape, self.heads, self.group, -1).transpose(1, 2)
            mixed = masked_attention(queries.flatten(2, 3), keys, values, bias, scale)
            return mixed.reshape(queries.shape).transpose(1, 2).flatten(0, 1)[cells].flatten(1, 2)

        return attend

    def attend_in_replies(self, places: Tensor, slots: Tensor | None = None) -> Attend:
        """Serves one token for each slot. With no `slots`, it reads the first ones whole."""
        reader = _Padded(self, places) if slots is None else _Ragged(self, slots, places)
        owners = torch.arange(len(places), device=places.device) if slots is None else slots

        def attend(layer: int, query: Tensor, key: Tensor, value: Tensor, scale: float) -> Tensor:
            self._store(layer, owners, places, key, value)
            start, grouped = self._start[layer], (query * scale).unflatten(1, (self.heads, -1))
            on_start = torch.einsum("bhgd,htd->bhgt", grouped, start[0])
            on_own = reader.scores(grouped, self._keys[layer])
            weights = torch.cat([on_start, on_own], dim=-1).softmax(dim=-1).to(value.dtype)
            on_start, on_own = weights.split([start.size(2), on_own.size(-1)], dim=-1)
            mixed = reader.mix(on_own, self._values[layer])
            return mixed.add_(torch.einsum("bhgt,htd->bhgd", on_start, start[1])).flatten(1, 2)

        return attend

    def _store(self, layer: int, slots: Tensor, places: Tensor, key: Tensor, value: Tensor) -> None:
        self._keys[layer][slots, :, places // self.page, :, places % self.page] = key
        self._values[layer][slots, :, places] = value


class _Padded:
    """Reads every place of a slot, in shapes that stay the same, as a CUDA graph needs."""

    def __init__(self, cache: KeyValueCache, places: Tensor) -> None:
        self._hidden = torch.arange(cache.room, device=places.device) > places[:, None, None, None]

    def scores(self, queries: Tensor, keys: Tensor) -> Tensor:
        by_page = queries[:, :, None] @ keys[: len(queries)]
        return by_page.transpose(2, 3).flatten(3).masked_fill_(self._hidden, -torch.inf)

    def mix(self, weights: Tensor, values: Tensor) -> Tensor:
        return weights @ values[: len(weights)]


class _Ragged:
    """Reads only the pages that are in use, so that a long sequence costs its neighbours nothing.

    Both products are weighted sums of rows of the cache, and `embedding_bag` has the quickest
    kernel for those. Each bag here is one page, as one query head reads it.
    """

    def __init__(self, cache: KeyValueCache, slots: Tensor, places: Tensor) -> None:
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
