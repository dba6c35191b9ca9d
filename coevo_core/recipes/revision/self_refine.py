"""SELF (arXiv 2310.00533): it criticises and revises its drafts, and learns the results as drafts.

A result is kept if a fresh critique passes it, and it matches the label. The paper starts from
supplied examples of criticism. Here a share of each round makes them, as `self_rewarding` does.
"""

from coevo_core.config.fields import Share, setting
from coevo_core.recipe.base import ON_A_TOY
from coevo_core.recipe.phases import Update
from coevo_core.recipe.run import Run
from coevo_core.recipes.on_pool import QUICK_FIT, as_lesson, presets
from coevo_core.recipes.revision.verdicts import Practice, VerdictSettings, WithVerdicts
from coevo_core.records import PoolEntry
from coevo_core.training.rollouts import Reward


class Refining(Practice):
    checking: Share = setting(0.5, "share of the questions that teach it to check", shown=True)


class SelfRefineSettings(VerdictSettings):
    practice: Refining = setting(Refining(), "How its lessons are made.")


class SelfRefine(WithVerdicts[SelfRefineSettings]):
    summary = "It criticises and revises its drafts, and learns to give the results at once."
    description = (
        "The model answers, criticises that answer, and revises it. It then learns the results "
        "that pass a fresh criticism, as if they had been its first answers."
    )
    source = "arXiv 2310.00533"
    evidence = ON_A_TOY
    schema = SelfRefineSettings
    presets = presets(
        {"critic": {"max_tokens": 8}, "practice": {"revisions": 2}, "train_solver": QUICK_FIT},
        {"model": {"name": "Qwen/Qwen3-4B-Instruct-2507"}, "vote": {"labels": None}},
    )
    phases = (
        Update(
            "solver", "practise", "pool", uses=["practice"], replies=lambda s: s.vote.samples + 3
        ),
    )

    async def practise(self, run: Run, question: PoolEntry) -> None:
        if run.rng.random() < self.settings.practice.checking:
            return await self.teach_checking(run, question)
        drafts = await self.drafts(run, question, 1)
        ((draft, check),) = drafts.pairs
        last = draft
        if again := await self.revised(run, drafts.question, draft):
            ((last, check),) = again
            if (await self.critique(run, self.solver_prompt(question.text), last)).message:
                return
        if check.is_right:
            lesson = Reward(1.0, {"revised": float(bool(again))}, label=drafts.question.label)
            run.reward(as_lesson(last, like=draft), lesson)
