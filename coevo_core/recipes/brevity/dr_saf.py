"""DR. SAF (arXiv 2508.11582): it tags a question as easy or hard, and is brief only on easy ones.

    reward = right + 0.01 for a tag + 0.02 for the true tag + the length term `dr_saf`

The true tag is easy where 95% of the group is right. A right reply has no negative advantage.
"""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import cycle
from statistics import fmean, stdev

from coevo_core.config.fields import setting
from coevo_core.config.training import Training
from coevo_core.prompting import Prompt
from coevo_core.recipe.base import ON_A_TOY
from coevo_core.recipe.phases import Update
from coevo_core.recipe.run import Run
from coevo_core.recipes.on_pool import QUICK_UPDATE, OnPool, PoolSettings, draws, presets
from coevo_core.records import PoolEntry
from coevo_core.training.length_rewards import EASY
from coevo_core.training.rollouts import EPSILON

REQUEST = "First write [Easy] and answer at once, or write [Hard] and reason in full."
ANY_TAG, TRUE_TAG = 0.01, 0.02
_TAG = re.compile(r"\[(easy|hard)\]", re.IGNORECASE)


class DrSafSettings(PoolSettings):
    train_solver: Training = setting(
        Training(batches=200, prompts=12, samples=12, prompts_per_update=None, shorten="dr_saf"),
        "GRPO, with small bonuses for the tag and the length.",
    )


def sparing_the_right(rewards: Sequence[float]) -> list[float]:
    """A right reply, which earns at least 1, is set against no more than the least of those."""
    if min(rewards) == max(rewards):
        return [0.0] * len(rewards)
    mean, spread = fmean(rewards), stdev(rewards) + EPSILON
    floor = min([mean, *(one for one in rewards if one >= 1)])
    return [(one - (floor if one >= 1 else mean)) / spread for one in rewards]


class DrSaf(OnPool[DrSafSettings]):
    summary = "It says whether a question is easy for it, and learns to be brief only if so."
    description = (
        "The model tags each question as easy or hard. It is rewarded for right answers, and a "
        "little for a true tag, for brevity on easy questions and for patience on hard ones."
    )
    source = "arXiv 2508.11582"
    evidence = ON_A_TOY
    schema = DrSafSettings
    presets = presets(
        {"train_solver": QUICK_UPDATE},
        {"rounds": 1, "model": {"name": "deepseek-ai/DeepSeek-R1-Distill-Qwen-7B"}},
    )
    also_needs = ("reasoning",)
    phases = (
        Update("solver", "practise", "pool", per="item", rule=sparing_the_right, replies=draws),
    )

    def solver_prompt(self, question: str) -> Prompt:
        plain, tags = self.task.prompt(question), cycle(("[Easy]", "[Hard]"))
        examples = tuple((asked, f"{next(tags)} {said}") for asked, said in plain.examples)
        return replace(plain, system=f"{plain.system} {REQUEST}", examples=examples)

    async def practise(self, run: Run, question: PoolEntry) -> None:
        drafts = await self.drafts(run, question, self.settings.train_solver.samples)
        truth = "easy" if fmean(check.is_right for check in drafts.checks) >= EASY else "hard"
        for reply, check in drafts.pairs:
            found = _TAG.search(reply.text)
            tag = ANY_TAG + TRUE_TAG * (found[1].lower() == truth) if found else 0.0
            run.reward(reply, check.plus(tag=tag))
