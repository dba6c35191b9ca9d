"""Scores every passage against a query, by BM25 or by embeddings, with no download."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Protocol, Self

import numpy as np
from numpy.typing import NDArray

from coevo_core.grading.questions import UNSPACED
from coevo_core.models.pins import pinned

Scores = NDArray[np.float32]
_TERM = rf"[{UNSPACED}]|[^\W{UNSPACED}]+"


class Index(Protocol):
    def scores(self, query: str) -> Scores:
        """Returns each passage's score, which is minus infinity for an unrelated one."""


def best(scores: Scores, count: int) -> list[int]:
    """Returns the places of the highest scores, the best first, and none that is unrelated."""
    found = np.flatnonzero(scores > -np.inf)
    if len(found) > count:
        found = found[scores[found] >= np.partition(scores[found], -count)[-count]]
    return found[np.argsort(-scores[found], kind="stable")[:count]].tolist()


class BM25:
    """Scores passages by their words. English ones are stemmed, and its stop words left out."""

    def __init__(self, texts: Sequence[str]) -> None:
        import bm25s
        from Stemmer import Stemmer

        logging.getLogger("bm25s").setLevel(logging.WARNING)
        self._size, self._stemmer, self._index = len(texts), Stemmer("english"), bm25s.BM25()
        self._index.index(self._terms(texts, as_ids=True), show_progress=False)

    def scores(self, query: str) -> Scores:
        (terms,) = self._terms([query], as_ids=False)
        found = self._index.get_scores(terms) if terms else np.zeros(self._size, np.float32)
        return np.where(found > 0, found, -np.inf)

    def _terms(self, texts: Sequence[str], as_ids: bool) -> Any:
        from bm25s import tokenize

        options = {"token_pattern": _TERM, "stopwords": "en", "stemmer": self._stemmer}
        return tokenize(list(texts), return_ids=as_ids, show_progress=False, **options)


class Dense:
    """Scores by cosine under a sentence-transformers model, which is saved with the vectors."""

    def __init__(self, encoder: Any, vectors: Scores) -> None:
        self.encoder, self._vectors = encoder, vectors

    @classmethod
    def embed(cls, texts: Sequence[str], model: str, device: str) -> Self:
        from sentence_transformers import SentenceTransformer

        from coevo_core.models.hardware import choose_device

        revision = pinned("embeddings.model", model).hub_revision
        encoder = SentenceTransformer(model, revision=revision, device=choose_device(device))
        return cls.by(encoder, texts)

    @classmethod
    def by(cls, encoder: Any, texts: Sequence[str]) -> Self:
        return cls(encoder, encoder.encode_document(list(texts), **_UNIT))

    @classmethod
    def load(cls, folder: Path, device: str = "cpu") -> Self:
        """Short queries are quick on the CPU, which leaves the GPU free."""
        from sentence_transformers import SentenceTransformer

        encoder = SentenceTransformer(str(folder / "encoder"), device=device, local_files_only=True)
        return cls(encoder, np.load(folder / "vectors.npy", mmap_mode="r"))

    def save(self, folder: Path) -> None:
        self.encoder.save(str(folder / "encoder"), create_model_card=False)
        np.save(folder / "vectors.npy", self._vectors)

    def scores(self, query: str) -> Scores:
        # Not `@`: the threads of NumPy's BLAS would go on spinning, and slow PyTorch's.
        return np.einsum("pd,d->p", self._vectors, self.encoder.encode_query(query, **_UNIT))


_UNIT = {"normalize_embeddings": True, "show_progress_bar": False}
