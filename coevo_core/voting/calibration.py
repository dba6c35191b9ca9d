"""Takes a model's liking for some options out of its choices, with no labels.

Batch calibration (arXiv 2309.17249) subtracts each option's mean log-probability. We also divide by
its spread, or a long name, whose log-probability swings most, would win every close call. Both
punish an option for being the right one often, so they are taken again and again, with an equal
weight for the rows of each chosen option.
"""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

Matrix = NDArray[np.float64]  # a row for each text, and a column for each option

PASSES = 10
SHARPNESS = 3  # logits for each standard deviation
LEAST_SPREAD = 1e-6


def calibrated(rows: Sequence[Mapping[str, float]]) -> list[dict[str, float]]:
    """Turns each row's log-probabilities of the same options into chances that sum to 1."""
    if not rows:
        return []
    return as_chances(SHARPNESS * standard_scores(as_matrix(rows)), [*rows[0]])


def standard_scores(values: Matrix) -> Matrix:
    """Says how far each option stands out in each row, in its own standard deviations."""
    values = values - values.mean(axis=1, keepdims=True)
    weights = np.ones(len(values))
    for _ in range(PASSES):
        gaps = values - np.average(values, axis=0, weights=weights)
        scores = gaps / (np.sqrt(np.average(gaps**2, axis=0, weights=weights)) + LEAST_SPREAD)
        chosen = scores.argmax(axis=1)
        weights = 1 / np.bincount(chosen)[chosen]
    return scores


def normalised(logits: Matrix) -> Matrix:
    """Turns each row's logits into log-probabilities."""
    return logits - np.logaddexp.reduce(logits, axis=1, keepdims=True)


def as_matrix(rows: Sequence[Mapping[str, float]]) -> Matrix:
    return np.array([[row[option] for option in rows[0]] for row in rows])


def as_chances(logits: Matrix, options: Sequence[str]) -> list[dict[str, float]]:
    return [dict(zip(options, row, strict=True)) for row in np.exp(normalised(logits)).tolist()]
