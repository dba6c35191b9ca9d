"""Holds a model's state while it writes many replies. Sequences join, fork and leave."""

from collections.abc import Sequence
from typing import Protocol

import torch
from torch import Tensor
from transformers import DynamicCache

from coevo_core.models.loading import LanguageModel
from coevo_core.sampling.protocol import Request

Tokens = tuple[int, ...]
Fork = tuple[int, int]  # a sequence's number in the batch, and a token that follows it


class Batch(Protocol):
    def plan(self, requests: Sequence[Request]) -> list[int]:
        """Gets ready for the requests, and returns their numbers in the best order to serve."""

    def vacancies(self, replies: int) -> int:
        """Says how many more replies may start now, while that many are being written."""

    def join(self, prompts: Sequence[Tokens]) -> Tensor:
        """Adds a sequence for each prompt, and returns the logits of the tokens after them."""

    def feed(self, forks: Sequence[Fork]) -> Tensor:
        """Replaces its sequences by the forks, and returns the logits of the tokens after them."""

    def empty(self) -> None:
        """Ends all its sequences."""


class PaddedBatch:
    """Serves any causal model through its own cache, which takes no prompt while it is in use."""

    def __init__(self, model: LanguageModel, size: int) -> None:
        self._model, self._size = model, size
        # An index, not a count: given a slice, PyTorch copies a frozen output layer for each row.
        self._last = torch.tensor([-1], device=model.device)
        self.empty()

    def plan(self, requests: Sequence[Request]) -> list[int]:
        return [*range(len(requests))]

    def vacancies(self, replies: int) -> int:
        return 0 if replies else self._size

    def join(self, prompts: Sequence[Tokens]) -> Tensor:
        self._present: Tensor = torch.zeros(len(prompts), 0, dtype=torch.bool).to(
            self._model.device
        )
        return self._append(prompts)

    def feed(self, forks: Sequence[Fork]) -> Tensor:
        kept = torch.tensor([number for number, _ in forks], device=self._model.device)
        self._cache.reorder_cache(kept)
        self._present = self._present[kept]
        return self._append([(token,) for _, token in forks])

    def empty(self) -> None:
        self._cache = DynamicCache(config=self._model.config)

    def _append(self, tokens: Sequence[Tokens]) -> Tensor:
        width = max(map(len, tokens))
        padded = [[-1] * (width - len(row)) + list(row) for row in tokens]
        ids = torch.tensor(padded, device=self._model.device)
        self._present = torch.cat([self._present, ids >= 0], dim=1)
        return self._model(
            input_ids=ids.clamp(min=0),
            attention_mask=self._present.long(),
            position_ids=(self._present.cumsum(dim=1)[:, -width:] - 1).clamp(min=0),
            cache=self._cache,
            use_cache=True,
            logits_to_keep=self._last,
        ).logits[:, -1]
