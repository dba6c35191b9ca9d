"""Batches a plain transformer's replies continuously: a new one starts where another has ended.

No token is read twice while the cache still holds it, whether it was in a prompt or in a reply.
So a conversation's next turn, or a vote's next wave, costs only its new tokens.
"""

from collections.abc import Iterator, Sequence
from itertools import compress

import torch
from torch import Tensor

from coevo_core.models.decoder import Decoder
from coevo_core.models.tree import shared_length
from coevo_core.sampling.batches import Fork, Tokens
from coevo_core.sampling.cache import KeyValueCache
from coevo_core.sampling.cuda_graph import Replayer
from coevo_core.sampling.protocol import Request
from coevo_core.sampling.slots import Slots

GROWTH = 128  # tokens of room added at once, as growing copies the cache and needs a new graph
REFILLS = 8  # prompts are read once one slot in this many is idle, since each reading is a pass
READ_ON_CPU, READ = 2048, 8192  # tokens of prompts in one pass, with their padding
REPLAYED_ON = "cuda"


class ContinuousBatch:
    def __init__(self, decoder: Decoder, size: int) -> None:
        self._decoder, self._size, self._device = decoder, size, decoder.model.device
        self._longest, self._replay = 0, Replayer()
        self._restart(())

    def plan(self, requests: Sequence[Request]) -> list[int]:
        """Prompts that the cache holds go first, before others push them out.

        A prompt's last token is always read, because its logits are not kept.
        """
        prompts = dict.fromkeys(request.prompt for request in requests)
        start = min(prompts)[: shared_length(min(prompts), max(prompts))]
        start = start[: min(map(len, prompts)) - 1]
        held = {prompt: self._held(prompt) for prompt in prompts}
        fits = all(prompt[:-1][: len(self._start)] == self._start for prompt in prompts)
        spared = sum(held.values()) + len(self._start) * len(prompts)
        # A new start is read once for all, and is quicker to attend to, so it wins a close call.
        if not fits or (start != self._start and spared < len(start) * (len(prompts) - 0.5)):
            self._restart(start)
            held = dict.fromkeys(prompts, 0)
        self._replay = Replayer()  # a graph may read casts of weights that the last call has freed
        self._longest = max(len(r.prompt) + r.max_tokens for r in requests) - len(self._start)
        count = min(sum(request.completions for request in requests), self._size)
        self._reserve(max(map(len, prompts)) - len(self._start), count)
        return sorted(range(len(requests)), key=lambda number: -held[requests[number].prompt])

    def vacancies(self, replies: int) -> int:
        idle = len(self._slots) - replies
        return idle if idle * REFILLS >= len(self._slots) else 0

    def join(self, prompts: Sequence[Tokens]) -> Tensor:
        own = [prompt[len(self._start) :] for prompt in prompts]
        sources, held = zip(*self._slots.find([tokens[:-1] for tokens in own]), strict=True)
        slots = self._slots.assign(sources)
        self._copy([*compress(zip(sources, slots, strict=True), held)], max(held))
        for slot, tokens in zip(slots, own, strict=True):
            self._slots.write(slot, tokens)
        unread = [tokens[count:] for tokens, count in zip(own, held, strict=True)]
        last: dict[int, Tensor] = {}
        for rows in self._in_passes(unread):
            hidden = self._read([slots[n] for n in rows], [unread[n] for n in rows])
            last.update(zip(rows, hidden, strict=True))
        return self._decoder.logits(torch.stack([last[n] for n in range(len(prompts))]))

    def feed(self, forks: Sequence[Fork]) -> Tensor:
        slots = self._slots
        sources = [slots.live[number] for number, _ in forks]
        slots.live = []
        self._copy([*zip(sources, slots.assign(sources), strict=True)])
        self._reserve(int(slots.lengths[slots.live].max()) + 1, len(slots))
        tokens = [token for _, token in forks]
        if self._device.type == REPLAYED_ON:
            logits = self._replayed_step(tokens)
        else:
            places = self._tensor(slots.lengths[slots.live].tolist())
            logits = self._step(self._tensor(tokens), places, self._tensor(slots.live))
        slots.append(tokens)
        return logits

    def empty(self) -> None:
        self._slots.live = []

    def _held(self, prompt: Tokens) -> int:
        return int(self._slots.matches(prompt[len(self._start) : -1]).max(initial=0))

    def _restart(self, start: Tokens) -> None:
        """Forgets everything, and reads the start that all prompts now share."""
        self._start, self._slots = start, Slots()
        self._cache = KeyValueCache(self._decoder.model, self._decoder.dtype, self._size)
        if start:
            positions = self._tensor(range(len(start)))
            self._decoder.hidden(self._tensor(start), positions, self._cache.attend_in_start)

    def _reserve(self, tokens: int, count: int) -> None:
        """Leaves every slot a place after its tokens, which an idle row of a graph writes to."""
        if tokens >= self._cache.room or count > len(self._slots):
            count = max(count, len(self._slots))
            # Room that is not in use costs FlashAttention no time.
            more = max(GROWTH, tokens * self._cache.is_flash)
            self._cache.grow(count, min(tokens + more, self._longest))
            self._slots.grow(count, self._cache.room)
            self._replay = Replayer()

    def _copy(self, pairs: Sequence[tuple[int, int]], tokens: int | None = None) -> None:
        if moves := [(source, target) for source, target in pairs if source != target]:
            sources, targets = zip(*moves, strict=True)
            tokens = tokens or int(self._slots.lengths[list(sources)].max())
            self._cache.copy(sources, targets, tokens)
            self._slots.copy(sources, targets)

    def _in_passes(self, unread: Sequence[Tokens]) -> Iterator[list[int]]:
        """Puts prompts of like length together. One that exceeds a pass goes alone."""
        waiting = sorted(range(len(unread)), key=lambda number: -len(unread[number]))
        most = READ_ON_CPU if self._device.type == "cpu" else READ
        while waiting:
            rows = max(most // len(unread[waiting[0]]), 1)
            yield waiting[:rows]
            waiting = waiting[rows:]

    def _read(self, slots: Sequence[int], unread: Sequence[Tokens]) -> Tensor:
        """Computes the tokens that end each slot, and returns the hidden state of the last."""
        counts = self._tensor([len(tokens) for tokens in unread])
        columns = self._tensor(range(max(map(len, unread))))
        places = self._tensor(self._slots.lengths[list(slots)].tolist()) - counts
        places, fed = places[:, None] + columns, columns < counts[:, None]
        attend = self._cache.attend_in_prompts(self._tensor(slots), places, fed)
        tokens = self._tensor([token for own in unread for token in own])
        hidden = self._decoder.hidden(tokens, places[fed] + len(self._start), attend)
        return hidden[counts.cumsum(dim=0) - 1]

    def _step(self, tokens: Tensor, places: Tensor, slots: Tensor | None = None) -> Tensor:
        attend = self._cache.attend_in_replies(places, slots)
        return self._decoder.logits(self._decoder.hidden(tokens, places + len(self._start), attend))

    def _replayed_step(self, tokens: Sequence[int]) -> Tensor:
        """A graph has fixed shapes, so it steps the first slots, up to a power of two."""
        slots = self._slots
        rows = min(1 << (len(tokens) - 1).bit_length(), len(slots))
        idle = iter(sorted({*range(rows)} - {*slots.live}))
        swaps = {slot: next(idle) for slot in slots.live if slot >= rows}
        self._copy([*swaps.items(), *((new, old) for old, new in swaps.items())])
        slots.live = [swaps.get(slot, slot) for slot in slots.live]
        fed = dict(zip(slots.live, tokens, strict=True))
        inputs = [fed.get(slot, 0) for slot in range(rows)], slots.lengths[:rows].tolist()
        return self._replay(self._step, *map(self._tensor, inputs))[slots.live]

    def _tensor(self, numbers: Sequence[int]) -> Tensor:
        return torch.tensor(numbers, dtype=torch.long, device=self._device)
