"""VPD (arXiv 2605.15113): the solver distils from itself, with feedback in its teacher's prompt.

Every fifth batch trains that teacher. With s = 0.1 (its log-probability - the student's), and d
halfway between the mean s of the right and the wrong replies, its loss is the mean of
-log sigmoid(s - d) over the right ones, plus that of -log sigmoid(d - s) over the wrong ones.

The feedback is another reply that is right. The KL is estimated from the sampled tokens.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean
from typing import NamedTuple

import numpy as np

from coevo_core.config.fields import Count, Section, setting
from coevo_core.config.roles import Role
from coevo_core.config.training import Training
from coevo_core.grading.thinking import after_thinking
from coevo_core.prompting import Prompt
from coevo_core.recipe.base import ON_A_TOY
from coevo_core.recipe.phases import Update
from coevo_core.recipe.roles import Shared, Trained
from coevo_core.recipe.run import Run
from coevo_core.recipes.distillation.gaps import gap_reward
from coevo_core.recipes.on_pool import QUICK_UPDATE, OnPool, PoolSettings, as_lesson, draws, presets
from coevo_core.records import PoolEntry
from coevo_core.scheduler import gather
from coevo_core.training.rollouts import Reward

BETA = 0.1


class Rewards(Section):
    teacher_every: Count = setting(5, "batches, the teacher trains too", shown=True)


class VPDSettings(PoolSettings):
    hinted: Role = setting(Role(max_tokens=2048), "The solver's weights, which see the feedback.")
    reward: Rewards = setting(Rewards(), "When each of the two trains.")
    train_solver: Training = setting(
        Training(batches=200, prompts=32, samples=8, prompts_per_update=None, kl=0),
        "A policy gradient for the student and its teacher.",
    )


class Term(NamedTuple):
    """It has a reply's `loss`, and the `slope` at which the batch's falls with its log-ratio."""

    loss: float
    slope: float


def teacher_terms(pairs: Sequence[tuple[float, bool]]) -> list[Term]:
    """Takes each reply's log-ratio and whether it is right."""
    sides = {side: [BETA * ratio for ratio, own in pairs if own == side] for side in (True, False)}
    if not all(sides.values()):
        return [Term(0.0, 0.0)] * len(pairs)
    middle = fmean(map(fmean, sides.values()))

    def term(ratio: float, is_right: bool) -> Term:
        sign = 1 if is_right else -1
        loss = float(np.logaddexp(0, sign * (middle - BETA * ratio)))
        return Term(loss, -sign * BETA * math.expm1(-loss) / len(sides[is_right]))

    return [term(*pair) for pair in pairs]


class VPD(OnPool[VPDSettings]):
    summary = "It distils from itself, with a right reply in the prompt of its teacher."
    description = (
        "The model rereads each of its answers with a right solution in view, and says how likely "
        "it then finds each word. It learns to write that way with no solution in view."
    )
    source = "arXiv 2605.15113"
    evidence = ON_A_TOY
    schema = VPDSettings
    presets = presets(
        {"hinted": {"max_tokens": 56}, "train_solver": QUICK_UPDATE},
        {"rounds": 1, "model": {"name": "Qwen/Qwen3-1.7B"}},
    )
    roles = {"solver": Trained(), "hinted": Shared()}
    phases = (Update("solver", "practise", "pool", per="item", replies=draws),)

    def hinted_prompt(self, question: str, solution: str) -> Prompt:
        return self.solver_prompt(f"{question}\n\nA right solution:\n{after_thinking(solution)}")

    async def practise(self, run: Run, question: PoolEntry) -> None:
        drafts = await self.drafts(run, question, self.settings.train_solver.samples)
        right = [reply for reply, check in drafts.pairs if check.is_right]
        cases = [
            (reply, check, self.hinted_prompt(question.text, hints[0].text))
            for reply, check in drafts.pairs
            if check.weight and (hints := [one for one in right if one is not reply])
        ]
        scores = await gather(run.hinted.score(prompt, reply) for reply, _, prompt in cases)
        ratios = []
        for (reply, check, _), theirs in zip(cases, scores, strict=True):
            run.reward(reply, gap := gap_reward(theirs, reply), match=check.is_right)
            ratios.append((gap.value * sum(reply.sampled), check.is_right))
        if run.batch % self.settings.reward.teacher_every == 0:
            terms = await run.barrier(_terms_by_item, ratios)
            for (reply, _, prompt), (loss, slope) in zip(cases, terms, strict=True):
                lesson = replace(as_lesson(reply, run.hinted.force(prompt, "")), role="hinted")
                slopes = (slope,) * len(reply.tokens)
                run.reward(lesson, Reward(-loss, weight=float(bool(slope)), by_token=slopes))


def _terms_by_item(items: list[list[tuple[float, bool]]]) -> list[list[Term]]:
    """Scales the slopes by the number of replies, since the update's loss is a mean over those."""
    pairs = [pair for own in items for pair in own]
    terms = (Term(loss, slope * len(pairs)) for loss, slope in teacher_terms(pairs))
    return [[next(terms) for _ in own] for own in items]
