"""Hands one batch of episodes to TRL's SFT or DPO trainer, which goes over it for a round.

Several processes share the sampling, and each then makes the whole update.
"""

import random
from collections import defaultdict
from collections.abc import Iterator, Sequence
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
from coevo_core.models.loading import LanguageModel, load_backbone
from coevo_core.sampling.cast import Cast
from coevo_core.sampling.player import Reply
from coevo_core.training import team
from coevo_core.training.episodes import Episode
from coevo_core.training.feeding import Play, on_one_gpu, run, shared_arguments, take_over
from coevo_core.training.journal import Journal
from coevo_core.training.passes import with_gradient

STEPS_PER_CHECKPOINT = 25
IGNORED = -100  # the label of a token that is not trained on

Pair = tuple[Episode, Episode]  # the winner and the loser


def train(
    cast: Cast, settings: Imitation, play: Play, journal: Journal, checkpoints: Path, seed: int
) -> None:
    """Trains `cast.trainee` in place, from the last complete checkpoint if there is one."""
    kind = PreferenceTrainer if isinstance(settings, Preference) else ImitationTrainer
    run(kind(cast, settings, play, journal, checkpoints, seed), journal, checkpoints)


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

    def _passes(self, examples: Sequence[Any]) -> Iterator[dict[str, Any]]:
        raise NotImplementedError

    def _prepare_dataset(self, dataset: Dataset, *_: object) -> Dataset:
        return dataset

    def training_step(self, model: LanguageModel, _: object, count: object) -> Tensor:
        journal, settings = self._journal, self._settings
        if not journal.lessons:
            played = self._play(0)
            journal.lessons = team.gathered([] if team.rank() else played)
            journal.add_batch(journal.lessons, gaps=[])
        if not self._hands:
            examples = self._examples(journal.lessons)
            size = min(settings.examples, len(examples))
            self._hands = deal(examples, settings.steps, size, self._seed)
        passes = self._passes(self._hands[len(journal.steps)])
        return torch.stack([self._trl.training_step(model, one, None) for one in passes]).sum()

    def compute_loss(self, model: LanguageModel, inputs: dict[str, Any], **_: object) -> Tensor:
        share = inputs.pop("share")
        return self._trl.compute_loss(model, inputs) * share


class ImitationTrainer(_Fed, SFTTrainer):
    """The loss is a mean over the step's tokens, each times its episode's advantage."""

    def _options(self, arguments: dict[str, Any]) -> dict[str, Any]:
        return {"args": on_one_gpu(SFTConfig(**arguments))}

    def _examples(self, episodes: Sequence[Episode]) -> Sequence[Episode]:
        return with_gradient(episodes, kl=0)

    def _passes(self, examples: Sequence[Episode]) -> Iterator[dict[str, Any]]:
        total = sum(sum(episode.reply.sampled) for episode in examples)
        ordered = sorted(examples, key=lambda episode: episode.advantage)
        for weight, alike in groupby(ordered, key=lambda episode: episode.advantage):
            for replies in in_groups([e.reply for e in alike], self._cast.compute.train_batch):
                batch = _collate(replies)
                trained = batch.pop("completion_mask")
                labels = batch["input_ids"].masked_fill(trained == 0, IGNORED)
                yield {**batch, "labels": labels, "share": weight * int(trained.sum()) / total}


class PreferenceTrainer(_Fed, DPOTrainer):
    """The reference is the round's first weights."""

    def _options(self, arguments: dict[str, Any]) -> dict[str, Any]:
        cast, reference = self._cast, None
        if not isinstance(cast.trainee, PeftModel):
            reference = load_backbone(
                cast.base, cast.weights[self._journal.role], cast.device, "float32"
            )
        config = DPOConfig(**arguments, beta=self._settings.beta)
        return {"args": on_one_gpu(config), "ref_model": reference}

    def _examples(self, episodes: Sequence[Episode]) -> Sequence[Pair]:
        """With no pair, a reply stands against itself and has no share of the loss."""
        return pairs(episodes, self._seed) or [(episodes[0], episodes[0])]

    def _passes(self, examples: Sequence[Pair]) -> Iterator[dict[str, Any]]:
        for some in in_groups(examples, max(self._cast.compute.train_batch // 2, 1)):
            replies = [pair[side].reply for side in (0, 1) for pair in some]
            has_contrast = some[0][0] is not some[0][1]
            yield {**_collate(replies), "share": has_contrast * len(some) / len(examples)}


def _collate(replies: Sequence[Reply]) -> dict[str, Tensor]:
    columns = {
        "input_ids": [reply.prompt + reply.tokens for reply in replies],
        "attention_mask": [(1,) * len(reply.prompt + reply.tokens) for reply in replies],
        "completion_mask": [(0,) * len(reply.prompt) + reply.sampled for reply in replies],
    }
    return {name: pad([torch.tensor(row) for row in rows]) for name, rows in columns.items()}
