"""The settings of a training stage. Their class chooses the loss, such as GRPO, SFT or DPO."""

from dataclasses import dataclass
from typing import Literal, Self

from pydantic import model_validator

from coevo_core.config.fields import Count, GroupSize, Section, Share, Temperature, TopP, setting


@dataclass(frozen=True)
class Decoding:
    """These alone shape the distribution, and a model's own generation settings never do."""

    temperature: float = 1.0  # 0 is greedy
    top_p: float = 1.0
    top_k: int = 0


class Optimiser(Section):
    learning_rate: float = setting(1e-6, "for AdamW", shown=True, gt=0, le=1)
    warmup_steps: int = setting(0, "in which each round's learning rate rises from 0", ge=0)
    schedule: Literal["constant", "linear"] = setting(
        "constant", "or linear, where the rate falls to 0 in each round"
    )
    weight_decay: Share = setting(0.01, "for AdamW")
    max_grad_norm: float = setting(1.0, "gradients are clipped to this norm", gt=0)
    temperature: Temperature = setting(1.0, "of the rollouts")
    top_p: TopP = setting(1.0, "of the rollouts; below 1 they are slightly off-policy")

    @property
    def decoding(self) -> Decoding:
        return Decoding(self.temperature, self.top_p)


class Training(Optimiser):
    batches: Count = setting(15, "batches of rollouts per round", shown=True)
    prompts: Count = setting(512, "per batch", shown=True)
    samples: GroupSize = setting(5, "replies per prompt: the GRPO group", shown=True)
    prompts_per_update: Count | None = setting(128, "per optimiser step; null is the whole batch")
    epochs: Count = setting(1, "passes over each batch")
    kl: float = setting(0.01, "weight of the KL to the round's first weights", ge=0)
    clip_low: Share = setting(0.2, "the probability ratio is clipped below 1 - clip_low")
    clip_high: float = setting(0.3, "and above 1 + clip_high", ge=0)
    loss_tokens: Count | None = setting(
        None, "the summed loss is divided by this for each reply; null is the tokens sampled"
    )
    dual_clip: float | None = setting(3.0, "cap on the ratio when the advantage is negative")
    importance_cap: float | None = setting(
        2.0, "on a token's weight for the sampler's gap; null corrects nothing", ge=1
    )
    sample_ahead: bool = setting(
        False, "sample the next batch during this one's last step, and so one step stale"
    )
    shorten: Literal["asrr", "dr_saf", "effort"] | None = setting(
        None, "a reward for short replies: asrr, dr_saf or effort"
    )
    shorten_from: Share = setting(1.0, "the accuracy from which a group pays under asrr")
    shorten_weight: float = setting(0.5, "the most that a reply pays under asrr", ge=0)
    shorten_window: Count | None = setting(
        None, "the excess tokens that cost that much; null is a twelfth of max_tokens"
    )

    @model_validator(mode="after")
    def _parts_fit(self) -> Self:
        if self.prompts % (self.prompts_per_update or self.prompts):
            raise ValueError(
                f"prompts_per_update ({self.prompts_per_update}) must divide "
                f"prompts ({self.prompts})"
            )
        if self.dual_clip is not None and self.dual_clip <= 1 + self.clip_high:
            raise ValueError(
                f"dual_clip ({self.dual_clip}) must exceed 1 + clip_high ({1 + self.clip_high})"
            )
        if self.sample_ahead and not self.importance_cap:
            raise ValueError("sample_ahead needs an importance_cap, to correct the stale replies")
        return self

    @property
    def rollouts_per_batch(self) -> int:
        return self.prompts * self.samples

    @property
    def rollouts_per_update(self) -> int:
        return (self.prompts_per_update or self.prompts) * self.samples

    @property
    def steps_per_batch(self) -> int:
        return self.epochs * self.rollouts_per_batch // self.rollouts_per_update

    @property
    def steps(self) -> int:
        return self.batches * self.steps_per_batch


class JointTraining(Training):
    pcgrad: bool = setting(True, "where the roles' gradients conflict, project each off the other")


class OneRollout(Training):
    samples: Count = setting(1, "replies per prompt; a group spans several prompts")


class Imitation(Optimiser):
    """SFT trains on one batch a round, and a rollout's advantage is its weight."""

    steps: Count = setting(100, "optimiser steps per round", shown=True)
    examples: Count = setting(128, "per step", shown=True)

    @property
    def rollouts_per_update(self) -> int:
        return self.examples


class Preference(Imitation):
    """An example for DPO is a reply below its group's mean, beside a random one above it."""

    beta: float = setting(0.1, "how firmly DPO holds to the round's first weights", gt=0)


class Ranking(Imitation):
    """An example for a reward model is a pair as for DPO, whose winner may have a part `margin`."""


class Contrast(Imitation):
    """An example for an encoder is a query and its passage, against the step's other passages."""

    scale: float = setting(20.0, "of the cosines: 1 over InfoNCE's temperature", gt=0)
    retained: Share = setting(0.4, "of the round's first weights, which are averaged back in")
