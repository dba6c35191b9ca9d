"""Controls: a run with one ingredient of the method taken out, at the same cost."""

import random
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import groupby

from coevo_core.config.schema import Control, Training
from coevo_core.sampling.player import Reply
from coevo_core.training.episodes import Episode, group_relative


def challenger_training(control: Control, settings: Training) -> Training:
    """A frozen challenger plays and is scored as usual, and its steps have no length."""
    frozen = control == "frozen_challenger"
    return settings.model_copy(update={"learning_rate": 0.0}) if frozen else settings


def solver_episodes(
    control: Control,
    episodes: Sequence[Episode],
    read_answer: Callable[[Reply], str | None],
    seed: int,
) -> list[Episode]:
    """With the control's rewards. The method's own reward stays on record, as a part."""
    coin = random.Random(seed)
    rules: dict[str, Callable[[Reply], bool]] = {
        "random_reward": lambda _: coin.random() < 0.5,
        "format_only": lambda reply: read_answer(reply) is not None,
    }
    if control not in rules:
        return list(episodes)
    rewards = [
        replace(
            episode.reward,
            value=float(rules[control](episode.reply)),
            parts=episode.reward.parts | {"method": episode.reward.value},
        )
        for episode in episodes
    ]
    groups = groupby(episodes, key=lambda episode: episode.group)
    return group_relative([[episode.reply for episode in group] for _, group in groups], rewards)
