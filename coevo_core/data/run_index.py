"""Looks texts up by the runs of words that they share with another, the rare runs above all."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from coevo_core.data.wording import Hashes, runs

RUN = 3  # words
MOST_HOLDERS = 8  # a run that more texts hold leads to none of them


class RunIndex:
    """Weighs a run 1 if one text holds it, a quarter if two do, a ninth if three do, and so on."""

    def __init__(self, texts: Sequence[Sequence[str]]) -> None:
        by_text = [runs(words, RUN) for words in texts]
        every = np.concatenate([*by_text, np.empty(0, np.int64)])
        order, sizes = every.argsort(), [len(own) for own in by_text]
        self._holders = np.arange(len(texts), dtype=np.int32).repeat(sizes)[order]
        every = every[order]
        self._runs, self._starts, self._counts = np.unique(
            every, return_index=True, return_counts=True
        )
        weights = (1 / self._counts**2).repeat(self._counts)
        self._totals = np.bincount(self._holders, weights, len(texts))

    def weights(self, indexed: Hashes) -> NDArray[np.float64]:
        return 1 / self._counts[self._runs.searchsorted(indexed)] ** 2

    def resembling(self, other: Hashes, enough: float) -> list[int]:
        """Returns the texts that share with it `enough` weight, or nearly half of their own."""
        places = found_in(self._runs, other)
        counts = self._counts[places]
        places, counts = places[counts <= MOST_HOLDERS], counts[counts <= MOST_HOLDERS]
        if not len(places):
            return []
        firsts = self._starts[places] - counts.cumsum() + counts
        holders = self._holders[firsts.repeat(counts) + np.arange(counts.sum())]
        numbers, which = np.unique(holders, return_inverse=True)
        shared = np.bincount(which, (1 / counts**2).repeat(counts))
        return numbers[shared >= np.minimum(enough, 0.4 * self._totals[numbers])].tolist()


def found_in(known: Hashes, other: Hashes) -> NDArray[np.intp]:
    """Returns the places in the sorted `known` of those runs of `other` that it has."""
    places = known.searchsorted(other[other <= known[-1]] if len(known) else other[:0])
    return places[known[places] == other[: len(places)]]
