"""Finds the passages that nearly copy a held-out document, wherever the two were split."""

from collections.abc import Sequence
from itertools import groupby

import numpy as np

from coevo_core.data.run_index import found_in
from coevo_core.data.wording import Hashes, runs, sentences, words_of
from coevo_core.records import Passage

RUN = 5  # words
FEWEST, PLENTY = 8, 50  # runs in common: below which nothing is a copy, and from which all is
NEARLY_ALL = 0.9


def near_copies(passages: Sequence[Passage]) -> set[str]:
    """Returns the ids of the passages that have much of their text from the held-out ones.

    Text that many documents share, such as a footer, counts only where it is nearly all there is.
    """
    if not (held := [_runs(one) for one in passages if one.held_out]):
        return set()
    known = np.unique(np.concatenate(held))
    holders, suspects = np.ones(len(known), np.int32), []
    for _, document in groupby((p for p in passages if not p.held_out), lambda p: p.source):
        in_document = []
        for passage in document:
            in_document.append(places := found_in(known, own := _runs(passage)))
            if len(places) >= FEWEST:
                suspects.append((passage.passage_id, len(own), places.astype(np.int32)))
        holders[np.unique(np.concatenate(in_document))] += 1
    many = np.clip(len({passage.source for passage in passages}) / 2, 4, 20)
    return {
        id_
        for id_, size, places in suspects
        if _is_copy(size, len(places), rare=int((holders[places] < many).sum()))
    }


def _is_copy(size: int, common: int, rare: int) -> bool:
    return rare >= PLENTY or rare >= max(FEWEST, size - common) or common >= NEARLY_ALL * size


def _runs(passage: Passage) -> Hashes:
    return runs(words_of(sentences(passage.text)), RUN)
