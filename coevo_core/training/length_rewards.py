"""Pays a group's replies for being short. Each function gives what is added to each reward."""

import math
from collections.abc import Sequence
from itertools import compress
from statistics import fmean, median

from coevo_core.config.training import Training

EASY, HARD, BONUS = 0.95, 0.3, 0.05  # of DR. SAF
EFFORT, STEEPNESS = 0.75, 10
WINDOWS = 12  # in a token limit, as ASRR has 2,048 of 24,000
TINY = 1e-9


def asrr(
    right: Sequence[bool], lengths: Sequence[int], threshold: float, weight: float, window: float
) -> list[float]:
    """A group that is accurate enough pays for each token beyond its shortest right reply."""
    if (accuracy := fmean(right)) < threshold or not accuracy:
        return [0.0] * len(right)
    weight *= (accuracy - threshold + TINY) / (1 - threshold + TINY)
    shortest = min(compress(lengths, right))
    return [-weight * min(max((length - shortest) / window, 0), 1) for length in lengths]


def dr_saf(right: Sequence[bool], lengths: Sequence[int]) -> list[float]:
    """A short right reply earns on an easy question, and a long wrong one on a hard question."""
    accuracy, middle = fmean(right), median([*compress(lengths, right)] or lengths)

    def earns(is_right: bool, length: int) -> bool:
        if is_right:
            return accuracy >= EASY and length <= middle
        return accuracy < HARD and length >= middle

    return [BONUS * earns(*pair) for pair in zip(right, lengths, strict=True)]


def effort(
    right: Sequence[bool], lengths: Sequence[int], fraction: float, is_smooth: bool = True
) -> list[float]:
    """A right reply loses its point as it passes that fraction of the right ones' mean length."""
    usual = fmean([*compress(lengths, right)] or [1]) or 1

    def lost(length: int) -> float:
        spare = fraction - length / usual
        return 0.5 - math.tanh(STEEPNESS * spare / 2) / 2 if is_smooth else float(spare <= 0)

    return [-lost(length) * is_right for is_right, length in zip(right, lengths, strict=True)]


def length_terms(
    settings: Training, max_tokens: int, right: Sequence[bool], lengths: Sequence[int]
) -> list[float]:
    if settings.shorten == "asrr":
        window = settings.shorten_window or max_tokens / WINDOWS
        return asrr(right, lengths, settings.shorten_from, settings.shorten_weight, window)
    return (
        dr_saf(right, lengths) if settings.shorten == "dr_saf" else effort(right, lengths, EFFORT)
    )
