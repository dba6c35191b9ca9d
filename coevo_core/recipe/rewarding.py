"""Checks the rewards that episodes give, and sorts them into the groups that are compared."""

import math
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from inspect import iscoroutine
from numbers import Real
from typing import Any, NamedTuple

from coevo_core.config.training import Training
from coevo_core.errors import InputError, RunError
from coevo_core.records import ENCODER
from coevo_core.sampling.reply import Reply
from coevo_core.scheduler import Key
from coevo_core.training.length_rewards import length_terms
from coevo_core.training.rollouts import Reward, Rollout, Rule, advantages_in


class Rewarded(NamedTuple):
    """An episode gave this reward for one reply, or for several turns together."""

    key: Key
    group: Hashable
    replies: Sequence[Reply]
    reward: Reward
    episode_id: str
    turns: Sequence[int]  # each reply's number among those that its episode has rewarded

    @property
    def role(self) -> str:
        return self.replies[0].role


def as_reward(given: object) -> Reward:
    if not isinstance(given, Reward | Real):
        raise _misuse("a number or a Reward", given)
    reward = given if isinstance(given, Reward) else Reward(float(given))
    if not math.isfinite(reward.value + reward.weight):
        raise RunError(
            f"the recipe gave a reward of {reward.value}. For a reply that could not be scored, "
            "give Reward(0).unless(reason)."
        )
    return reward


def as_replies(work: object) -> Sequence[Reply]:
    replies: list[Any] = [*work] if isinstance(work, list | tuple) else [work]
    if not (replies and all(isinstance(reply, Reply) for reply in replies)):
        raise _misuse("a reply, a question, an attempt or a list of replies", work)
    if len({reply.role for reply in replies}) > 1:
        raise InputError("run.reward takes the replies of one role at a time")
    return replies


def in_role_groups(
    rewards: Sequence[Rewarded], roles: Sequence[str]
) -> list[tuple[int, list[Rewarded]]]:
    """Returns the groups of those roles, which are numbered within each role."""
    groups: dict[str, dict[Hashable, list[Rewarded]]] = defaultdict(lambda: defaultdict(list))
    for one in sorted(rewards, key=lambda one: one.key):
        groups[one.role][one.group].append(one)
    for group in (group for role in roles for group in groups[role].values()):
        replies = [id(reply) for one in group for reply in one.replies if reply.tokens]
        if len(set(replies)) < len(replies):
            raise InputError(
                "the recipe rewards one reply twice in a group; add the two rewards up"
            )
    return [pair for role in roles for pair in enumerate(groups[role].values())]


def shortened(group: Sequence[Rewarded], settings: Training, max_tokens: int) -> list[Rewarded]:
    """Adds the length reward as the part `length`. A reply that was not scored has no say."""
    scored = [one for one in group if one.reward.weight and not one.reward.by_token]
    right = [one.reward.is_right for one in scored]
    lengths = [sum(sum(reply.sampled) for reply in one.replies) for one in scored]
    terms = length_terms(settings, max_tokens, right, lengths) if scored else []
    paid = {one.key: one.reward.plus(length=term) for one, term in zip(scored, terms, strict=True)}
    return [one._replace(reward=paid.get(one.key, one.reward)) for one in group]


def rollouts_of(number: int, group: Sequence[Rewarded], rule: Rule) -> Iterator[Rollout]:
    """A reply that had no room in the context was never written, and counts for nothing."""
    written = [one for one in group if any(map(_is_written, one.replies))]
    standings = advantages_in([one.reward for one in written], rule)
    for one, advantage in zip(written, standings, strict=True):
        for turn, reply in zip(one.turns, one.replies, strict=True):
            if _is_written(reply):
                yield Rollout(number, reply, one.reward, advantage, one.episode_id, turn)


def _is_written(reply: Reply) -> bool:
    return bool(reply.tokens) or reply.role == ENCODER


def _misuse(wanted: str, found: object) -> InputError:
    hint = ". An `await` is missing" if iscoroutine(found) else ""
    if iscoroutine(found):
        found.close()
    return InputError(f"run.reward takes {wanted}, and was given a {type(found).__name__}{hint}")
