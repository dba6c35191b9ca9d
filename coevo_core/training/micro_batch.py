"""Keeps the size of a pass, which is halved whenever the device runs out of memory."""

import gc
from collections.abc import Callable, Sequence
from typing import TypeVar

import torch

from coevo_core.progress import log
from coevo_core.training import team

T = TypeVar("T")
R = TypeVar("R")


class MicroBatch:
    """Runs passes of `size` padded rows, which never grows again. At 0, each example goes alone.

    That is less than 1, at which a tree still packs short rollouts into the room of a long one.
    """

    def __init__(self, size: int) -> None:
        self.size = team.train_batch(size)

    def run(
        self,
        split: Callable[[int], Sequence[Sequence[T]]],
        work: Callable[[Sequence[T]], R],
        undo: Callable[[], None] = lambda: None,
    ) -> list[R]:
        """Works on each pass that `split` makes for the size, and returns the results.

        A failed backward pass leaves a part of its gradient among the earlier passes'. So after
        `undo`, all of them are made again.
        """
        while True:
            results = []
            for examples in split(self.size):
                try:
                    results.append(work(examples))
                except torch.OutOfMemoryError:
                    if len(examples) == 1:
                        raise
                    break  # the exception holds the pass's tensors until its handler ends
            else:
                return results
            while examples in split(self.size):
                self.size //= 2
            if team.is_member():
                team.restart(self.size)
            log.warning(team.smaller_passes(self.size))
            undo()
            gc.collect()
            torch.cuda.empty_cache()
