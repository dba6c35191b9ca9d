"""Splits things into batches."""

import random
from collections.abc import Sequence
from typing import TypeVar

T = TypeVar("T")


def deal(items: Sequence[T], hands: int, size: int, seed: int) -> list[list[T]]:
    """Full hands, in which every item is used once before any is used again."""
    shuffler, deck = random.Random(seed), list[T]()
    while len(deck) < hands * size:
        deck += shuffler.sample(items, len(items))
    return [deck[hand * size : (hand + 1) * size] for hand in range(hands)]


def in_groups(items: Sequence[T], size: int) -> Sequence[Sequence[T]]:
    return [items[start : start + size] for start in range(0, len(items), size)]
