"""What a recipe hands to the trainer: replies with rewards and advantages."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from itertools import compress, repeat
from statistics import fmean, pstdev, stdev

from coevo_core.records import Question
from coevo_core.sampling.reply import Reply

EPSILON = 1e-6

Rule = Callable[[Sequence[float]], list[float]]  # from a group's rewards to its advantages


@dataclass(frozen=True)
class Reward:
    """`value` trains, `weight` scales its advantage, and `extra_clip` adds to its `clip_high`.

    A reward of weight 0 is also left out of its group's baseline. So is one that has an advantage
    `by_token`, which trains in place of its value. The rest explains it in `rollouts`.
    """

    value: float
    parts: dict[str, float] = field(default_factory=dict)
    question_id: str | None = None
    label: str | None = None
    problem: str | None = None
    weight: float = 1.0
    extra_clip: float = 0.0
    passage_id: str | None = None
    feedback: str = ""  # what a checker can tell the model, without giving the label away
    by_token: Sequence[float] = ()

    @classmethod
    def of(cls, question: Question, value: float, **parts: float) -> "Reward":
        """Makes a reward that records the question's label, and why it is unusable if it is."""
        return cls(value, parts, label=question.label, problem=question.problem)

    @classmethod
    def of_tokens(cls, advantages: Sequence[float], sampled: Sequence[bool]) -> "Reward":
        """Gives each token its own advantage. The value is their mean over those that train."""
        return cls(fmean([*compress(advantages, sampled)] or [0]), by_token=tuple(advantages))

    @property
    def is_right(self) -> bool:
        return self.parts.get("match", self.value) >= 1

    def plus(self, **terms: float) -> "Reward":
        """Adds the terms to its value, and keeps each as a part."""
        return replace(self, value=self.value + sum(terms.values()), parts=self.parts | terms)

    def unless(self, error: str | None) -> "Reward":
        """A reply that an `error` kept from being scored is neither rewarded nor punished."""
        return replace(self, value=0.0, problem=error, weight=0.0) if error else self


@dataclass(frozen=True)
class Rollout:
    """A rollout is a reply with its reward, and its advantage within its role's group."""

    group: int
    reply: Reply
    reward: Reward
    advantage: float
    episode_id: str | None = None
    turn: int | None = None

    @property
    def role(self) -> str:
        return self.reply.role

    @property
    def token_advantages(self) -> list[float]:
        return [
            self.advantage * one for one in self.reward.by_token or [1] * len(self.reply.tokens)
        ]


def advantages(rewards: Sequence[float]) -> list[float]:
    """GRPO takes the distance from the group's mean, in sample standard deviations."""
    if min(rewards) == max(rewards):
        return [0.0] * len(rewards)  # exactly, whatever the mean's rounding
    mean, spread = fmean(rewards), stdev(rewards)
    return [(reward - mean) / (spread + EPSILON) for reward in rewards]


def population_advantages(rewards: Sequence[float]) -> list[float]:
    """CURE divides by the population's standard deviation, with no epsilon."""
    if min(rewards) == max(rewards):
        return [0.0] * len(rewards)
    mean, spread = fmean(rewards), pstdev(rewards)
    return [(reward - mean) / spread for reward in rewards]


def centred(rewards: Sequence[float]) -> list[float]:
    """Dr. GRPO takes the distance from the group's mean, and no more."""
    mean = rewards[0] if min(rewards) == max(rewards) else fmean(rewards)
    return [reward - mean for reward in rewards]


def leave_one_out(rewards: Sequence[float]) -> list[float]:
    """RLOO takes the distance from the mean of the group's other rewards."""
    return [one and one * len(rewards) / (len(rewards) - 1) for one in centred(rewards)]


def damped(groups: Sequence[Sequence[float]]) -> Rule:
    """Makes DuGRPO's rule for a batch, which adds the mean deviation of the varied groups.

    So a group whose rewards differ only by noise gets small advantages.
    """
    usual = fmean([stdev(group) for group in groups if min(group) < max(group)] or [0])
    return lambda rewards: [
        one and one / (stdev(rewards) + usual + EPSILON) for one in centred(rewards)
    ]


def as_weights(rewards: Sequence[float]) -> list[float]:
    """SFT imitates a reply in proportion to its reward."""
    return list(rewards)


def advantages_in(rewards: Sequence[Reward], rule: Rule = advantages) -> list[float]:
    """Applies the rule to one group, without the rewards of weight 0 and those by token."""
    are_compared = [bool(reward.weight) and not reward.by_token for reward in rewards]
    counted = [reward.value for reward in compress(rewards, are_compared)]
    standings = iter(rule(counted) if counted else ())
    pairs = zip(rewards, are_compared, strict=True)
    return [one.weight * (next(standings) if is_compared else 1.0) for one, is_compared in pairs]


def group_relative(
    groups: Sequence[Sequence[Reply]], rewards: Sequence[Reward], rule: Rule = advantages
) -> list[Rollout]:
    """Makes rollouts of groups of replies, with one reward for each reply."""
    rollouts: list[Rollout] = []
    for number, replies in enumerate(groups):
        own = rewards[len(rollouts) : len(rollouts) + len(replies)]
        rollouts += map(Rollout, repeat(number), replies, own, advantages_in(own, rule))
    return rollouts
