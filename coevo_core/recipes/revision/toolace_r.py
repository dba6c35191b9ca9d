"""ToolACE-R (arXiv 2504.01400): SFT on what is within its reach, as first replies and as revisions.

A question is kept if any of its attempts is right. A revision may start from a right attempt, so
that the model learns to repeat itself, and in the test it stops when it does. Only the outline is
the paper's. The lesson is the model's own right reply, and not the label.
"""

from coevo_core.config.fields import setting
from coevo_core.prompting import Prompt
from coevo_core.recipe.base import ON_A_TOY
from coevo_core.recipe.phases import Update
from coevo_core.recipe.run import Run
from coevo_core.recipes.on_pool import QUICK_FIT, ImitatingSettings, as_lesson, presets
from coevo_core.recipes.revision.loop import (
    REVIEW,
    Critique,
    Revising,
    Revision,
    RevisionSettings,
    attempts_in,
)
from coevo_core.records import PoolEntry
from coevo_core.sampling.reply import Reply
from coevo_core.training.rollouts import Reward

SURE = 0.5  # the least agreement of a vote


class ToolAceRSettings(ImitatingSettings, RevisionSettings):
    revise: Revising = setting(Revising(attempts=6), "It stops early once it repeats itself.")


class ToolAceR(Revision[ToolAceRSettings]):
    summary = "It learns what it can sometimes get right, and revises until its answer stays."
    description = (
        "The model tries each question several times. Where one try is right, it learns to give "
        "that at once, and also when it is asked to check any of its tries."
    )
    source = "arXiv 2504.01400"
    evidence = ON_A_TOY
    schema = ToolAceRSettings
    presets = presets(
        {"revise": {"attempts": 3}, "train_solver": QUICK_FIT},
        {"model": {"name": "Qwen/Qwen3-4B-Instruct-2507"}},
    )
    phases = (Update("solver", "practise", "pool", replies=lambda s: s.vote.samples),)

    async def critique(self, run: Run, prompt: Prompt, attempt: Reply) -> Critique:
        *before, last = map(self.task.read, attempts_in(attempt))
        if last and before and before[-1] and self.task.same(last, before[-1]):
            return Critique("")
        return await super().critique(run, prompt, attempt)

    async def practise(self, run: Run, question: PoolEntry) -> None:
        drafts = await self.drafts(run, question, self.settings.vote.samples)
        right = [reply for reply, check in drafts.pairs if check.is_right]
        if not right or drafts.agreement < SURE:
            return
        prompt, start = self.solver_prompt(question.text), run.rng.choice(drafts.attempts).raw
        message = (await self.critique(run, prompt, start)).message or REVIEW
        again = run.solver.force(prompt.followed(start.text, message), "")
        for attempt, like in enumerate((right[0], again), 1):
            lesson = Reward(1.0, {"attempt": attempt}, label=drafts.question.label)
            run.reward(as_lesson(right[0], like), lesson, (run.group, attempt))
