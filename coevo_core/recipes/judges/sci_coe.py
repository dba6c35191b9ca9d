"""Sci-CoE (arXiv 2602.12164): a solver and a writer of checks improve each other.

A frozen judge applies each check to each solution. In round 1 a solution earns 1 if it is right,
and a check its consensus C: its pass rate on the accepted solutions less that on the rest. Later a
solution earns the share of checks that it passes, and a check (C + reliability + diversity) / 3.

It rests on the abstract alone, and every formula is ours.
"""

from collections.abc import Sequence
from statistics import fmean

import numpy as np

from coevo_core.config.fields import GroupSize, Section, setting
from coevo_core.config.parts import Embeddings
from coevo_core.config.roles import Role, Teacher
from coevo_core.config.training import Training
from coevo_core.grading.thinking import after_thinking
from coevo_core.judging.prompts import claim_prompt
from coevo_core.judging.ratings import MIDDLE
from coevo_core.judging.rulings import reply_claim
from coevo_core.prompting import Blank, Prompt
from coevo_core.recipe.base import ON_A_TOY
from coevo_core.recipe.judges import rule
from coevo_core.recipe.phases import Update
from coevo_core.recipe.roles import Frozen, Shared, Trained
from coevo_core.recipe.run import Run
from coevo_core.recipes.on_pool import QUICK_UPDATE, OnPool, PoolSettings, draws, presets
from coevo_core.records import PoolEntry
from coevo_core.rewards.embeddings import Vectors, embedder_of
from coevo_core.scheduler import gather
from coevo_core.training.rollouts import Reward

ACCEPTED = 0.75  # the least share of the checks that an accepted solution passes
WRITE = "Write one short test that a right solution of the question would pass. Do not solve it."
EXAMPLES = (
    ("Lee has 23 cars and loses 6. How many are left?", "The answer plus 6 makes 23.\n"),
    ("What is the mass of 2 moles of water?", "The answer is in grams, and is 2 times 18.\n"),
)


class Checking(Section):
    checks: GroupSize = setting(4, "written for each question", shown=True)


class SciCoeSettings(PoolSettings):
    writer: Role = setting(Role(max_tokens=512), "The solver's weights, which write the checks.")
    judge: Teacher = setting(Teacher(samples=1, max_tokens=1024), "It applies each check.")
    reward: Checking = setting(Checking(), "How the solutions are checked.")
    embeddings: Embeddings = setting(Embeddings(), "The measure of how alike two checks are.")
    train_solver: Training = setting(
        Training(batches=100, prompts=64, samples=4, prompts_per_update=None), "GRPO on both roles."
    )


def consensus(passed: Sequence[bool], accepted: Sequence[bool]) -> float:
    sides = [[p for p, a in zip(passed, accepted, strict=True) if a == side] for side in (1, 0)]
    return fmean(sides[0]) - fmean(sides[1]) if all(sides) else 0.0


def geometry(vectors: Vectors) -> list[tuple[float, float]]:
    """Gives each check its cosine to their mean, and its distance from the nearest other."""
    centre = vectors.mean(axis=0)
    nearest = (vectors @ vectors.T - 2 * np.eye(len(vectors))).max(axis=1)
    reliable = vectors @ centre / (np.linalg.norm(centre) or 1)
    return [*zip(reliable.tolist(), (1 - nearest).tolist(), strict=True)]


def _replies(settings: SciCoeSettings) -> int:
    return draws(settings) + settings.reward.checks * (1 + settings.train_solver.samples)


class SciCoe(OnPool[SciCoeSettings]):
    summary = "It writes solutions and checks of them, and a judge applies each check."
    description = (
        "The model writes several solutions and several ways to check one. At first the right "
        "answers decide what both earn. Later a solution earns for the checks that it passes, and "
        "a check for agreeing with the others while differing from them."
    )
    source = "arXiv 2602.12164"
    evidence = ON_A_TOY
    schema = SciCoeSettings
    presets = presets(
        {
            "writer": {"max_tokens": 24},
            "judge": {"max_tokens": 8},
            "reward": {"checks": 2},
            "train_solver": QUICK_UPDATE,
        },
        {"rounds": 2, "model": {"name": "Qwen/Qwen3-8B"}},
    )
    also_needs = ("embeddings",)
    roles = {"solver": Trained(), "writer": Shared(), "judge": Frozen()}
    phases = (Update("solver", "practise", "pool", per="item", replies=_replies),)

    def writer_prompt(self, question: str) -> Prompt:
        if self.task.style == "paper":
            return Prompt(WRITE, question)
        return Prompt(WRITE, question, EXAMPLES, (Blank(ends=("\n",)),))

    def judge_prompt(self, question: str, reply: str, check: str) -> Prompt:
        return claim_prompt(self.task.style, reply_claim("", question, reply, check))

    async def practise(self, run: Run, question: PoolEntry) -> None:
        drafts = await self.drafts(run, question, self.settings.train_solver.samples)
        if self.round == 1 and drafts.agreement < 0.5:  # so weak a vote is no anchor
            return
        prompt = self.writer_prompt(question.text)
        checks = await run.writer.replies(prompt, self.settings.reward.checks)
        texts = [after_thinking(one.text).strip() for one in checks]

        async def passes(check: str, solution: str) -> bool:
            claim = reply_claim(
                question.question_id, question.text, after_thinking(solution), check
            )
            return bool(check) and (await rule(run, claim)).value > MIDDLE

        grid = await gather(gather([passes(t, one.text) for one in drafts.attempts]) for t in texts)
        shares = [*map(fmean, zip(*grid, strict=True))]
        earned = drafts.checks if self.round == 1 else [*map(Reward, shares)]
        for attempt, reward in zip(drafts.attempts, earned, strict=True):
            run.reward(attempt, reward)
        accepted = [reward.value >= ACCEPTED for reward in earned]
        shapes = (
            geometry(embedder_of(self.settings)(texts)) if self.round > 1 else [()] * len(texts)
        )
        for check, passed, shape in zip(checks, grid, shapes, strict=True):
            agreed = consensus(passed, accepted)
            run.reward(check, fmean([agreed, *shape]), consensus=agreed)
