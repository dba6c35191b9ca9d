"""Stores the keys and values of many sequences, each in a slot, and attends to them.

All the sequences have one start, such as worked examples, which is stored and read only once.
In the shapes here, b is a row, h a key head, g a query head that shares it, t a token, and d the
width of a head.
"""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor
from torch.nn.functional import pad, scaled_dot_product_attention

from coevo_core.models import flash
from coevo_core.models.attention import Attend, head_width
from coevo_core.models.loading import LanguageModel
from coevo_core.sampling.prompt_readers import FlashPrompts, MaskedPrompts
from coevo_core.sampling.reply_readers import Flash, Layout, Padded, Ragged, Reader

# Tokens whose keys are stored together. A CPU reads whole pages, and a GPU multiplies them.
# FlashAttention reads keys token by token.
PAGE, PAGE_ON_CUDA, PAGE_FOR_FLASH = 32, 128, 1


class KeyValueCache:
    """Each list has a tensor for each layer. A place counts a slot's tokens after the start."""

    def __init__(self, model: LanguageModel, dtype: torch.dtype, most_slots: int) -> None:
        config, width = model.config.get_text_config(), head_width(model)
        fits = most_slots * config.num_key_value_heads <= flash.MOST_SEQUENCES
        self.is_flash = fits and flash.has_flash(model.device, dtype, width)
        page = PAGE_ON_CUDA if model.device.type == "cuda" else PAGE
        self.page = PAGE_FOR_FLASH if self.is_flash else page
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

    @property
    def layout(self) -> Layout:
        return Layout(self.heads, self.group, self.width, self.page, self.room)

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
        store = self._storing(slots[:, None].expand_as(fed)[fed], real := places[fed])
        shared, pages = self._start[0].size(2), int(real.max()) // self.page + 1
        reader = (FlashPrompts if self.is_flash else MaskedPrompts)(
            places + shared, fed, shared + pages * self.page
        )

        def attend(layer: int, query: Tensor, key: Tensor, value: Tensor, scale: float) -> Tensor:
            store(layer, key, value)
            own = (
                self._keys[layer][slots, :, :pages].transpose(3, 4).flatten(2, 3),
                self._values[layer][slots, :, : pages * self.page],
            )
            keys, values = (
                torch.cat([start.expand(len(slots), -1, -1, -1), part], dim=2)
                for start, part in zip(self._start[layer], own, strict=True)
            )
            return reader(query, keys, values, scale)

        return attend

    def attend_in_replies(self, places: Tensor, slots: Tensor | None = None) -> Attend:
        """Serves one token for each slot. With no `slots`, it reads the first ones whole."""
        owners = torch.arange(len(places), device=places.device) if slots is None else slots
        store, reader = self._storing(owners, places), self._reader(places, slots)

        def attend(layer: int, query: Tensor, key: Tensor, value: Tensor, scale: float) -> Tensor:
            store(layer, key, value)
            return reader(query, self._start[layer], self._keys[layer], self._values[layer], scale)

        return attend

    def _reader(self, places: Tensor, slots: Tensor | None) -> Reader:
        if slots is not None:
            return Ragged(self.layout, slots, places)
        return (Flash if self.is_flash else Padded)(self.layout, places)

    def _storing(self, slots: Tensor, places: Tensor) -> Callable[[int, Tensor, Tensor], None]:
        pages, offsets = places // self.page, places % self.page

        def store(layer: int, key: Tensor, value: Tensor) -> None:
            self._keys[layer][slots, :, pages, :, offsets] = key
            self._values[layer][slots, :, places] = value

        return store
