"""Hands our episodes to TRL, which keeps the loss, the optimiser and the checkpoints.

It overrides two private methods, and tests/test_grpo.py holds its gradients equal to those of
the stock trainer.
"""

import logging
from collections import deque
from collections.abc import Sequence
from functools import cache
from itertools import zip_longest
from pathlib import Path
from typing import Any, NoReturn

import torch
from datasets import Dataset
from peft import PeftModel
from torch import Tensor
from trl import GRPOConfig, GRPOTrainer
from trl.models.utils import disable_gradient_checkpointing
from trl.trainer.utils import pad, use_adapter

from coevo_core.batching import in_groups
from coevo_core.config.training import Training
from coevo_core.models.attention import is_plain_transformer
from coevo_core.models.loading import LanguageModel, backbone_source
from coevo_core.models.lora import with_lean_adapters
from coevo_core.sampling.cast import Cast
from coevo_core.training import team
from coevo_core.training.episodes import Episode
from coevo_core.training.feeding import Play, on_one_gpu, run, shared_arguments, take_over
from coevo_core.training.journal import Journal
from coevo_core.training.passes import in_trees, in_updates, with_gradient
from coevo_core.training.tree import score_as_tree

Pass = dict[str, Tensor]
PROBED_EPISODES = 2
EXACT_SAMPLER_GAP = 1e-3  # below it, the sampler's log-probabilities spare the trainer a pass

# TRL says that it ignores `model_init_kwargs`, and then loads the reference model with them.
logging.getLogger(GRPOTrainer.__module__).addFilter(
    lambda record: "`model_init_kwargs` will be ignored" not in record.getMessage()
)


def train(
    cast: Cast, settings: Training, play: Play, journal: Journal, checkpoints: Path, seed: int
) -> Any:
    """Trains `cast.trainee` in place, from the last complete checkpoint if there is one."""
    return run(
        EpisodeTrainer(cast, settings, play, journal, checkpoints, seed), journal, checkpoints
    )


def grpo_config(cast: Cast, settings: Training, checkpoints: Path, seed: int) -> GRPOConfig:
    # TRL refuses groups of one. It only counts by these sizes, so their ratios are what matters.
    settings = settings.model_copy(update={"samples": max(settings.samples, 2)})
    config = GRPOConfig(
        **shared_arguments(cast, settings, checkpoints, seed),
        disable_dropout=True,
        pad_to_multiple_of=None,  # TRL would pad for cuDNN's attention, which is off
        max_steps=settings.steps,
        num_generations=settings.samples,
        generation_batch_size=settings.episodes_per_batch * team.size(),
        per_device_train_batch_size=settings.episodes_per_update,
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


class EpisodeTrainer(GRPOTrainer):
    def __init__(
        self,
        cast: Cast,
        settings: Training,
        play: Play,
        journal: Journal,
        checkpoints: Path,
        seed: int,
    ) -> None:
        self._settings, self._play, self._journal = settings, play, journal
        self._rows_per_pass = cast.compute.train_batch
        self._updates: deque[list[Pass]] = deque()
        config = grpo_config(cast, settings, checkpoints, seed)
        if not isinstance(cast.trainee, PeftModel):
            # TRL loads the reference model itself, and would otherwise take the hub's newest.
            _, revision = backbone_source(cast.base, cast.weights[journal.role])
            config.model_init_kwargs = {"revision": revision, "device_map": None}
        prompts = [""] * settings.batches * settings.prompts * team.size()
        super().__init__(
            model=with_lean_adapters(cast.trainee),
            args=config,
            processing_class=cast.prompter.tokenizer,
            reward_funcs=_never_called,
            # TRL counts batches by its data set. What is in them comes from `play`.
            train_dataset=Dataset.from_dict({"prompt": prompts}),
        )
        take_over(self)

    def training_step(self, model: LanguageModel, _: object, count: object) -> Tensor:
        if not self._updates:
            episodes = self._play(self.state.global_step // self._settings.steps_per_batch)
            # A time-out in grading could make the members' rewards differ.
            episodes = team.gathered([] if team.rank() else episodes)
            checkpointing = self.args.gradient_checkpointing_kwargs
            with torch.no_grad(), disable_gradient_checkpointing(self.model, checkpointing):
                self._updates.extend(self._as_updates(episodes) * self._settings.epochs)
        backward = super().training_step
        losses = [backward(model, one, count) for one in self._updates.popleft()]
        if team.size() > 1:
            for weights in model.parameters():
                if weights.grad is not None:
                    weights.grad = self.accelerator.reduce(weights.grad, "mean")
        return torch.stack(losses).sum()

    def _prepare_inputs(self, batch: Pass) -> Pass:
        """TRL would sample here, then shuffle, and so part the replies that share a prompt."""
        # TRL's loss broadcasts its bounds, so each episode may have its own.
        self.epsilon_high = self._settings.clip_high + batch["extra_clip"][:, None]
        self.epsilon_low = torch.full_like(self.epsilon_high, self._settings.clip_low)
        if self.state.global_step:
            return batch
        # The KL term's first gradient is only rounding, which AdamW would blow up into a step.
        return batch | {"tool_mask": batch["tool_mask"] * (batch["advantages"] != 0)[:, None]}

    def _as_updates(self, episodes: Sequence[Episode]) -> list[list[Pass]]:
        gaps = self.sampler_gaps(episodes[:PROBED_EPISODES])
        self._journal.add_batch(episodes, gaps)
        sampler_is_exact = all(abs(gap) < EXACT_SAMPLER_GAP for row in gaps for gap in row)
        sampled = sum(sum(episode.reply.sampled) for episode in episodes)
        if constant := self._settings.loss_tokens:
            sampled = constant * len(episodes)
        total = {"num_items_in_batch": torch.tensor(sampled, device=self.accelerator.device)}
        return [
            [one | total for one in self._own_passes(update, sampler_is_exact)]
            for update in in_updates(
                episodes, self._settings.steps_per_batch // self._settings.epochs
            )
        ]

    def _own_passes(self, update: Sequence[Episode], sampler_is_exact: bool) -> list[Pass]:
        split = in_trees if is_plain_transformer(self.model) else in_groups
        shares = team.shares(with_gradient(update, self.beta))
        parts = [split(share, self._rows_per_pass) if share else [] for share in shares]
        passes = []
        # TRL gathers a metric per row in each pass, so all members pad to the same number of both.
        for together in zip_longest(*parts, fillvalue=[]):
            own = together[team.rank()]
            padding = [(own or update)[0]] * (max(map(len, together)) - len(own))
            passes.append(self._as_pass([*own, *padding], sampler_is_exact))
            passes[-1]["tool_mask"][len(own) :] = 0
        return passes

    def _as_pass(self, episodes: Sequence[Episode], sampler_is_exact: bool) -> Pass:
        batch = self._collate(episodes)
        drawn_at = batch.pop("logprobs")

        @cache
        def current() -> Tensor:
            return drawn_at if sampler_is_exact else self._logprobs(self.model, batch)

        if self._settings.steps_per_batch > 1:
            batch["old_per_token_logps"] = current()
        if self.beta:
            is_reference = self.state.global_step == 0  # the round's first weights
            batch["ref_per_token_logps"] = current() if is_reference else self._reference(batch)
        return batch

    def _reference(self, batch: Pass) -> Tensor:
        if self.ref_model is not None:
            return self._logprobs(self.ref_model, batch)
        with use_adapter(self.accelerator.unwrap_model(self.model), "ref"):
            return self._logprobs(self.model, batch)

    def _get_per_token_logps_and_entropies(
        self, model: LanguageModel, ids: Tensor, mask: Tensor, scored: int, **options: Any
    ) -> tuple[Tensor, Tensor | None, Tensor | None]:
        """A tree gives no entropies. No loss uses them, and the journal has its own."""
        if is_plain_transformer(model):
            with self.accelerator.autocast():
                logprobs = score_as_tree(model, ids, mask, scored, self.temperature)
            if logprobs is not None:
                return logprobs, torch.zeros_like(logprobs), None
        return super()._get_per_token_logps_and_entropies(model, ids, mask, scored, **options)

    def _collate(self, episodes: Sequence[Episode]) -> Pass:
        def padded(rows: Sequence[Sequence[float]], side: str, value: int = 0) -> Tensor:
            tensors = [torch.tensor(row) for row in rows]
            return pad(tensors, value, side).to(self.accelerator.device)

        replies = [episode.reply for episode in episodes]
        filler = self.processing_class.pad_token_id
        sampled = padded([reply.sampled for reply in replies], "right").long()
        return {
            "prompt_ids": padded([reply.prompt for reply in replies], "left", filler),
            "prompt_mask": padded([[1] * len(reply.prompt) for reply in replies], "left"),
            "completion_ids": padded([reply.tokens for reply in replies], "right", filler),
            "completion_mask": padded([[1] * len(reply.tokens) for reply in replies], "right"),
            "tool_mask": sampled,  # TRL's name for tokens that are read but not trained on
            "logprobs": padded([reply.logprobs for reply in replies], "right"),
            "extra_clip": torch.tensor(
                [e.reward.extra_clip for e in episodes], device=sampled.device
            ),
            "advantages": torch.tensor([e.advantage for e in episodes], device=sampled.device),
        }

    def _logprobs(self, model: LanguageModel, batch: Pass) -> Tensor:
        ids = torch.cat([batch["prompt_ids"], batch["completion_ids"]], dim=1)
        mask = torch.cat([batch["prompt_mask"], batch["completion_mask"]], dim=1)
        scored = batch["completion_ids"].size(1)
        return self._get_per_token_logps_and_entropies(model, ids, mask, scored)[0]

    @torch.no_grad()
    def sampler_gaps(self, episodes: Sequence[Episode]) -> list[list[float]]:
        scores = self._logprobs(self.model, self._collate(episodes)).tolist()
        return [
            [
                ours - theirs
                for ours, theirs, sampled in zip(
                    row, e.reply.logprobs, e.reply.sampled, strict=False
                )
                if sampled
            ]
            for row, e in zip(scores, episodes, strict=True)
        ]


def _never_called(**_: object) -> NoReturn:
    raise AssertionError("episodes arrive with their rewards")
