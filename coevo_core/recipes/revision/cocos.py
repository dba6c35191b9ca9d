"""CoCoS (arXiv 2505.23060): a small model learns to correct its own code, or any other answer.

Over T attempts with scores r, the last earns the sum of 0.5^(T - t) (r_t - r_(t-1)), with r_0 = 0.

In the released code a group shares one draft, so that comes to r_2 alone. Here a group spans the
drafts, the draft trains too, and a revision is told what a check with no label found.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

from coevo_core.config.fields import Count, Section, Share, setting
from coevo_core.config.training import Training
from coevo_core.recipe.phases import Update
from coevo_core.recipe.presets import DECAYING
from coevo_core.recipe.run import Run
from coevo_core.recipes.on_pool import QUICK_UPDATE, draws, presets
from coevo_core.recipes.revision.loop import Revising, Revision, RevisionSettings
from coevo_core.records import PoolEntry
from coevo_core.scheduler import gather
from coevo_core.training.rollouts import leave_one_out


class Rewards(Section):
    revisions: Count = setting(2, "of each draft", shown=True)
    discount: Share = setting(0.5, "of the draft's score, in a revision's reward")
    drafts: bool = setting(True, "the drafts train too, on their own scores")


class CoCoSSettings(RevisionSettings):
    revise: Revising = setting(Revising(feedback=True), "How it tries again.")
    reward: Rewards = setting(Rewards(), "What the two attempts earn.")
    train_solver: Training = setting(
        Training(batches=100, prompts=32, samples=4, prompts_per_update=None, clip_high=0.2),
        "GRPO on both attempts; its samples are the drafts.",
    )


def progress(scores: Sequence[float], discount: float) -> float:
    gains = [after - before for before, after in pairwise([0, *scores])]
    return sum(discount**age * gain for age, gain in enumerate(reversed(gains)))


_UPDATE = {"batches": 1500, "prompts": 128, "learning_rate": 1e-5, "temperature": 0.9}
_LEARN = {**DECAYING, "learning_rate": 3e-4, "batches": 10, "prompts": 32, "samples": 2, "kl": 0.0}


class CoCoS(Revision[CoCoSSettings]):
    summary = "It learns to repair its code, its SQL or any other answer from what a check said."
    description = (
        "The model makes a first attempt, reads what a check found wrong with it, and tries again. "
        "The second attempt is rewarded for being right, and most for mending a wrong first one."
    )
    source = "arXiv 2505.23060"
    evidence = "did no better than drawing again, in a trial on SQL with a 135M model"
    schema = CoCoSSettings
    presets = presets(
        {"train_solver": {**QUICK_UPDATE, "prompts": 2}},
        {
            "rounds": 1,
            "task": "code",
            "model": {"name": "Qwen/Qwen2.5-1.5B"},
            "given": {"source": "google-research-datasets/mbpp:full:train"},
            "revise": {"feedback": False},
            "reward": {"drafts": False},
            "train_solver": _UPDATE,
            "eval": {"datasets": ["openai/openai_humaneval"], "validation": []},
        },
        learn={
            "given": {"source": "starter_problems"},
            "solver": {"max_tokens": 80},
            "vote": {"labels": True},
            "revise": {"always": False},
            "reward": {"revisions": 4},
            "train_solver": _LEARN,
        },
        gpu={
            "model": {"name": "Qwen/Qwen3-4B-Instruct-2507"},
            "revise": {"feedback": True},
            "reward": {"drafts": True},
            "train_solver": {"batches": 100, "prompts": 32, "learning_rate": 1e-5},
        },
    )
    phases = (
        Update(
            "solver",
            "practise",
            "pool",
            per="item",
            rule=leave_one_out,
            replies=lambda s: draws(s) + s.train_solver.samples * s.reward.revisions,
        ),
    )

    async def practise(self, run: Run, question: PoolEntry) -> None:
        own = self.settings.reward
        drafts = await self.drafts(run, question, self.settings.train_solver.samples)
        revisions = await gather(
            self.revised(run, drafts.question, draft, own.revisions) for draft, _ in drafts.pairs
        )
        for (draft, first), again in zip(drafts.pairs, revisions, strict=True):
            if own.drafts:
                run.reward(draft, first, (run.group, 1), attempt=1)
            for reply, second in again:
                value = progress([first.value, second.value], own.discount)
                reward = replace(second, value=value, weight=first.weight * second.weight)
                run.reward(reply, reward, (run.group, 2), attempt=2, before=first.value)
