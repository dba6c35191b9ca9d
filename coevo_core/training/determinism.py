"""Makes a GPU add up a gradient in one order, so that a resumed run repeats an unbroken one."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch.utils import deterministic

from coevo_core.models.attention import is_plain_transformer
from coevo_core.models.loading import LanguageModel


@contextmanager
def deterministically(model: LanguageModel) -> Iterator[None]:
    """Leaves other kinds of model alone, as PyTorch refuses a kernel that has no such variant."""
    is_on = torch.are_deterministic_algorithms_enabled()
    if is_on or model.device.type != "cuda" or not is_plain_transformer(model):
        yield
        return
    deterministic.fill_uninitialized_memory = False  # type: ignore[attr-defined]
    torch.use_deterministic_algorithms(True)
    try:
        yield
    finally:
        torch.use_deterministic_algorithms(False)
