"""Questions as unit vectors, from a frozen sentence-transformers model."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from coevo_core.models.pins import pinned
from coevo_core.models.source import per_model

Vectors = NDArray[np.float64]
GPU_BATCH = 32


class Embedder:
    def __init__(self, name: str, device: str) -> None:
        from sentence_transformers import SentenceTransformer

        from coevo_core.models.hardware import choose_device

        revision = pinned("embeddings.model", name).hub_revision
        self._model = SentenceTransformer(name, revision=revision, device=choose_device(device))
        # Padding changes the last digits, and on a CPU a resumed run must give the same bytes.
        self._batch = 1 if self._model.device.type == "cpu" else GPU_BATCH
        self._known: dict[str, Vectors] = {}

    def __call__(self, texts: Sequence[str]) -> Vectors:
        if new := [text for text in dict.fromkeys(texts) if text not in self._known]:
            vectors = self._model.encode(
                new, batch_size=self._batch, normalize_embeddings=True, show_progress_bar=False
            )
            self._known.update(zip(new, vectors, strict=True))
        rows = np.array([self._known[text] for text in texts], dtype=np.float64)
        return rows.reshape(len(texts), self._model.get_embedding_dimension() or -1)

    def cosines(self, texts: Sequence[str], others: Sequence[str]) -> Vectors:
        """Returns a row for each of `texts`."""
        return self(texts) @ self(others).T

    def distances(self, texts: Sequence[str]) -> Vectors:
        upper = np.triu(np.maximum(1 - self.cosines(texts, texts), 0), k=1)
        return upper + upper.T


def centres_of(vectors: Vectors, most: int) -> Vectors:
    """Finds k-means centres as unit vectors. The seed is fixed, so each keeps its number."""
    from sklearn.cluster import KMeans

    count = min(most, len(np.unique(vectors, axis=0)))
    centres = KMeans(count, random_state=0).fit(vectors).cluster_centers_
    return centres / np.linalg.norm(centres, axis=1, keepdims=True)


_embedder = per_model(Embedder)


def embedder_of(settings: Any) -> Embedder:
    """Returns the model that `embeddings.model` names, which loads once in a process."""
    return _embedder(settings.embeddings.model, settings.compute.device)
