"""Self-rewarding correction (arXiv 2502.19613): it checks its answer, and revises if that is wrong.

Round 1 is SFT on true verdicts and right revisions. In later rounds every turn earns the last
answer's score, by GRPO in place of the paper's PPO. The turns are a chat, and not one reply.
"""

from typing import Any

from coevo_core.config.fields import setting
from coevo_core.config.training import Training
from coevo_core.recipe.base import ON_A_TOY
from coevo_core.recipe.phases import Update
from coevo_core.recipe.run import Run
from coevo_core.recipes.on_pool import QUICK_FIT, QUICK_UPDATE, presets
from coevo_core.recipes.revision.verdicts import VerdictSettings, WithVerdicts
from coevo_core.records import PoolEntry
from coevo_core.sampling.reply import Reply
from coevo_core.scheduler import gather
from coevo_core.training.rollouts import Reward


class SelfRewardingSettings(VerdictSettings):
    train_solver_grpo: Training = setting(
        Training(batches=100, prompts=64, samples=8, prompts_per_update=None, kl=0.001),
        "GRPO on the last answer, from round 2.",
    )


class SelfRewarding(WithVerdicts[SelfRewardingSettings]):
    summary = "It checks its own answer, and revises only when it finds that wrong."
    description = (
        "The model first imitates true verdicts on its own attempts, and right revisions. After "
        "that, an attempt, its check and any revision are all rewarded for the last answer."
    )
    source = "arXiv 2502.19613"
    evidence = ON_A_TOY
    schema = SelfRewardingSettings
    presets = presets(
        {
            "critic": {"max_tokens": 8},
            "practice": {"revisions": 2},
            "train_solver": QUICK_FIT,
            "train_solver_grpo": QUICK_UPDATE,
        },
        {"rounds": 2, "model": {"name": "Qwen/Qwen2.5-Math-7B"}, "vote": {"samples": 50}},
        gpu={"vote": {"samples": 8}},
    )
    phases = (
        Update(
            "solver",
            "practise",
            "pool",
            per="item",
            uses=["practice", "train_solver_grpo"],
            replies=lambda s: s.vote.samples + s.practice.revisions,
        ),
    )

    def training(self, role: str) -> Any:
        return self.settings.train_solver_grpo if self.round > 1 else super().training(role)

    async def practise(self, run: Run, question: PoolEntry) -> None:
        if self.round == 1:
            return await self.teach_checking(run, question)
        drafts = await self.drafts(run, question, self.settings.train_solver_grpo.samples)
        await gather(self._go_on(run, drafts.question, *pair) for pair in drafts.pairs)

    async def _go_on(self, run: Run, question: PoolEntry, draft: Reply, check: Reward) -> None:
        message, (verdict,) = await self.critique(run, self.solver_prompt(question.text), draft)
        turns = [draft]
        for reply, last in await self.revised(run, question, draft, 1, message) if message else ():
            turns, check = [draft, reply], last
        run.reward(turns, check)
        run.reward(verdict, check)
