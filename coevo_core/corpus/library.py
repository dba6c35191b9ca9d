"""Offers a corpus's passages to a recipe, to draw from and to search."""

from collections.abc import Callable, Container, Mapping, Sequence
from functools import cached_property
from threading import Lock

import numpy as np

from coevo_core.config.corpus import CorpusSettings
from coevo_core.corpus.indexes import BM25, Dense, Index, Scores, best
from coevo_core.corpus.passages import read_corpus
from coevo_core.hashing import digest
from coevo_core.records import Passage

LONGEST_QUERY = 1000  # characters


class Library:
    """Holds the passages, and makes their index at the first search."""

    def __init__(
        self, passages: Sequence[Passage], index: Callable[[Sequence[str]], Index] = BM25
    ) -> None:
        self.passages, self._make_index, self._lock = passages, index, Lock()
        self.withhold(())

    def withhold(self, texts: Container[str]) -> None:
        """Keeps the passages with these texts from training, as those that are held out are."""
        hidden = [passage.held_out or passage.text in texts for passage in self.passages]
        self.trained = [p for p, out in zip(self.passages, hidden, strict=True) if not out]
        self._held_out = np.flatnonzero(hidden)

    def search(self, query: str, count: int, held_out: bool = False) -> list[Passage]:
        """Returns the best passages first. Only an evaluation may search the `held_out` ones."""
        return [self.passages[one] for one in best(self._scores({query: 1.0}, held_out), count)]

    def rank(self, queries: Mapping[str, float], count: int, held_out: bool = False) -> list[str]:
        """Names the sources of the best passages for a weighted sum of queries, best first."""
        scores, sources = self._scores(queries, held_out), dict[str, None]()
        for number in np.argsort(-scores, kind="stable"):
            if len(sources) == count or scores[number] == -np.inf:
                break
            sources[self.passages[number].source] = None
        return [*sources]

    def _scores(self, queries: Mapping[str, float], held_out: bool) -> Scores:
        with self._lock:  # tools run in threads, and neither a stemmer nor a tokenizer may
            each = [w * self._index.scores(q[:LONGEST_QUERY]) for q, w in queries.items() if w]
        scores = np.sum(each, axis=0)
        if not held_out:
            scores[self._held_out] = -np.inf
        return scores

    @cached_property
    def digest(self) -> str:
        return digest([passage.passage_id for passage in self.passages])

    @cached_property
    def _index(self) -> Index:
        return self._make_index([passage.text for passage in self.passages])


def open_library(settings: CorpusSettings) -> Library:
    """Builds a library straight from the documents, for work outside a run."""

    def embed(texts: Sequence[str]) -> Index:
        return Dense.embed(texts, settings.embeddings.model, settings.compute.device)

    _, passages = read_corpus(settings.corpus)
    return Library(passages, embed if settings.retrieval.method == "dense" else BM25)
