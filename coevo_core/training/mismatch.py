"""Measures and corrects the gap between the sampler's and the trainer's probabilities.

A gap is the trainer's log-probability of a token less the sampler's. With `top_p` below 1, even an
exact sampler has one: it divides by the mass that it keeps, which lies between `top_p` and 1. That
much of a gap is intended, so it neither changes a weight nor counts towards a warning.
"""

import math
from collections.abc import Sequence
from statistics import fmean
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:  # stages that need no model import this too
    from torch import Tensor

LARGEST_EXPONENT = 100


def importance_weights(gaps: "Tensor", top_p: float, cap: float) -> "Tensor":
    """Returns each token's truncated importance weight. A gap of NaN is unknown, and weighs 1."""
    return _unexplained(gaps.nan_to_num(0.0), top_p).exp().clamp(max=cap)


def summary(gaps: Sequence[Sequence[float]], top_p: float) -> tuple[float, float]:
    """Returns the mean size of a token's gap, and the typical probability ratio of a reply."""
    replies = [np.array(reply) for reply in gaps if reply]
    # Token by token, rounding would pass the bounds on one side only, and add up over a reply.
    sums = [float(_unexplained(reply.sum(), top_p, len(reply))) for reply in replies]
    gap = float(abs(_unexplained(np.concatenate(replies), top_p)).mean())
    return gap, math.exp(min(fmean(sums), LARGEST_EXPONENT))


def _unexplained(gaps: Any, top_p: float, tokens: int = 1) -> Any:
    """Returns the part of the gaps, in an array or a tensor, that `top_p` does not explain."""
    return gaps - gaps.clip(tokens * math.log(top_p), 0)
