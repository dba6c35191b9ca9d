"""Samples with transformers. LoRA roles share one copy of the base model with the trainer."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager

import torch
from peft import PeftModel

from coevo_core import scheduler
from coevo_core.models import resident
from coevo_core.models.attention import is_plain_transformer
from coevo_core.models.decoder import Decoder, PackedDecoder, is_packable, pack
from coevo_core.models.loading import (
    TRAINED_ADAPTER,
    LanguageModel,
    add_frozen_adapter,
    load_backbone,
)
from coevo_core.models.lora import with_lean_adapters
from coevo_core.models.packing import Product, can_pack, can_pack_int8
from coevo_core.models.sharding import is_sharded, whole_copy
from coevo_core.progress import log
from coevo_core.sampling.batches import Batch, PaddedBatch
from coevo_core.sampling.continuous import ContinuousBatch
from coevo_core.sampling.decoding import decode
from coevo_core.sampling.protocol import (
    Completion,
    Decoding,
    Ended,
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
        self._dtype: torch.dtype = getattr(torch, models.base.precision)
        # One copy is kept, under its role (None is the shared base) and whether it is in int8.
        self._packed: dict[tuple[str | None, bool], list[Product]] = {}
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
        if ready := resident.packs.get(models.base):
            self._packed[None, False] = ready
        if self._adapters:
            with_lean_adapters(self._shared)

    def sample(
        self, role: str, requests: Sequence[Request], decoding: Decoding, on_progress: OnProgress
    ) -> list[list[Completion]]:
        groups: dict[int, list[Completion]] = {}
        wanted = [number for number, request in enumerate(requests) if request.completions]
        with self._speaking_as(role) as model:
            while left := [number for number in wanted if number not in groups]:
                asked, prompter = [requests[number] for number in left], self._models.prompter
                try:
                    for index, group in decode(self._batch(role, model), prompter, asked, decoding):
                        groups[left[index]] = group
                        # Episodes may go on in here, and must find PyTorch as they would outside.
                        with (
                            torch.enable_grad(),
                            torch.autocast(self._models.device, enabled=False),
                        ):
                            on_progress(Ended(len(group), {left[index]: group}))
                except torch.OutOfMemoryError:
                    if (rows := min(self._rows, sum(r.completions for r in asked))) == 1:
                        raise
                    self._halve(rows)
        return [groups.get(number, []) for number in range(len(requests))]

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
        """Drops its outdated copies of the weights. It reads any others from the trainer."""
        self.sleep()

    def sleep(self) -> None:
        """Drops its sharded or packed copy of the weights that train."""
        if (trained := self._models.trained) in self._own:
            self._own[trained] = self._models.trainee
            self._packed = {key: own for key, own in self._packed.items() if key[0] != trained}

    def _batch(self, role: str, model: LanguageModel) -> Batch:
        """Keeps one cache, for the role that spoke last, until the episodes in hand have ended.

        Keeping it longer would change the rounding of a resumed stage, which starts with none.
        """
        if not is_plain_transformer(model):
            return PaddedBatch(model, self._rows)
        if (self, role) not in (kept := scheduler.kept()):
            kept.clear()
            kept[self, role] = ContinuousBatch(self._decoder(role, model), self._rows)
        return kept[self, role]

    def _decoder(self, role: str, model: LanguageModel) -> Decoder:
        if self._models.device == "cuda" and is_packable(model):
            return PackedDecoder(model, self._dtype, pack(model, self._dtype, in_int8=False))
        size = sum(weights.numel() for weights in model.parameters()) * self._dtype.itemsize
        wanted = self._models.base.int8
        in_int8 = wanted == "all" or (wanted == "frozen" and role != self._models.trained)
        in_int8 = in_int8 and can_pack_int8()
        has_room = size <= self._models.compute.packed_bytes
        if not (has_room and is_packable(model) and (in_int8 or can_pack(self._dtype))):
            return Decoder(model, self._dtype)
        if (key := (role if role in self._own else None, in_int8)) not in self._packed:
            self._packed.clear()
            self._packed[key] = pack(model, self._dtype, in_int8)
        return PackedDecoder(model, self._dtype, self._packed[key])

    def _halve(self, rows: int) -> None:
        scheduler.kept().clear()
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
            restore.enter_context(torch.no_grad())
            if self._dtype != torch.float32:
                restore.enter_context(torch.autocast(self._models.device, torch.bfloat16))
            yield model.eval()
