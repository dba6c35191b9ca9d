"""Hands a set of rollouts to TRL's SFT, DPO or reward trainer, which draws a round's batches.

Several processes share the sampling, and each then makes every pass of the update.
"""

import random
from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import torch
from datasets import Dataset
from peft import PeftModel
from torch import Tensor
from trl import DPOConfig, DPOTrainer, RewardConfig, RewardTrainer, SFTConfig, SFTTrainer
from trl.trainer.utils import pad

from coevo_core.batching import in_groups, shuffled_batches
from coevo_core.config.training import Imitation, Preference, Ranking
from coevo_core.errors import InputError
from coevo_core.models.loading import LanguageModel
from coevo_core.sampling.reply import Reply
from coevo_core.sampling.role_models import RoleModels
from coevo_core.training import team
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
from coevo_core.training.packing import as_one_row
from coevo_core.training.passes import in_rows, with_gradient
from coevo_core.training.rollouts import Rollout
from coevo_core.training.training_log import TrainingLog

STEPS_PER_CHECKPOINT = 25
IGNORED = -100  # the label of a token that is not trained on

Pair = tuple[Rollout, Rollout]  # the winner and the loser


def train(
    models: RoleModels,
    settings: Imitation,
    play: Play,
    training_log: TrainingLog,
    checkpoints: Path,
    seed: int,
) -> Any:
    """Trains `models.trainee` in place, from the last complete checkpoint if there is one."""
    kinds = {Preference: PreferenceTrainer, Ranking: RankingTrainer, Imitation: ImitationTrainer}
    kind = next(trainer for own, trainer in kinds.items() if isinstance(settings, own))
    with keeping_precision(models.trainee):
        trainer = kind(models, settings, play, training_log, checkpoints, seed)
    return run(trainer, training_log, checkpoints)


def pairs(rollouts: Sequence[Rollout], seed: int) -> list[Pair]:
    """Pairs each loser with a random winner of its group."""
    rng, winners = random.Random(seed), defaultdict(list)
    for rollout in rollouts:
        if rollout.advantage > 0:
            winners[rollout.group].append(rollout)
    losers = (rollout for rollout in rollouts if rollout.advantage < 0)
    return [(rng.choice(winners[loser.group]), loser) for loser in losers]


class _Fed:
    """Feeds the TRL trainer that it is mixed into. Each pass carries its `share` of the loss."""

    def __init__(
        self,
        models: RoleModels,
        settings: Any,
        play: Play,
        training_log: TrainingLog,
        checkpoints: Path,
        seed: int,
    ) -> None:
        self._models, self._settings, self._play, self._log = models, settings, play, training_log
        self._seed, self._batches = seed, list[list[Any]]()
        self._micro_batch = MicroBatch(models.compute.train_batch)
        arguments = shared_arguments(models, settings, checkpoints, seed) | {
            "max_steps": settings.steps,
            "save_steps": STEPS_PER_CHECKPOINT,
            "per_device_train_batch_size": 1,
            "remove_unused_columns": False,
        }
        self._trl.__init__(
            model=models.trainee,
            processing_class=models.prompter.tokenizer,
            # TRL counts steps by its data set. What is in them comes from `play`.
            train_dataset=Dataset.from_dict({"step": range(settings.steps * team.size())}),
            data_collator=lambda rows: {"step": torch.tensor([row["step"] for row in rows])},
            **self._options(arguments),
        )
        take_over(self)

    @property
    def _trl(self) -> Any:
        return super()

    def _options(self, arguments: dict[str, Any]) -> dict[str, Any]:
        raise NotImplementedError

    def _examples(self, rollouts: Sequence[Rollout]) -> Sequence[Any]:
        raise NotImplementedError

    def _split(self, batch: Sequence[Any], rows: int) -> Sequence[Sequence[Any]]:
        raise NotImplementedError

    def _as_pass(self, examples: Sequence[Any], batch: Sequence[Any]) -> dict[str, Any]:
        raise NotImplementedError

    def _prepare_dataset(self, dataset: Dataset, *_: object) -> Dataset:
        return dataset

    def training_step(self, model: LanguageModel, _: object, count: object) -> Tensor:
        training_log, settings = self._log, self._settings
        if not training_log.steps:
            training_log.lessons = team.agreed(self._play(0))
            if any(one.reward.by_token for one in training_log.lessons):
                raise InputError("a reward by token needs an update by GRPO")
            training_log.add_batch(training_log.lessons, gaps=[])
        if not training_log.lessons:
            return idle_step(self)
        if not self._batches:
            examples = self._examples(training_log.lessons)
            size = min(settings.examples, len(examples))
            self._batches = shuffled_batches(examples, settings.steps, size, self._seed)
        batch = self._batches[len(training_log.steps)]
        losses = self._micro_batch.run(
            partial(self._split, batch),
            lambda examples: self._trl.training_step(model, self._as_pass(examples, batch), None),
            partial(forget_passes, self),
        )
        return torch.stack(losses).sum()

    def compute_loss(self, model: LanguageModel, inputs: dict[str, Any], **_: object) -> Tensor:
        share = inputs.pop("share")
        return self._trl.compute_loss(model, inputs) * share


class ImitationTrainer(_Fed, SFTTrainer):
    """Trains by SFT, on a mean over the step's tokens, each times its rollout's advantage."""

    def _options(self, arguments: dict[str, Any]) -> dict[str, Any]:
        return {"args": on_one_gpu(SFTConfig(**arguments))}

    def _examples(self, rollouts: Sequence[Rollout]) -> Sequence[Rollout]:
        return with_gradient(rollouts, kl=0)

    def _split(self, batch: Sequence[Rollout], rows: int) -> Sequence[Sequence[Rollout]]:
        """The rollouts of a pass have one weight. Repeated prompts go apart, so the rest pack."""
        repeats, groups = Counter[tuple[int, ...]](), defaultdict(list)
        for rollout in sorted(batch, key=lambda rollout: rollout.advantage):
            repeats[rollout.reply.prompt] += 1
            groups[rollout.advantage, repeats[rollout.reply.prompt] > 1].append(rollout)
        largest_first = sorted(groups.values(), key=len, reverse=True)  # to find a limit early
        return [some for alike in largest_first for some in in_rows(alike, rows)]

    def _as_pass(self, examples: Sequence[Rollout], batch: Sequence[Rollout]) -> dict[str, Any]:
        replies = [rollout.reply for rollout in examples]
        inputs = as_one_row(self._models.trainee, replies) or _collate(replies)
        trained = inputs.pop("completion_mask")
        total = sum(sum(rollout.reply.sampled) for rollout in batch)
        labels = inputs["input_ids"].masked_fill(trained == 0, IGNORED)
        share = examples[0].advantage * int(trained.sum()) / total
        return {**inputs, "labels": labels, "share": share}


class _OnPairs(_Fed):
    """A pair counts by its loser's weight, so the pairs of a pass have one weight."""

    def _examples(self, rollouts: Sequence[Rollout]) -> Sequence[Pair]:
        """With no pair, a reply stands against itself and has no share of the loss."""
        return pairs(rollouts, self._seed) or [(rollouts[0], rollouts[0])]

    def _split(self, batch: Sequence[Pair], rows: int) -> Sequence[Sequence[Pair]]:
        groups = defaultdict(list)
        for pair in batch:
            groups[pair[1].reward.weight].append(pair)
        return [some for alike in groups.values() for some in in_groups(alike, max(rows // 2, 1))]

    def _as_pass(self, examples: Sequence[Pair], batch: Sequence[Pair]) -> dict[str, Any]:
        replies = [pair[side].reply for side in (0, 1) for pair in examples]
        winner, loser = examples[0]
        weight = loser.reward.weight * (winner is not loser)
        return {**_collate(replies), "share": weight * len(examples) / len(batch)}


class PreferenceTrainer(_OnPairs, DPOTrainer):
    """Trains by DPO, with the round's first weights as the reference."""

    def _options(self, arguments: dict[str, Any]) -> dict[str, Any]:
        models, role = self._models, self._log.role
        reference = None if isinstance(models.trainee, PeftModel) else load_reference(models, role)
        config = DPOConfig(**arguments, beta=self._settings.beta)
        return {"args": on_one_gpu(config), "ref_model": reference}


class RankingTrainer(_OnPairs, RewardTrainer):
    """Trains a reward model whose head is the difference of two rows of the language model's own.

    A rollout's two tokens name those rows. So the role samples, saves and exports as any other.
    """

    def __init__(self, models: RoleModels, *others: Any) -> None:
        assert models.trainee is not None
        config = models.trainee.config
        usual, config.num_labels = config.num_labels, 1  # TRL looks for a head with one output
        super().__init__(models, *others)
        config.num_labels = usual

    def _options(self, arguments: dict[str, Any]) -> dict[str, Any]:
        return {"args": on_one_gpu(RewardConfig(**arguments))}

    def _as_pass(self, examples: Sequence[Pair], batch: Sequence[Pair]) -> dict[str, Any]:
        margins = [winner.reward.parts.get("margin", 0.0) for winner, _ in examples]
        return super()._as_pass(examples, batch) | {"margin": torch.tensor(margins)}

    def compute_loss(self, model: LanguageModel, inputs: dict[str, Any], **_: object) -> Tensor:
        def head(input_ids: Tensor, attention_mask: Tensor, **_: object) -> SimpleNamespace:
            ends = attention_mask.sum(dim=1, keepdim=True)
            words = input_ids.gather(1, torch.cat([ends - 2, ends - 1], dim=1))
            places, own = (ends[:, 0] - 3).unique(return_inverse=True)
            outputs = model(input_ids, attention_mask, use_cache=False, logits_to_keep=places)
            logits = outputs.logits[range(len(own)), own].gather(1, words).float()
            return SimpleNamespace(logits=logits[:, :1] - logits[:, 1:])

        return super().compute_loss(head, inputs)


def _collate(replies: Sequence[Reply]) -> dict[str, Tensor]:
    columns = {
        "input_ids": [reply.prompt + reply.tokens for reply in replies],
        "attention_mask": [(1,) * len(reply.prompt + reply.tokens) for reply in replies],
        "completion_mask": [(0,) * len(reply.prompt) + reply.sampled for reply in replies],
    }
    return {name: pad([torch.tensor(row) for row in rows]) for name, rows in columns.items()}
