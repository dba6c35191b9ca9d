"""Holds a model's state while it writes many replies. Rows can be dropped and forked."""

from collections.abc import Sequence
from itertools import takewhile

import torch
from torch import Tensor
from torch.nn.functional import pad, scaled_dot_product_attention
from transformers import DynamicCache

from coevo_core.models.attention import hidden_states, is_plain_transformer
from coevo_core.models.loading import LanguageModel
from coevo_core.sampling.cuda_graph import Replayer

# Tokens of room added at once. Growing copies the cache, and on CUDA it needs a new graph too.
GROWTH, GROWTH_ON_CUDA = 16, 128
REPLAYED_ON = "cuda"


def start_batch(
    model: LanguageModel, prompts: Sequence[tuple[int, ...]], most_rows: int
) -> tuple["Batch", Tensor]:
    """Returns a batch with a row for each prompt, and the logits of each row's first token."""
    if not is_plain_transformer(model):
        batch = Batch(model, len(prompts))
        return batch, batch.feed(prompts)
    columns = zip(*(prompt[:-1] for prompt in prompts), strict=False)
    shared = [column[0] for column in takewhile(lambda column: len(set(column)) == 1, columns)]
    batch = SharedStartBatch(model, len(prompts), shared, most_rows)
    return batch, batch.feed([prompt[len(shared) :] for prompt in prompts])


class Batch:
    """Serves any causal model, through its own cache."""

    def __init__(self, model: LanguageModel, rows: int) -> None:
        self._model = model
        self._cache = DynamicCache(config=model.config)
        self._present = torch.zeros(rows, 0, dtype=torch.bool, device=model.device)
        # An index, not a count: given a slice, PyTorch copies a frozen output layer for each row.
        self._last = torch.tensor([-1], device=model.device)

    def feed(self, tokens: Sequence[Sequence[int]]) -> Tensor:
        """Appends tokens to each row, and returns the logits of the token after them."""
        width = max(map(len, tokens))
        padded = [[-1] * (width - len(row)) + list(row) for row in tokens]
        ids = torch.tensor(padded, device=self._present.device)
        self._present = torch.cat([self._present, ids >= 0], dim=1)
        positions = (self._present.cumsum(dim=1)[:, -width:] - 1).clamp(min=0)
        return self._forward(ids.clamp(min=0), positions).float()

    def keep(self, rows: Sequence[int], most_rows: int) -> None:
        """Drops, moves and repeats rows. There will never again be more than `most_rows`."""
        self._cache.reorder_cache(torch.tensor(rows, device=self._present.device))
        self._present = self._present[list(rows)]

    def _forward(self, ids: Tensor, positions: Tensor) -> Tensor:
        return self._model(
            input_ids=ids,
            attention_mask=self._present.long(),
            position_ids=positions,
            cache=self._cache,
            use_cache=True,
            logits_to_keep=self._last,
        ).logits[:, -1]


class SharedStartBatch(Batch):
    """Computes, stores and reads the start of all prompts, such as worked examples, only once.

    On a CPU, reading a copy of it for each row costs more than the rest of the model.
    """

    def __init__(
        self, model: LanguageModel, rows: int, start: Sequence[int], most_rows: int
    ) -> None:
        super().__init__(model, rows)
        self._most_rows = most_rows
        self._start_length = len(start)
        # By layer, keys stacked on values: (2, rows, heads, tokens, width).
        self._start: list[Tensor] = []
        self._own: list[Tensor] = []
        self._replay = Replayer()
        if start:
            ids = torch.tensor([start], device=model.device)
            model(input_ids=ids, cache=self._cache, use_cache=True, logits_to_keep=self._last)
            self._start = [torch.stack([layer.keys, layer.values]) for layer in self._cache.layers]
            self._cache.reset()

    def keep(self, rows: Sequence[int], most_rows: int) -> None:
        """Copies only the rows that change place."""
        self._most_rows = most_rows
        moved = [place for place, row in enumerate(rows) if place != row]
        for own in self._own if moved else ():
            own[:, moved] = own[:, [rows[place] for place in moved]]
        self._present = self._present[list(rows)]

    def _forward(self, ids: Tensor, positions: Tensor) -> Tensor:
        positions = positions + self._start_length
        if self._own:
            return self._step(ids[:, 0], positions[:, 0])
        # The tokens of all prompts pass as one sequence, so that padding costs nothing.
        fed = self._present
        hidden = hidden_states(self._model, ids[fed], positions[fed], self._attend_in_prompt)
        return self._model.get_output_embeddings()(hidden[fed.sum(dim=1).cumsum(dim=0) - 1])

    def _attend_in_prompt(
        self, layer: int, query: Tensor, key: Tensor, value: Tensor, scale: float
    ) -> Tensor:
        new, (rows, used) = torch.stack([key, value]), self._present.shape
        if layer == len(self._start):
            self._start.append(new.new_zeros(2, 1, new.size(2), 0, new.size(3)))
        self._start[layer] = self._start[layer].to(new.dtype)
        self._own.append(self._room(self._start[layer], used))
        own = self._own[layer][:, :rows, :, :used]
        own.transpose(2, 3)[:, self._present] = new
        queries = query.new_zeros(rows, used, *query.shape[1:])
        queries[self._present] = query
        keys, values = torch.cat([self._start[layer].expand(-1, rows, -1, -1, -1), own], dim=3)
        if keys.is_cuda:  # under a mask, its lean kernels want a key head for each query head
            group = query.size(1) // key.size(1)
            keys, values = (part.repeat_interleave(group, dim=1) for part in (keys, values))
        itself = torch.eye(used, dtype=torch.bool, device=query.device)  # or padding sees nothing
        visible = (self._present[:, None, None, :] | itself).tril()
        visible = pad(visible, (self._start_length, 0), value=True)
        mixed = scaled_dot_product_attention(
            queries.transpose(1, 2), keys, values, visible, scale=scale, enable_gqa=True
        )
        return mixed.transpose(1, 2)[self._present]

    def _room(self, like: Tensor, tokens: int) -> Tensor:
        growth = GROWTH_ON_CUDA if like.is_cuda else GROWTH
        tokens += growth - tokens % 8  # a GPU multiplies fastest at multiples of eight
        return like.new_zeros(2, self._most_rows, like.size(2), tokens, like.size(4))

    def _step(self, tokens: Tensor, positions: Tensor) -> Tensor:
        """Feeds one more token to each row."""
        rows, used = self._present.shape
        if used > self._own[0].size(3):
            for layer, full in enumerate(self._own):
                self._own[layer] = self._room(full, used)
                self._own[layer][:, :rows, :, : used - 1] = full[:, :rows]
        _, seats, _, room, _ = self._own[0].shape
        absent = pad(~self._present, (0, room - used), value=True)
        column = tokens.new_full((1,), used - 1)
        if tokens.device.type != REPLAYED_ON:
            return self._next_logits(tokens, positions, absent, column)
        # A graph has fixed shapes, so idle rows fill the batch up to a power of two.
        idle = min(1 << (rows - 1).bit_length(), seats) - rows
        inputs = pad(tokens, (0, idle)), pad(positions, (0, idle)), pad(absent, (0, 0, 0, idle))
        return self._replay(self._next_logits, *inputs, column)[:rows]

    def _next_logits(
        self, tokens: Tensor, positions: Tensor, absent: Tensor, column: Tensor
    ) -> Tensor:
        """Stores the tokens' keys and values in `column`, and attends to all but the `absent`."""

        def attend(layer: int, query: Tensor, key: Tensor, value: Tensor, scale: float) -> Tensor:
            own = self._own[layer][:, : len(tokens)]
            own[:, :, :, column] = torch.stack([key, value])[:, :, :, None]
            return _attend_in_reply(query, self._start[layer], own, absent, scale)

        hidden = hidden_states(self._model, tokens, positions, attend)
        return self._model.get_output_embeddings()(hidden)


def _attend_in_reply(
    query: Tensor, start: Tensor, own: Tensor, absent: Tensor, scale: float
) -> Tensor:
    # b: row, h: key head, g: the query heads that share it, t: token, d: width
    grouped = query.reshape(query.size(0), own.size(2), -1, query.size(-1))
    on_start = torch.einsum("bhgd,htd->bhgt", grouped, start[0, 0])
    on_own = grouped @ own[0].transpose(2, 3)
    on_own.masked_fill_(absent[:, None, None, :], -torch.inf)
    weights = (torch.cat([on_start, on_own], dim=-1).float() * scale).softmax(dim=-1)
    parts = weights.split([start.size(3), own.size(3)], dim=-1)
    on_start, on_own = (part.to(own.dtype) for part in parts)
    mixed = torch.einsum("bhgt,htd->bhgd", on_start, start[1, 0]) + on_own @ own[1]
    return mixed.reshape(query.shape)
