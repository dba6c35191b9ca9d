"""Keeps track of the tokens that each slot of a cache holds, and chooses slots for sequences."""

from collections.abc import Sequence

import numpy as np

EMPTY = -1


class Slots:
    """A slot keeps its tokens after its sequence ends, until another sequence needs it."""

    def __init__(self) -> None:
        self._tokens = np.full((0, 0), EMPTY, dtype=np.int64)
        self.lengths = np.zeros(0, dtype=np.int64)
        self._last_used = np.zeros(0, dtype=np.int64)
        self.live: list[int] = []  # the slot of each of the batch's sequences

    def __len__(self) -> int:
        return len(self.lengths)

    def grow(self, count: int, room: int) -> None:
        more, wider = count - len(self), room - self._tokens.shape[1]
        self._tokens = np.pad(self._tokens, ((0, more), (0, wider)), constant_values=EMPTY)
        self.lengths = np.pad(self.lengths, (0, more))
        self._last_used = np.pad(self._last_used, (0, more))

    def matches(self, tokens: Sequence[int]) -> np.ndarray:
        """Returns how many of the first tokens each slot holds."""
        held = self._tokens[:, : len(tokens)]
        equal = held == np.array(tokens[: held.shape[1]], dtype=np.int64)
        return np.logical_and.accumulate(equal, axis=1).sum(axis=1)

    def find(self, prompts: Sequence[Sequence[int]]) -> list[tuple[int, int]]:
        """Gives each prompt a slot that holds the most of it, with the count of those tokens.

        Among equals it takes an idle one that no other has, which then needs no copy.
        """
        found, is_free = [], np.ones(len(self), dtype=bool)
        is_free[self.live] = False
        for prompt in prompts:
            counts = self.matches(prompt)
            slot = int(np.lexsort((self._last_used, ~is_free, -counts))[0])
            found.append((slot, int(counts[slot])))
            is_free[slot] = False
        return found

    def assign(self, sources: Sequence[int]) -> list[int]:
        """Makes a slot live for each source: itself if it is idle, or else the longest idle."""
        live, wanted, slots = {*self.live}, {*sources}, []
        oldest = self._last_used.argsort(kind="stable").tolist()
        spare = (slot for slot in oldest if slot not in live and slot not in wanted)
        for source in sources:
            slots.append(next(spare) if source in live else source)
            live.add(source)
        self.live += slots
        return slots

    def copy(self, sources: Sequence[int], targets: Sequence[int]) -> None:
        for part in (self._tokens, self.lengths, self._last_used):
            part[list(targets)] = part[list(sources)]

    def write(self, slot: int, tokens: Sequence[int]) -> None:
        self._tokens[slot], self.lengths[slot] = EMPTY, len(tokens)
        self._tokens[slot, : len(tokens)] = tokens
        self._last_used[slot] = self._last_used.max() + 1

    def append(self, tokens: Sequence[int]) -> None:
        """Adds a token to each live slot."""
        self._tokens[self.live, self.lengths[self.live]] = tokens
        self.lengths[self.live] += 1
        self._last_used[self.live] = self._last_used.max() + 1
