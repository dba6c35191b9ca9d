"""Hands one batch of episodes to TRL's SFT or DPO trainer, which goes over it for a round.

Several processes share the sampling, and each then makes every pass of the update.
"""

import random
from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Any

import torch
from datasets import Dataset
from peft import PeftModel
from torch import Tensor
from trl import DPOConfig, DPOTrainer, SFTConfig, SFTTrainer
from trl.trainer.utils import pad

from coevo_core.batching import deal, in_groups
from coevo_core.config.training import Imitation, Preference
from coevo_core.models.loading import LanguageModel
from coevo_core.sampling.cast import Cast
from coevo_core.sampling.player import Reply
from coevo_core.training import team
from coevo_core.training.episodes import Episode
from coevo_core.training.feeding import (
    Play,
    forget_passes,
    idle_step,
    load_reference,
    on_one_gpu,
    run,
    shared_arguments,
    take_over,
)
from coevo_core.training.journal import Journal
from coevo_core.training.micro_batch import MicroBatch
from coevo_core.training.passes import in_rows, with_gradient

STEPS_PER_CHECKPOINT = 25
IGNORED = -100  # the label of a token that is not trained on

Pair = tuple[Episode, Episode]  # the winner and the loser


def train(
    cast: Cast, settings: Imitation, play: Play, journal: Journal, checkpoints: Path, seed: int
) -> Any:
    """Trains `cast.trainee` in place, from the last complete checkpoint if there is one."""
    kind = PreferenceTrainer if isinstance(settings, Preference) else ImitationTrainer
    return run(kind(cast, settings, play, journal, checkpoints, seed), journal, checkpoints)


def pairs(episodes: Sequence[Episode], seed: int) -> list[Pair]:
    """Each loser, with a random winner of its group."""
    dice, winners = random.Random(seed), defaultdict(list)
    for episode in episodes:
        if episode.advantage > 0:
            winners[episode.group].append(episode)
    return [(dice.choice(winners[e.group]), e) for e in episodes if e.advantage < 0]


class _Fed:
    """Comes before a TRL trainer. Each pass carries its `share` of the step's loss."""

    def __init__(
        self, cast: Cast, settings: Any, play: Play, journal: Journal, checkpoints: Path, seed: int
    ) -> None:
        self._cast, self._settings, self._play, self._journal = cast, settings, play, journal
        self._seed, self._hands = seed, list[list[Any]]()
        self._micro_batch = MicroBatch(cast.compute.train_batch)
        arguments = shared_arguments(cast, settings, checkpoints, seed) | {
            "max_steps": settings.steps,
            "save_steps": STEPS_PER_CHECKPOINT,
            "per_device_train_batch_size": 1,
            "remove_unused_columns": False,
        }
        self._trl.__init__(
            model=cast.trainee,
            processing_class=cast.prompter.tokenizer,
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

    def _examples(self, episodes: Sequence[Episode]) -> Sequence[Any]:
        raise NotImplementedError

    def _split(self, hand: Sequence[Any], rows: int) -> Sequence[Sequence[Any]]:
        raise NotImplementedError

    def _as_pass(self, examples: Sequence[Any], hand: Sequence[Any]) -> dict[str, Any]:
        raise NotImplementedError

    def _prepare_dataset(self, dataset: Dataset, *_: object) -> Dataset:
        return dataset

    def training_step(self, model: LanguageModel, _: object, count: object) -> Tensor:
        journal, settings = self._journal, self._settings
        if not journal.steps:
            journal.lessons = team.agreed(self._play(0))
            journal.add_batch(journal.lessons, gaps=[])
        if not journal.lessons:
            return idle_step(self)
        if not self._hands:
            examples = self._examples(journal.lessons)
            size = min(settings.examples, len(examples))
            self._hands = deal(examples, settings.steps, size, self._seed)
        hand = self._hands[len(journal.steps)]
        losses = self._micro_batch.run(
            partial(self._split, hand),
            lambda examples: self._trl.training_step(model, self._as_pass(examples, hand), None),
            partial(forget_passes, self),
        )
        return torch.stack(losses).sum()

    def compute_loss(self, model: LanguageModel, inputs: dict[str, Any], **_: object) -> Tensor:
        share = inputs.pop("share")
        return self._trl.compute_loss(model, inputs) * share


class ImitationTrainer(_Fed, SFTTrainer):
    """The loss is a mean over the step's tokens, each times its episode's advantage."""

    def _options(self, arguments: dict[str, Any]) -> dict[str, Any]:
        return {"args": on_one_gpu(SFTConfig(**arguments))}

    def _examples(self, episodes: Sequence[Episode]) -> Sequence[Episode]:
        return with_gradient(episodes, kl=0)

    def _split(self, hand: Sequence[Episode], rows: int) -> Sequence[Sequence[Episode]]:
        """The episodes of a pass have one weight."""
        ordered = sorted(hand, key=lambda episode: episode.advantage)
        groups = groupby(ordered, key=lambda episode: episode.advantage)
        return [some for _, alike in groups for some in in_rows([*alike], rows)]

    def _as_pass(self, examples: Sequence[Episode], hand: Sequence[Episode]) -> dict[str, Any]:
        batch = _collate([episode.reply for episode in examples])
        trained, total = batch.pop("completion_mask"), sum(sum(e.reply.sampled) for e in hand)
        labels = batch["input_ids"].masked_fill(trained == 0, IGNORED)
        share = examples[0].advantage * int(trained.sum()) / total
        return {**batch, "labels": labels, "share": share}


class PreferenceTrainer(_Fed, DPOTrainer):
    """The reference is the round's first weights."""

    def _options(self, arguments: dict[str, Any]) -> dict[str, Any]:
        cast, role = self._cast, self._journal.role
        reference = None if isinstance(cast.trainee, PeftModel) else load_reference(cast, role)
        config = DPOConfig(**arguments, beta=self._settings.beta)
        return {"args": on_one_gpu(config), "ref_model": reference}

    def _examples(self, episodes: Sequence[Episode]) -> Sequence[Pair]:
        """With no pair, a reply stands against itself and has no share of the loss."""
        return pairs(episodes, self._seed) or [(episodes[0], episodes[0])]

    def _split(self, hand: Sequence[Pair], rows: int) -> Sequence[Sequence[Pair]]:
        return in_groups(hand, max(rows // 2, 1))

    def _as_pass(self, examples: Sequence[Pair], hand: Sequence[Pair]) -> dict[str, Any]:
        replies = [pair[side].reply for side in (0, 1) for pair in examples]
        has_contrast = examples[0][0] is not examples[0][1]
        return {**_collate(replies), "share": has_contrast * len(examples) / len(hand)}


def _collate(replies: Sequence[Reply]) -> dict[str, Tensor]:
    columns = {
        "input_ids": [reply.prompt + reply.tokens for reply in replies],
        "attention_mask": [(1,) * len(reply.prompt + reply.tokens) for reply in replies],
        "completion_mask": [(0,) * len(reply.prompt) + reply.sampled for reply in replies],
    }
    return {name: pad([torch.tensor(row) for row in rows]) for name, rows in columns.items()}
