"""Controls: a run with one ingredient of the method taken out, at the same cost."""

import random
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import groupby
from typing import TypeVar

from coevo_core.config.schema import Control
from coevo_core.config.training import Optimiser
from coevo_core.sampling.reply import Reply
from coevo_core.training.rollouts import Rollout, Rule, advantages, group_relative

T = TypeVar("T", bound=Optimiser)


def challenger_training(control: Control, settings: T) -> T:
    """A frozen challenger plays and is scored as usual, and its steps have no length."""
    frozen = control == "frozen_challenger"
    return settings.model_copy(update={"learning_rate": 0.0}) if frozen else settings


def solver_rollouts(
    control: Control,
    rollouts: Sequence[Rollout],
    read_answer: Callable[[Reply], str | None],
    seed: int,
    rule: Rule = advantages,
    role: str = "solver",
) -> list[Rollout]:
    """Applies the control to a `role` that solves. A replaced reward is kept as a part."""
    if control == "frozen_challenger":
        return [
            replace(one, advantage=0.0) if one.role == "challenger" else one for one in rollouts
        ]
    coin = random.Random(seed)
    payers: dict[str, Callable[[Reply], bool]] = {
        "random_reward": lambda _: coin.random() < 0.5,
        "format_only": lambda reply: read_answer(reply) is not None,
    }
    if control not in payers:
        return list(rollouts)
    own = [rollout for rollout in rollouts if rollout.role == role]
    rewards = [
        replace(
            rollout.reward,
            value=float(payers[control](rollout.reply)),
            parts=rollout.reward.parts | {"method": rollout.reward.value},
        )
        for rollout in own
    ]
    groups = [[one.reply for one in group] for _, group in groupby(own, key=lambda one: one.group)]
    others = [rollout for rollout in rollouts if rollout.role != role]
    return others + group_relative(groups, rewards, rule=rule)
