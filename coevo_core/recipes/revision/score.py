"""SCoRe (arXiv 2409.12917): a revision earns a large bonus for a fix, and pays for a break.

stage 1  the revision earns r2, and the draft is only held to the untrained model
stage 2  the draft earns r1, and the revision r2 + 10 (r2 - r1)

Stage 1 is the first half of round 1, which is our own choice.
"""

from dataclasses import replace

from coevo_core.config.fields import Section, setting
from coevo_core.config.roles import Role
from coevo_core.config.training import Training
from coevo_core.recipe.base import ON_A_TOY
from coevo_core.recipe.phases import Update
from coevo_core.recipe.roles import Frozen, Trained
from coevo_core.recipe.run import Run
from coevo_core.recipes.distillation.gaps import toward
from coevo_core.recipes.on_pool import QUICK_UPDATE, draws, presets
from coevo_core.recipes.revision.loop import REVIEW, Revision, RevisionSettings
from coevo_core.records import PoolEntry
from coevo_core.sampling.reply import Reply
from coevo_core.scheduler import gather
from coevo_core.training.rollouts import Reward, leave_one_out


class Rewards(Section):
    bonus: float = setting(10.0, "for the change in a revision's score", shown=True, ge=0)
    anchor: float = setting(0.1, "weight of a draft's KL to the untrained model, in stage 1", ge=0)


class SCoReSettings(RevisionSettings):
    reference: Role = setting(Role(max_tokens=2048), "The untrained model, which anchors drafts.")
    reward: Rewards = setting(Rewards(), "What the two attempts earn.")
    train_solver: Training = setting(
        Training(batches=3000, prompts=128, samples=4, prompts_per_update=None, learning_rate=5e-6),
        "A policy gradient on both attempts; its samples are the drafts.",
    )


class SCoRe(Revision[SCoReSettings]):
    summary = "It learns to revise with no feedback: a fix earns a bonus, and a break a penalty."
    description = (
        "The model answers, is told only that there may be a mistake, and answers again. It earns "
        "much for turning a wrong answer into a right one, and loses as much for the reverse."
    )
    source = "arXiv 2409.12917"
    evidence = ON_A_TOY
    schema = SCoReSettings
    presets = presets(
        {"reference": {"max_tokens": 56}, "train_solver": {**QUICK_UPDATE, "prompts": 2}},
        {"rounds": 1},
        gpu={"train_solver": {"batches": 100}},
    )
    roles = {"solver": Trained(turns=2), "reference": Frozen()}
    phases = (Update("solver", "practise", "pool", per="item", rule=leave_one_out, replies=draws),)

    async def practise(self, run: Run, question: PoolEntry) -> None:
        drafts = await self.drafts(run, question, self.settings.train_solver.samples)
        await gather(self._revise(run, drafts.question, *pair) for pair in drafts.pairs)

    async def _revise(self, run: Run, question: PoolEntry, draft: Reply, first: Reward) -> None:
        own = self.settings.reward
        is_early = self.round == 1 and run.batch < self.settings.train_solver.batches // 2
        paid = await toward(run.reference, draft, own.anchor) if is_early else first
        run.reward(draft, paid, (run.group, 1), attempt=1)
        ((reply, second),) = await self.revised(run, question, draft, message=REVIEW)
        bonus = 0.0 if is_early else own.bonus * (second.value - first.value)
        reward = replace(second.plus(bonus=bonus), weight=first.weight * second.weight)
        run.reward(reply, reward, (run.group, 2), attempt=2)
