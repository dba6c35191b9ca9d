"""Takes a model's liking for some options out of its choices, with no labels.

Batch calibration (arXiv 2309.17249) subtracts each option's mean log-probability, which also
punishes an option for being the right one often. So the mean is taken again, with an equal weight
for the rows of each chosen option, until the choices settle.
"""

from collections.abc import Mapping, Sequence

import numpy as np

MOST_PASSES = 10


def calibrated(rows: Sequence[Mapping[str, float]]) -> list[dict[str, float]]:
    """Turns each row's log-probabilities of the same options into chances that sum to 1."""
    if not rows:
        return []
    options = [*rows[0]]
    logprobs = np.array([[row[option] for option in options] for row in rows])
    liking = logprobs.mean(axis=0)
    for _ in range(MOST_PASSES):
        chosen = (logprobs - liking).argmax(axis=1)
        liking = np.mean(
            [logprobs[chosen == one].mean(axis=0) for one in np.unique(chosen)], axis=0
        )
    logits = logprobs - liking
    chances = np.exp(logits - np.logaddexp.reduce(logits, axis=1, keepdims=True))
    return [dict(zip(options, row, strict=True)) for row in chances.tolist()]
