"""Adaptive effort control (arXiv 2510.27042): the prompt asks for a fraction f of the usual length.

A right reply earns 1 if its length over the group's mean is below f. The smooth form gives it
sigmoid(10 (f - that ratio)). That form, the range of f and the mean over right replies are ours.
"""

from collections.abc import Mapping
from dataclasses import replace

from coevo_core.config.fields import Section, setting
from coevo_core.config.training import Training
from coevo_core.prompting import Prompt
from coevo_core.recipe.base import ON_A_TOY
from coevo_core.recipe.phases import Update
from coevo_core.recipe.run import Run
from coevo_core.recipes.on_pool import QUICK_UPDATE, OnPool, PoolSettings, draws, presets
from coevo_core.records import PoolEntry
from coevo_core.sampling.reply import Reply
from coevo_core.scheduler import gather
from coevo_core.training.length_rewards import effort

TRAINED = [tenths / 10 for tenths in range(2, 11)]
COMPARED = (0.2, 0.4, 0.6, 0.8)


class Effort(Section):
    asked: float = setting(1.0, "the fraction that the test and an export ask for", gt=0, le=1)


class Rewards(Section):
    smooth: bool = setting(True, "or a low fraction may leave a whole group at 0", shown=True)


class EffortSettings(PoolSettings):
    effort: Effort = setting(Effort(), "How long its replies should be.")
    reward: Rewards = setting(Rewards(), "What a reply earns for keeping to that.")
    train_solver: Training = setting(
        Training(batches=200, prompts=64, samples=8, prompts_per_update=None),
        "GRPO at all efforts.",
    )


class EffortControl(OnPool[EffortSettings]):
    summary = "It learns to spend whatever share of its usual length you ask for."
    description = (
        "Each prompt asks for a share of the model's usual effort. A reply is rewarded if it is "
        "right, and shorter than that share of the model's other right replies to the question."
    )
    source = "arXiv 2510.27042"
    evidence = ON_A_TOY
    schema = EffortSettings
    presets = presets(
        {"train_solver": QUICK_UPDATE},
        {"rounds": 1, "model": {"name": "deepseek-ai/DeepSeek-R1-Distill-Qwen-1.5B"}},
    )
    shortens = True
    phases = (Update("solver", "practise", "pool", per="item", replies=draws),)

    def solver_prompt(self, question: str, fraction: float | None = None) -> Prompt:
        plain, fraction = self.task.prompt(question), fraction or self.settings.effort.asked
        return replace(plain, system=f"{plain.system} Spend {fraction:.0%} effort.".strip())

    async def others(self, run: Run, prompt: Prompt, reply: Reply) -> Mapping[str, Reply]:
        replies = await gather(
            run.solver.reply(self.solver_prompt(prompt.user, f)) for f in COMPARED
        )
        return {f"{f:.0%} effort": one for f, one in zip(COMPARED, replies, strict=True)}

    async def practise(self, run: Run, question: PoolEntry) -> None:
        own, fraction = self.settings, run.rng.choice(TRAINED)
        prompt = self.solver_prompt(question.text, fraction)
        drafts = await self.drafts(run, question, own.train_solver.samples, prompt)
        right, lengths = [c.is_right for c in drafts.checks], [a.tokens for a in drafts.attempts]
        terms = effort(right, lengths, fraction, own.reward.smooth)
        for (reply, check), term in zip(drafts.pairs, terms, strict=True):
            run.reward(reply, check.plus(length=term), effort=fraction)
