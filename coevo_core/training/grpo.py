"""Hands our rollouts to TRL, which keeps the loss, the optimiser and the checkpoints.

It overrides three private methods, and test_grpo.py holds its gradients equal to those of
the stock trainer.
"""

from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from pathlib import Path
from typing import Any, NoReturn

import torch
from datasets import Dataset
from peft import PeftModel
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from trl import GRPOConfig, GRPOTrainer
from trl.models.utils import disable_gradient_checkpointing
from trl.trainer.utils import add_fused_lm_head, use_adapter

from coevo_core.config.training import Training
from coevo_core.models.attention import is_plain_transformer
from coevo_core.models.loading import LanguageModel
from coevo_core.models.lora import with_lean_adapters
from coevo_core.models.sharding import is_sharded
from coevo_core.models.tree import score_as_tree
from coevo_core.progress import log
from coevo_core.sampling.role_models import RoleModels
from coevo_core.training import mismatch, passes, pcgrad, team
from coevo_core.training.feeding import (
    Play,
    forget_passes,
    idle_step,
    keeping_precision,
    load_reference,
    on_one_gpu,
    run,
    shared_arguments,
    take_over,
)
from coevo_core.training.micro_batch import MicroBatch
from coevo_core.training.passes import Pass, tokens_of
from coevo_core.training.rollouts import Rollout
from coevo_core.training.training_log import TrainingLog

Scores = dict[tuple[int, ...], Tensor]  # a reply's log-probabilities, by its rollout's tokens
Outputs = tuple[Tensor, Tensor | None, Tensor | None]  # log-probabilities, entropies, router loss
PROBED_ROLLOUTS = 2
EXACT_SAMPLER_GAP = 1e-3  # below it, the sampler's log-probabilities spare the trainer a pass


def train(
    models: RoleModels,
    settings: Training,
    play: Play,
    training_log: TrainingLog,
    checkpoints: Path,
    seed: int,
) -> Any:
    """Trains `models.trainee` in place, from the last complete checkpoint if there is one."""
    with keeping_precision(models.trainee):
        trainer = RolloutTrainer(models, settings, play, training_log, checkpoints, seed)
    return run(trainer, training_log, checkpoints)


def grpo_config(models: RoleModels, settings: Training, checkpoints: Path, seed: int) -> GRPOConfig:
    # TRL refuses groups of one. It only counts by these sizes, so their ratios are what matters.
    settings = settings.model_copy(update={"samples": max(settings.samples, 2)})
    config = GRPOConfig(
        **shared_arguments(models, settings, checkpoints, seed),
        disable_dropout=True,
        pad_to_multiple_of=None,  # TRL would pad for cuDNN's attention, which is off
        max_steps=settings.steps,
        num_generations=settings.samples,
        generation_batch_size=settings.rollouts_per_batch * team.size(),
        per_device_train_batch_size=settings.rollouts_per_update,
        gradient_accumulation_steps=1,  # `training_step` splits an update into passes
        num_iterations=settings.epochs,
        temperature=settings.temperature,
        loss_type="dapo",  # a mean over tokens, whatever the size of a pass
        beta=settings.kl,
        use_bias_correction_kl=False,  # the plain k3 estimate
        epsilon=settings.clip_low,
        epsilon_high=settings.clip_high,
        delta=settings.dual_clip,
        save_steps=settings.steps_per_batch,
    )
    return on_one_gpu(config)


class RolloutTrainer(GRPOTrainer):
    def __init__(
        self,
        models: RoleModels,
        settings: Training,
        play: Play,
        training_log: TrainingLog,
        checkpoints: Path,
        seed: int,
    ) -> None:
        self._settings, self._play, self._log = settings, play, training_log
        self._micro_batch = MicroBatch(models.compute.train_batch)
        self._is_apart = models.compute.is_apart
        if settings.sample_ahead and not self._is_apart:
            log.warning(
                f"train_{training_log.role}.sample_ahead saves no time here, because the trainer's "
                "device samples too. It needs vLLM on other GPUs: see compute.vllm_gpus."
            )
        self._split = passes.in_trees if is_plain_transformer(models.trainee) else passes.in_rows
        # These describe the batch in hand. None depends on the size of a pass, which may change.
        self._updates: deque[Sequence[Rollout]] = deque()
        self._fixed: dict[str, Scores] = {}
        self._loss_tokens, self._sampler_is_exact = 0, False
        config = grpo_config(models, settings, checkpoints, seed)
        needs_reference = settings.kl and not isinstance(models.trainee, PeftModel)
        if needs_reference:
            config.beta = 0.0  # or TRL would load one itself: whole, and the hub's newest
        prompts = [""] * settings.batches * settings.prompts * team.size()
        super().__init__(
            model=with_lean_adapters(models.trainee),
            args=config,
            processing_class=models.prompter.tokenizer,
            reward_funcs=_never_called,
            # TRL counts batches by its data set. What is in them comes from `play`.
            train_dataset=Dataset.from_dict({"prompt": prompts}),
        )
        take_over(self)
        if needs_reference:
            self.beta, self.ref_model = settings.kl, load_reference(models, training_log.role)
            add_fused_lm_head(self.ref_model, temperature=self.temperature)

    def training_step(self, model: LanguageModel, _: object, count: object) -> Tensor:
        settings, record = self._settings, self._log
        batch = self.state.global_step // settings.steps_per_batch
        if not self._updates:
            rollouts = team.agreed(self._play(batch)) if record.ahead is None else record.ahead
            checkpointing = self.args.gradient_checkpointing_kwargs
            with torch.no_grad(), disable_gradient_checkpointing(self.model, checkpointing):
                self._start_batch(rollouts, is_stale=record.ahead is not None)
            record.ahead = None
        gradient = partial(self._gradient, model, self._updates.popleft(), count)
        if self._updates or not settings.sample_ahead or batch + 1 == settings.batches:
            return gradient()
        # No weight moves until this returns, so the replies are the same in either order.
        with ThreadPoolExecutor(1) as thread:
            loss = thread.submit(gradient).result if self._is_apart else gradient
            record.ahead = team.agreed(self._play(batch + 1))
            return loss()

    def _gradient(self, model: LanguageModel, update: Sequence[Rollout], count: object) -> Tensor:
        if not update:
            return idle_step(self)
        roles = dict.fromkeys(rollout.role for rollout in update)
        if len(roles) == 1 or not getattr(self._settings, "pcgrad", False):
            return self._backward(model, update, count)
        losses, gradients = [], []
        for role in roles:
            losses.append(self._backward(model, [one for one in update if one.role == role], count))
            gradients.append(pcgrad.taken_from(model))
        pcgrad.set_sum(gradients)
        return torch.stack(losses).sum()

    def _backward(self, model: LanguageModel, update: Sequence[Rollout], count: object) -> Tensor:
        step = super().training_step
        losses = self._micro_batch.run(
            partial(passes.own_passes, update, self._split),
            lambda rollouts: step(model, self._as_pass(rollouts), count),
            partial(forget_passes, self),
        )
        if team.size() > 1 and not is_sharded(model):  # FSDP averages in each pass
            for weights in model.parameters():
                if weights.grad is not None:
                    weights.grad = self.accelerator.reduce(weights.grad, "mean")
        return torch.stack(losses).sum()

    def _prepare_inputs(self, batch: Pass) -> Pass:
        """TRL would sample here, then shuffle, and so part the replies that share a prompt."""
        # TRL's loss broadcasts its bounds, so each rollout may have its own.
        self.epsilon_high = self._settings.clip_high + batch["extra_clip"][:, None]
        self.epsilon_low = torch.full_like(self.epsilon_high, self._settings.clip_low)
        if self.state.global_step:
            return batch
        # The KL term's first gradient is only rounding, which AdamW would blow up into a step.
        return batch | {"tool_mask": batch["tool_mask"] * batch["advantages"].any(1, keepdim=True)}

    def _compute_loss(self, model: LanguageModel, batch: Pass) -> Tensor:
        """The importance weights scale the advantages, and so all of the loss but its KL term.

        They may need this very pass's log-probabilities, so the pass is made first.
        """
        settings, outputs = self._settings, self._forward(model, batch, self.aux_loss_enabled)
        if settings.importance_cap and not self._sampler_is_exact:
            old = batch.get("old_per_token_logps", outputs[0].detach())
            gaps = old - batch["sampler_logprobs"]
            weights = mismatch.importance_weights(gaps, settings.top_p, settings.importance_cap)
            batch = batch | {"advantages": batch["advantages"] * weights}
        self._outputs = [outputs]
        return super()._compute_loss(model, batch)

    def _get_per_token_logps_and_entropies(self, *_: object, **__: object) -> Outputs:
        return self._outputs.pop()

    def _start_batch(self, rollouts: Sequence[Rollout], is_stale: bool) -> None:
        """Plans its updates, and takes the log-probabilities that stay fixed through them."""
        settings, replies = self._settings, [rollout.reply for rollout in rollouts]
        gaps = self.sampler_gaps(passes.probes(rollouts, PROBED_ROLLOUTS)) if rollouts else []
        self._log.add_batch(rollouts, gaps, settings.top_p)
        self._sampler_is_exact = (
            not is_stale
            and settings.top_p == 1
            and all(len(reply.logprobs) == len(reply.tokens) for reply in replies)
            and all(abs(gap) < EXACT_SAMPLER_GAP for row in gaps for gap in row)
        )
        self._loss_tokens = sum(settings.loss_tokens or sum(reply.sampled) for reply in replies)
        updates = [
            passes.with_gradient(update, self.beta)
            for update in passes.in_updates(rollouts, settings.steps_per_batch // settings.epochs)
        ]
        self._updates.extend(updates * settings.epochs)

        @cache
        def current() -> Scores:
            if self._sampler_is_exact:
                return {
                    tokens_of(rollout): torch.tensor(rollout.reply.logprobs) for rollout in rollouts
                }
            return self._own_scores(self.model, updates)

        self._fixed = {"old_per_token_logps": current()} if settings.steps_per_batch > 1 else {}
        if self.beta:
            is_reference = self.state.global_step == 0  # the round's first weights
            scores = current() if is_reference else self._reference(updates)
            self._fixed["ref_per_token_logps"] = scores

    def _reference(self, updates: Sequence[Sequence[Rollout]]) -> Scores:
        if self.ref_model is not None:
            return self._own_scores(self.ref_model, updates)
        with use_adapter(self.accelerator.unwrap_model(self.model), "ref"):
            return self._own_scores(self.model, updates)

    def _own_scores(self, model: LanguageModel, updates: Sequence[Sequence[Rollout]]) -> Scores:
        scores: Scores = {}
        for update in filter(None, updates):
            scores |= self._scores(model, partial(passes.own_passes, update, self._split))
        return scores

    def _scores(
        self, model: LanguageModel, split: Callable[[int], Sequence[Sequence[Rollout]]]
    ) -> Scores:
        def score(rollouts: Sequence[Rollout]) -> Scores:
            logprobs = self._forward(model, self._collate(rollouts))[0].cpu()
            rows = zip(rollouts, logprobs, strict=True)
            return {tokens_of(rollout): row[: len(rollout.reply.tokens)] for rollout, row in rows}

        return {key: row for one in self._micro_batch.run(split, score) for key, row in one.items()}

    def _as_pass(self, rollouts: Sequence[Rollout]) -> Pass:
        fixed = {
            name: pad_sequence(
                [scores[tokens_of(rollout)] for rollout in rollouts], batch_first=True
            )
            for name, scores in self._fixed.items()
        } | {"num_items_in_batch": torch.tensor(self._loss_tokens)}
        device = self.accelerator.device
        return self._collate(rollouts) | {name: one.to(device) for name, one in fixed.items()}

    def _forward(self, model: LanguageModel, batch: Pass, router_loss: bool = False) -> Outputs:
        """A tree gives no entropies. No loss uses them, and the training log has its own."""
        ids = torch.cat([batch["prompt_ids"], batch["completion_ids"]], dim=1)
        mask = torch.cat([batch["prompt_mask"], batch["completion_mask"]], dim=1)
        scored = batch["completion_ids"].size(1)
        if is_plain_transformer(model):
            with self.accelerator.autocast():
                logprobs = score_as_tree(model, ids, mask, scored, self.temperature)
            if logprobs is not None:
                return logprobs, torch.zeros_like(logprobs), None
        options = {"compute_entropy": torch.is_grad_enabled(), "compute_aux_loss": router_loss}
        return super()._get_per_token_logps_and_entropies(model, ids, mask, scored, **options)

    def _collate(self, rollouts: Sequence[Rollout]) -> Pass:
        return passes.collate(rollouts, self.processing_class.pad_token_id, self.accelerator.device)

    @torch.no_grad()
    def sampler_gaps(self, rollouts: Sequence[Rollout]) -> list[list[float]]:
        """Returns the trainer's log-probability less the sampler's, for each sampled token."""
        scores = self._scores(self.model, partial(self._split, rollouts))

        def gaps(rollout: Rollout) -> list[float]:
            reply, own = rollout.reply, scores[tokens_of(rollout)].tolist()
            places = zip(own, reply.logprobs, reply.sampled, strict=False)
            return [ours - theirs for ours, theirs, sampled in places if sampled]

        return [*map(gaps, rollouts)]


def _never_called(**_: object) -> NoReturn:
    raise AssertionError("rollouts arrive with their rewards")
