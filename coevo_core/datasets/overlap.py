"""Finds the training questions that copy a held-out one."""

import re
from collections import defaultdict
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from coevo_core.checking.questions import gist, words

RUN_LENGTH = 8  # words


def overlapping(questions: Iterable[str], held_out: Iterable[str]) -> set[str]:
    """The questions that equal a held-out one, whatever their spacing, case and punctuation.

    So does a question that shares with it more than half of either's runs of eight words.
    """
    distinct = list(set(questions))
    if not distinct:
        return set()
    copies = defaultdict(list)
    for number, question in enumerate(distinct):
        copies[_bare(question)].append(number)
    index = _RunIndex(distinct)
    found: set[int] = set()
    for text in held_out:
        found.update(copies.get(_bare(text), ()), index.mostly_sharing(text))
    return {distinct[number] for number in found}


class _RunIndex:
    """Holds runs as sorted hashes: as tuples in a dictionary, a large round's take gigabytes."""

    def __init__(self, texts: list[str]) -> None:
        by_text = [_runs(text) for text in texts]
        self._sizes = np.array([len(runs) for runs in by_text])
        runs = np.concatenate(by_text)
        order = runs.argsort()
        self._runs, self._holders = runs[order], np.arange(len(texts)).repeat(self._sizes)[order]

    def mostly_sharing(self, text: str) -> list[int]:
        runs = _runs(text)
        starts, ends = self._runs.searchsorted(runs), self._runs.searchsorted(runs, "right")
        holders = [self._holders[starts[n] : ends[n]] for n in np.flatnonzero(ends - starts)]
        if not holders:
            return []
        numbers, shared = np.unique(np.concatenate(holders), return_counts=True)
        return numbers[2 * shared > np.minimum(self._sizes[numbers], len(runs))].tolist()


def _bare(text: str) -> str:
    return gist(text).rstrip(".?!")


def _runs(text: str) -> NDArray[np.int64]:
    tokens = words(re.sub(r"[\W_]+", " ", text.casefold()))
    runs = zip(*(tokens[start:] for start in range(RUN_LENGTH)), strict=False)
    return np.fromiter(set(map(hash, runs)), dtype=np.int64)
