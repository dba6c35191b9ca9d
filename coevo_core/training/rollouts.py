"""What a recipe hands to the trainer: replies with rewards and advantages."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from statistics import fmean, pstdev, stdev

from coevo_core.sampling.policy import Reply

EPSILON = 1e-6

Rule = Callable[[Sequence[float]], list[float]]  # from a group's rewards to its advantages


@dataclass(frozen=True)
class Reward:
    """`value` trains, `weight` scales its advantage, and `extra_clip` adds to its `clip_high`.

    A reward of weight 0 is also left out of its group's baseline. The rest explains it in
    `rollouts`.
    """

    value: float
    parts: dict[str, float] = field(default_factory=dict)
    question_id: str | None = None
    label: str | None = None
    problem: str | None = None
    weight: float = 1.0
    extra_clip: float = 0.0
    passage_id: str | None = None

    def unless(self, fault: str | None) -> "Reward":
        """A reply that a `fault` kept from being scored is neither paid nor punished."""
        return replace(self, value=0.0, problem=fault, weight=0.0) if fault else self


@dataclass(frozen=True)
class Rollout:
    """With no `role`, it is of the role in training."""

    group: int
    reply: Reply
    reward: Reward
    advantage: float
    role: str = ""


def advantages(rewards: Sequence[float]) -> list[float]:
    """GRPO's rule: the distance from the group's mean, in sample standard deviations."""
    if min(rewards) == max(rewards):
        return [0.0] * len(rewards)  # exactly, whatever the mean's rounding
    mean, spread = fmean(rewards), stdev(rewards)
    return [(reward - mean) / (spread + EPSILON) for reward in rewards]


def population_advantages(rewards: Sequence[float]) -> list[float]:
    """CURE's rule: in the population's standard deviations, with no epsilon."""
    if min(rewards) == max(rewards):
        return [0.0] * len(rewards)
    mean, spread = fmean(rewards), pstdev(rewards)
    return [(reward - mean) / spread for reward in rewards]


def centred(rewards: Sequence[float]) -> list[float]:
    """Dr. GRPO's rule: the distance from the group's mean, and no more."""
    mean = rewards[0] if min(rewards) == max(rewards) else fmean(rewards)
    return [reward - mean for reward in rewards]


def damped(groups: Sequence[Sequence[float]]) -> Rule:
    """DuGRPO's rule for a batch. It adds the mean deviation of the groups that have any.

    So a group whose rewards differ only by noise gets small advantages.
    """
    usual = fmean([stdev(group) for group in groups if min(group) < max(group)] or [0])
    return lambda rewards: [
        one and one / (stdev(rewards) + usual + EPSILON) for one in centred(rewards)
    ]


def as_weights(rewards: Sequence[float]) -> list[float]:
    """SFT's rule: a reply is imitated in proportion to its reward."""
    return list(rewards)


def group_relative(
    groups: Sequence[Sequence[Reply]],
    rewards: Sequence[Reward],
    role: str = "",
    rule: Rule = advantages,
) -> list[Rollout]:
    """Episodes whose advantages compare the replies to one prompt. One reward per reply."""
    episodes: list[Rollout] = []
    for number, replies in enumerate(groups):
        own = rewards[len(episodes) : len(episodes) + len(replies)]
        counted = [reward.value for reward in own if reward.weight]
        standings = iter(rule(counted) if counted else ())
        for reply, reward in zip(replies, own, strict=True):
            advantage = next(standings) * reward.weight if reward.weight else 0.0
            episodes.append(Rollout(number, reply, reward, advantage, role))
    return episodes


def role_relative(replies: Sequence[Reply], rewards: Sequence[Reward], role: str) -> list[Rollout]:
    """Task-relative REINFORCE++: all of a role's replies in the batch are one group."""
    return group_relative([replies] if replies else [], rewards, role)
