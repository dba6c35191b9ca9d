"""Controls: a run with one ingredient of the method taken out, at the same cost."""

import random
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import groupby
from typing import TypeVar

from coevo_core.config.schema import Control
from coevo_core.config.training import Optimiser
from coevo_core.sampling.policy import Reply
from coevo_core.training.rollouts import Rollout, Rule, advantages, group_relative

T = TypeVar("T", bound=Optimiser)


def challenger_training(control: Control, settings: T) -> T:
    """A frozen challenger plays and is scored as usual, and its steps have no length."""
    frozen = control == "frozen_challenger"
    return settings.model_copy(update={"learning_rate": 0.0}) if frozen else settings


def solver_episodes(
    control: Control,
    episodes: Sequence[Rollout],
    read_answer: Callable[[Reply], str | None],
    seed: int,
    rule: Rule = advantages,
) -> list[Rollout]:
    """Those that train the solver's weights. A replaced reward stays on record, as a part."""
    if control == "frozen_challenger":
        return [replace(e, advantage=0.0) if e.role == "challenger" else e for e in episodes]
    coin = random.Random(seed)
    payers: dict[str, Callable[[Reply], bool]] = {
        "random_reward": lambda _: coin.random() < 0.5,
        "format_only": lambda reply: read_answer(reply) is not None,
    }
    if control not in payers:
        return list(episodes)
    own = [episode for episode in episodes if episode.role in ("", "solver")]
    rewards = [
        replace(
            episode.reward,
            value=float(payers[control](episode.reply)),
            parts=episode.reward.parts | {"method": episode.reward.value},
        )
        for episode in own
    ]
    groups = [[e.reply for e in group] for _, group in groupby(own, key=lambda e: e.group)]
    others = [episode for episode in episodes if episode.role not in ("", "solver")]
    return others + group_relative(groups, rewards, rule=rule)
