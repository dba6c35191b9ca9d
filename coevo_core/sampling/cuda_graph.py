"""Replays a decoding step as a CUDA graph.

A step is thousands of small kernels, and Python takes longer to launch them than a GPU to run them.
"""

from collections.abc import Callable

import torch
from torch import Tensor

PLAIN_CALLS = 3  # they warm the kernels up, and a very short reply would not repay a capture


class Replayer:
    """Captures a function once its inputs keep their shapes, and replays it until they change.

    The function must not read a tensor's values in Python, and all else that it reads must stay
    at the same address for as long as the shapes do. The next call overwrites a result.
    """

    def __init__(self) -> None:
        self._shapes: list[torch.Size] = []
        self._calls = 0
        self._captured: tuple[torch.cuda.CUDAGraph, list[Tensor], Tensor] | None = None

    def __call__(self, function: Callable[..., Tensor], *inputs: Tensor) -> Tensor:
        if (shapes := [tensor.shape for tensor in inputs]) != self._shapes:
            self._shapes, self._calls, self._captured = shapes, 0, None
        self._calls += 1
        if self._calls <= PLAIN_CALLS:
            return function(*inputs)
        if self._captured is None:
            graph, slots = torch.cuda.CUDAGraph(), [tensor.clone() for tensor in inputs]
            # Other threads, such as NCCL's watchdog, may use CUDA meanwhile.
            with torch.cuda.graph(graph, capture_error_mode="thread_local"):
                self._captured = graph, slots, function(*slots)
        graph, slots, output = self._captured
        for slot, tensor in zip(slots, inputs, strict=True):
            slot.copy_(tensor)
        graph.replay()
        return output
