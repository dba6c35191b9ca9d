"""Labels many texts together, so that each one borrows from those that resemble it.

The model's standard scores are joined by how much a text is spelled like each label. They spread
along a graph of texts with like spelling, as in label propagation (Zhou et al., 2003). The labels
are then refined in turns, from the neighbours' labels and from the pattern of scores that each
label's texts share. Spelling counts only as far as it agrees with the model.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.neighbors import kneighbors_graph
from sklearn.preprocessing import normalize

from coevo_core.voting.calibration import (
    SHARPNESS,
    Matrix,
    as_chances,
    as_matrix,
    calibrated,
    normalised,
    standard_scores,
)

Sparse = Any  # a matrix of SciPy's

NEIGHBOURS, COMPARED = 10, 1000  # texts, and the characters of each
MOST_TRUST, NEIGHBOURS_WEIGHT = 0.9, 10
TURNS, HOPS, BALANCING_PASSES = 8, 20, 30
BALANCE = 0.5  # 1 would give all labels equal shares, and 0 would leave them alone
SHRINKAGE = 0.02  # of the scores' covariance


def propagated(texts: Sequence[str], rows: Sequence[Mapping[str, float]]) -> list[dict[str, float]]:
    """Turns each text's log-probabilities of the same labels into chances that sum to 1."""
    if len(rows) <= NEIGHBOURS:
        return calibrated(rows)
    labels, scores = [*rows[0]], standard_scores(as_matrix(rows))
    spelling = TfidfVectorizer(analyzer="char", ngram_range=(1, 6), sublinear_tf=True)
    vectors = spelling.fit_transform(text[:COMPARED] for text in texts)
    names = spelling.transform(f" {label.replace('_', ' ')} " for label in labels)
    mentions = standard_scores((vectors @ names.T).toarray())
    weight = _trust(scores, mentions)
    scores = (scores + weight * mentions) / np.hypot(1, weight)
    graph = _graph(vectors)
    trust = _trust(scores, graph @ scores)
    prior = SHARPNESS * _spread(graph, scores, trust)
    logits = _balanced(prior)
    for _ in range(TURNS):
        chosen = np.eye(len(labels))[logits.argmax(axis=1)]
        # Each label casts one share of the votes, so that a common one cannot swallow a rare one.
        votes = chosen * len(rows) / len(labels) / np.maximum(chosen.sum(axis=0), 1)
        nearby = NEIGHBOURS_WEIGHT * trust * (graph @ _spread(graph, votes, trust))
        logits = _balanced(prior + nearby + _likeness(scores, chosen))
    return as_chances(logits, labels)


def _graph(vectors: Sparse) -> Sparse:
    """Links each text to its nearest ones. The weights of a text's links sum to 1."""
    graph = kneighbors_graph(vectors, NEIGHBOURS, mode="distance", metric="cosine")
    graph.data = 1 - graph.data
    return normalize(graph + graph.T, norm="l1")


def _trust(scores: Matrix, others: Matrix) -> float:
    """Returns the correlation of other scores with the model's, as the weight that they earn."""
    own, theirs = scores - scores.mean(axis=0), others - others.mean(axis=0)
    scale = np.linalg.norm(own) * np.linalg.norm(theirs)
    return float(np.clip(np.vdot(own, theirs) / scale, 0, MOST_TRUST)) if scale else 0.0


def _spread(graph: Sparse, values: Matrix, trust: float) -> Matrix:
    spread = values
    for _ in range(HOPS):
        spread = trust * (graph @ spread) + (1 - trust) * values
    return spread


def _likeness(scores: Matrix, chosen: Matrix) -> Matrix:
    """Says how well each text's scores fit those of each label's texts, as in Fisher's LDA."""
    centres = chosen.T @ scores / np.maximum(chosen.sum(axis=0), 1)[:, None]
    rest = scores - chosen @ centres
    covariance = rest.T @ rest / len(scores) + SHRINKAGE * np.eye(len(centres))
    directions = np.linalg.solve(covariance, centres.T)
    return scores @ directions - np.einsum("ij,ji->i", centres, directions) / 2


def _balanced(logits: Matrix) -> Matrix:
    """Lifts the labels that few texts get, by unbalanced Sinkhorn scaling."""
    lift = np.zeros(logits.shape[1])
    for _ in range(BALANCING_PASSES):
        lift = BALANCE * (lift - np.logaddexp.reduce(normalised(logits + lift), axis=0))
    return logits + lift
