"""Rewards for questions that are unlike the earlier ones."""

import math
from collections.abc import Sequence
from statistics import fmean

import numpy as np

from coevo_core.rewards.embeddings import Vectors

NEIGHBOURS = 5
FREE_HIGHEST, FREE_MEAN = 0.5, 0.25  # cosines that cost nothing


def novelty(cosines: Vectors) -> float:
    """OpenSIR's: half the cosine distance to the nearest few."""
    return (1 - fmean(np.sort(cosines)[-NEIGHBOURS:].tolist() or [0.0])) / 2


def memory_penalty(cosines: Sequence[float]) -> float:
    """R-Diverse's, from the cosines to every remembered question."""
    if not cosines:
        return 0.0
    return (max(0, max(cosines) - FREE_HIGHEST) + max(0, fmean(cosines) - FREE_MEAN)) / 2


def rarity(counts: Sequence[float], centre: int) -> float:
    """Prism's: near 1 for a topic that is hardly ever visited."""
    return math.exp(-counts[centre] / fmean(counts))


def topic_centres(vectors: Vectors, count: int) -> Vectors:
    """As unit vectors. The seed is fixed, because counts are kept by a centre's number."""
    from sklearn.cluster import KMeans

    count = min(count, len(np.unique(vectors, axis=0)))
    centres = KMeans(count, random_state=0).fit(vectors).cluster_centers_
    return centres / np.linalg.norm(centres, axis=1, keepdims=True)
