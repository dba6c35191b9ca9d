"""Controls: a run with one ingredient of the method taken out, at the same cost."""

import random
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import groupby
from typing import TypeVar

from coevo_core.config.schema import Control
from coevo_core.config.training import Optimiser
from coevo_core.sampling.reply import Reply
from coevo_core.training.rollouts import (
    Reward,
    Rollout,
    Rule,
    advantages,
    advantages_in,
    as_weights,
)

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
    rules: dict[str, Callable[[Reply], bool]] = {
        "random_reward": lambda _: coin.random() < 0.5,
        "format_only": lambda reply: read_answer(reply) is not None,
    }
    if control not in rules:
        return list(rollouts)
    if rule is as_weights and not any(one.reply.logprobs for one in rollouts):
        return with_other_replies(rollouts, coin)
    controlled = [rollout for rollout in rollouts if rollout.role != role]
    own = (rollout for rollout in rollouts if rollout.role == role)
    for _, group in groupby(own, key=lambda one: one.group):
        # The turns of a conversation share one reward, which is replaced once.
        chats = [[*turns] for _, turns in groupby(group, key=lambda one: id(one.reward))]
        rewards = [_replaced(own[-1], rules[control](own[-1].reply), coin) for own in chats]
        for turns, reward, advantage in zip(
            chats, rewards, advantages_in(rewards, rule), strict=True
        ):
            controlled += (replace(one, reward=reward, advantage=advantage) for one in turns)
    return controlled


def with_other_replies(rollouts: Sequence[Rollout], rng: random.Random) -> list[Rollout]:
    """Given replies teach as much whatever they earn, so each prompt gets a random one of them."""
    taught = [one for one in rollouts if one.reward.weight]
    return [
        replace(
            one,
            reply=replace(other.reply, prompt=one.reply.prompt),
            reward=replace(one.reward, label=other.reward.label),
        )
        for one, other in zip(taught, rng.sample(taught, len(taught)), strict=True)
    ]


def _replaced(rollout: Rollout, earns: bool, rng: random.Random) -> Reward:
    """Advantages by token change places within their reply."""
    old = rollout.reward
    by_token = tuple(rng.sample(old.by_token, len(old.by_token)))
    parts = old.parts | {"method": old.value}
    return replace(old, value=float(earns), parts=parts, by_token=by_token)
