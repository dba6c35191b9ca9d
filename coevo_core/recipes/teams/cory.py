"""CORY (arXiv 2410.06101): a pioneer answers, an observer improves on it, and both earn the sum.

The two swap places every five batches, so either can be used alone. We set pairs against each
other by GRPO in place of PPO, and the two train in turns within a round.
"""

from collections.abc import Sequence
from dataclasses import replace

from coevo_core.config.fields import Count, setting
from coevo_core.config.training import Training
from coevo_core.grading.thinking import after_thinking
from coevo_core.prompting import Prompt
from coevo_core.recipe.base import ON_A_TOY
from coevo_core.recipe.phases import Update
from coevo_core.recipe.run import Run
from coevo_core.recipes.on_pool import QUICK_UPDATE, OnPool, PoolSettings, draws, presets
from coevo_core.recipes.teams.team import Members, Team, TeamSettings
from coevo_core.records import PoolEntry
from coevo_core.sampling.reply import Reply
from coevo_core.scheduler import gather


class Pair(Members):
    members: int = setting(2, "a pioneer and an observer", ge=2, le=2)
    swap: Count = setting(5, "batches after which they change places", shown=True)


class CorySettings(TeamSettings, PoolSettings):
    team: Pair = setting(Pair(), "The first member is the solver, which is exported.")
    train_solver: Training = setting(
        Training(
            batches=100,
            prompts=32,
            samples=8,
            prompts_per_update=None,
            learning_rate=1.41e-5,
            clip_high=0.2,
        ),
        "GRPO of each member; its samples are pairs.",
    )


class Cory(Team[CorySettings], OnPool[CorySettings]):
    summary = "Two copies take turns to answer first and to improve on that, for a shared reward."
    description = (
        "One copy of the model answers, and a second reads that and answers too. Both are rewarded "
        "for the two answers together, and they regularly change places."
    )
    source = "arXiv 2410.06101"
    evidence = ON_A_TOY
    schema = CorySettings
    presets = presets(
        {"team": {"swap": 1}, "train_solver": {**QUICK_UPDATE, "batches": 2, "prompts": 2}},
        {"rounds": 1, "given": {"source": "gsm8k_train"}},
        gpu={"train_solver": {"learning_rate": 1e-5}},
    )
    phases = tuple(
        Update(
            role, "play", "pool", per="item", replies=lambda s: draws(s) + s.train_solver.samples
        )
        for role in ("solver", "solver_2")
    )

    async def confer(self, run: Run, prompt: Prompt, drafts: Sequence[Reply]) -> list[Reply]:
        return [await run.solver_2.reply(_observing(prompt, drafts[0]))]

    async def play(self, run: Run, question: PoolEntry) -> None:
        own, prompt = self.settings, self.solver_prompt(question.text)
        pioneer, observer = self.members[:: -1 if run.batch // own.team.swap % 2 else 1]
        drafts = await self.drafts(run, question, own.train_solver.samples, role=pioneer)
        seconds = await gather(
            run.roles[observer].reply(_observing(prompt, first)) for first, _ in drafts.pairs
        )
        for (first, check), second in zip(drafts.pairs, seconds, strict=True):
            other = await self.task.check(drafts.question, second)
            both = replace(check.plus(observer=other.value), weight=check.weight * other.weight)
            run.reward(first, both)
            run.reward(second, both, copied=first.text == second.text)


def _observing(prompt: Prompt, first: Reply) -> Prompt:
    shown = f"Another solver wrote:\n{after_thinking(first.text)}\n\nGive a better answer."
    return replace(prompt, user=f"{prompt.user}\n\n{shown}")
