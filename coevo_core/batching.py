"""Splits things into batches."""

import random
from collections.abc import Sequence
from typing import TypeVar

T = TypeVar("T")


def shuffled_batches(items: Sequence[T], count: int, size: int, seed: int) -> list[list[T]]:
    """Returns `count` full batches, in which every item is used once before any is used again."""
    rng, order = random.Random(seed), list[T]()
    while len(order) < count * size:
        order += rng.sample(items, len(items))
    return [order[number * size : (number + 1) * size] for number in range(count)]


def in_groups(items: Sequence[T], size: int) -> Sequence[Sequence[T]]:
    return [items[start : start + size] for start in range(0, len(items), size)]
