"""Samples with transformers. LoRA roles share one copy of the base model with the trainer."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager

import torch
from peft import PeftModel

from coevo_core.models.loading import (
    TRAINED_ADAPTER,
    LanguageModel,
    add_frozen_adapter,
    load_backbone,
)
from coevo_core.models.lora import with_lean_adapters
from coevo_core.models.sharding import is_sharded, whole_copy
from coevo_core.progress import log
from coevo_core.sampling.decoding import decode, in_batches
from coevo_core.sampling.few_rows import quick_on_few_rows
from coevo_core.sampling.protocol import (
    Completion,
    Decoding,
    OnProgress,
    Request,
    Scoring,
    distinct_scorings,
)
from coevo_core.sampling.role_models import RoleModels
from coevo_core.sampling.scoring import in_passes, score_together


class TransformersSampler:
    def __init__(self, models: RoleModels) -> None:
        self._models, self._rows = models, models.compute.sample_batch
        self._is_float32 = models.base.precision == "float32"
        self._shared: LanguageModel = (
            models.trainee if isinstance(models.trainee, PeftModel) else None
        )
        self._own: dict[str, LanguageModel] = {}
        self._adapters: dict[str, str] = {}
        if models.trained and self._shared:
            self._adapters[models.trained] = TRAINED_ADAPTER
        elif models.trained:
            self._own[models.trained] = models.trainee
        for role, weights in models.frozen.items():
            if weights.kind == "full":
                self._own[role] = load_backbone(
                    models.base, weights, models.device, models.base.precision
                )
                continue
            if self._shared is None:
                self._shared = load_backbone(
                    models.base, weights, models.device, models.base.precision
                )
            if weights.kind == "lora":
                self._shared = add_frozen_adapter(self._shared, role, weights)
                self._adapters[role] = role
        # A merged adapter costs nothing to run. In fewer bits, merging would round it away.
        is_exact = self._is_float32 and not models.base.quantization
        if len(models.weights) == 1 and models.frozen and self._adapters and is_exact:
            self._shared, self._adapters = self._shared.merge_and_unload(), {}
        if self._adapters:
            with_lean_adapters(self._shared)

    def sample(
        self, role: str, requests: Sequence[Request], decoding: Decoding, on_progress: OnProgress
    ) -> list[list[Completion]]:
        with self._speaking_as(role) as model:
            groups: list[list[Completion]] = []
            while batch := next(in_batches(requests[len(groups) :], self._rows), None):
                try:
                    groups += decode(model, self._models.prompter, batch, decoding, on_progress)
                except torch.OutOfMemoryError:
                    if len(batch) == 1:
                        raise
                    self._halve(sum(request.completions for request in batch))
            return groups

    def score(self, role: str, requests: Sequence[Scoring]) -> list[list[float]]:
        distinct = distinct_scorings(requests, self._models.prompter.context)
        scores: dict[Scoring, list[float]] = {}
        with self._speaking_as(role) as model:
            while batch := next(in_passes(model, distinct[len(scores) :], self._rows), None):
                try:
                    scores.update(zip(batch, score_together(model, batch), strict=True))
                except torch.OutOfMemoryError:
                    if len(batch) == 1:
                        raise
                    self._halve(len(batch))
        return [[*scores.get(request, ())] for request in requests]

    def sync(self) -> None:
        """Drops its outdated copy of sharded weights. It reads any others from the trainer."""
        self.sleep()

    def sleep(self) -> None:
        """Drops its copy of sharded weights, since its cache is freed after each batch."""
        if self._models.trained in self._own:
            self._own[self._models.trained] = self._models.trainee

    def _halve(self, rows: int) -> None:
        self._rows = rows // 2
        log.warning(f"memory ran out, so {self._rows} replies are now sampled at once")

    @contextmanager
    def _speaking_as(self, role: str) -> Iterator[LanguageModel]:
        """Yields the role's model, and afterwards puts it back as the trainer left it."""
        model: LanguageModel = self._own.get(role, self._shared)
        if is_sharded(model):  # all processes get here, also those with nothing to sample
            model = whole_copy(model, self._models.device, self._models.base.precision)
            self._own[role] = model
        with ExitStack() as restore:
            restore.callback(model.train, model.training)
            if role in self._adapters:
                restore.callback(model.set_adapter, model.active_adapter)
                model.set_adapter(self._adapters[role])
            elif isinstance(model, PeftModel):
                restore.enter_context(model.disable_adapter())
            if self._is_float32:
                restore.enter_context(quick_on_few_rows(model))
            else:
                restore.enter_context(torch.autocast(self._models.device, torch.bfloat16))
            yield model.eval()
