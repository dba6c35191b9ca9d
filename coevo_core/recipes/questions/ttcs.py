"""TTCS (arXiv 2601.22628): a challenger writes variants of the very questions to be answered.

It earns max(0, (4p(1 - p))^1.2 * originality - share). The solver trains on variants and sources
alike, and each group's own majority is its label.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from statistics import fmean
from typing import NamedTuple

from coevo_core.config.curriculum import CurriculumSettings, Generation, Measuring
from coevo_core.config.fields import Count, Section, Share, setting
from coevo_core.config.parts import Given
from coevo_core.config.roles import Role
from coevo_core.config.training import Training
from coevo_core.grading.questions import text_key
from coevo_core.prompting import Prompt
from coevo_core.recipe.base import ON_A_TOY, Recipe
from coevo_core.recipe.curriculum import Filter, Generate, Solve, Verify, vote_decoding
from coevo_core.recipe.phases import Update
from coevo_core.recipe.presets import SEEN, SHORT, SMALL_UPDATE, STARTER, TEST_TIME
from coevo_core.recipe.roles import Trained
from coevo_core.recipe.run import Run, Sampled, Written
from coevo_core.recipes.questions.copying import originality
from coevo_core.records import Decision, PoolEntry, Question, Vote
from coevo_core.training.rollouts import Reward
from coevo_core.voting.vote import void_reason

TASK = (
    "You are shown a problem. Name the key step in solving it, then write a new problem that needs "
    "the same step, but has other objects, another setting or another kind of constraint. It must "
    "have one number as its answer, no parts and no proof."
)
_UPDATE = Training(prompts_per_update=None, clip_high=0.2)


class Rewards(Section):
    sharpness: float = setting(1.2, "the power of 4p(1 - p)", gt=0)
    cluster_distance: Share = setting(0.5, "questions nearer than this in 1 - BLEU repeat")


class Refill(Section):
    low: Share = setting(0.25, "least mean reward of a group", shown=True)
    high: Share = setting(0.75, "most mean reward", shown=True)
    oversample: Count = setting(3, "batches' worth of questions in each try")
    tries: Count = setting(10, "to fill a batch")


class TTCSSettings(CurriculumSettings):
    given: Given = setting(Given(source="math500"), "The questions to adapt to. No answers needed.")
    challenger: Role = setting(Role(max_tokens=1024), "The role that writes variants.")
    solver: Role = setting(Role(max_tokens=3072), "The role that answers them.")
    train_challenger: Training = setting(
        _UPDATE.model_copy(update={"batches": 5, "prompts": 32, "samples": 4}), "GRPO on variants."
    )
    generate: Generation = setting(Generation(questions=4000), "As many sources join the variants.")
    train_solver: Training = setting(
        _UPDATE.model_copy(update={"prompts": 64, "samples": 8}), "GRPO on each group's majority."
    )
    reward: Rewards = setting(Rewards(), "What the challenger is rewarded for.")
    refill: Refill = setting(Refill(), "The solver trains on groups whose rewards are mixed.")
    solve: Measuring = setting(Measuring(samples=2), "Only training's own votes give labels.")


class Group(NamedTuple):
    attempts: list[Sampled]
    rewards: list[Reward]
    is_mixed: bool


class TTCS(Recipe[TTCSSettings]):
    summary = (
        "A challenger writes variants of unlabelled test questions, for the solver to vote on."
    )
    description = (
        "One copy of the model, the challenger, learns to write variants of the given questions. A "
        "second copy, the solver, tries both kinds several times, and is rewarded for giving its "
        "own commonest answer, which may be wrong."
    )
    source = "arXiv 2601.22628"
    evidence = ON_A_TOY
    schema = TTCSSettings
    question_tokens = 512
    presets = {
        "smoke": {
            **STARTER,
            **SEEN,
            "challenger": SHORT,
            "train_challenger": {**SMALL_UPDATE, "prompts": 2, "samples": 4},
            "generate": {"questions": 8, "temperature": 0.8},
            "vote": {"samples": 6, "temperature": 0.5, "max_abstentions": 0.5},
            "train_solver": {**SMALL_UPDATE, "prompts": 2, "samples": 6},
            "refill": {"oversample": 2, "tries": 2},
        },
        "paper": {**TEST_TIME, "rounds": 15},
    }
    needs = ("votes", "variants", "pool")
    roles = {"challenger": Trained(), "solver": Trained()}
    phases = (
        Update("challenger", "challenge", over="pool", replies=lambda s: 1 + s.vote.samples),
        Generate("write", over="pool", also=lambda run, sources: sources),
        Solve(replies=lambda s: 2 * s.solve.samples),
        Verify(),
        Filter("select"),
        Update("solver", "practise", uses=["solver", "curriculum", "refill"], full_batches=True),
    )

    def challenger_prompt(self, question: str) -> Prompt:
        return self.task.variant_prompt(TASK, question, with_answer=True)

    async def write(self, run: Run, source: PoolEntry) -> Written:
        return await run.ask("challenger", self.challenger_prompt(source.text), source, True)

    async def challenge(self, run: Run, source: PoolEntry) -> None:
        variant, vote, own = await self.write(run, source), None, self.settings
        if not variant.problem:
            vote = run.vote(await run.attempt(variant, own.vote.samples, vote_decoding(own)))
        share = await run.barrier(self.shares, None if variant.problem else variant.text)
        run.reward(variant, self.challenger_reward(source.text, variant, vote, share))

    def shares(self, texts: Sequence[str | None]) -> list[float]:
        from coevo_core.rewards.repetition import cluster_shares  # SciPy is slow to import

        return cluster_shares(texts, self.settings.reward.cluster_distance)

    def challenger_reward(
        self, source: str, variant: Question, vote: Vote | None, share: float
    ) -> Reward:
        if vote is None:
            return Reward(0.0, problem=variant.problem)
        if error := void_reason(vote, self.settings.vote.max_abstentions):
            return Reward(0.0, problem=error)
        p, own = vote.agreement, originality(source, variant.text)
        uncertainty = (4 * p * (1 - p)) ** self.settings.reward.sharpness
        parts = {
            "agreement": p,
            "uncertainty": uncertainty,
            "originality": own,
            "repetition": share,
        }
        return Reward(max(0.0, uncertainty * own - share), parts, label=vote.label)

    def select(self, run: Run, questions: Sequence[Question], votes: Mapping[str, Vote]) -> None:
        seen: set[str] = set()
        for question in questions:
            is_copy = question.source != "given" and text_key(question.text) in seen
            if run.decide(question, "duplicate" if is_copy else None):
                seen.add(text_key(question.text))

    async def practise(self, run: Run) -> None:
        """Groups outside the band make up any shortfall, with no weight."""
        size, band = self.settings.train_solver.prompts, self.settings.refill
        groups: list[Group] = []
        for _ in range(band.tries):
            groups += await run.each(self.vote_on, run.draw("curriculum", band.oversample * size))
            if sum(group.is_mixed for group in groups) >= size:
                break
        for number, group in enumerate(sorted(groups, key=lambda one: not one.is_mixed)[:size]):
            for attempt, reward in zip(group.attempts, group.rewards, strict=True):
                idle = replace(reward, weight=0, problem="outside_band")
                run.reward(attempt, reward if group.is_mixed else idle, group=number)

    async def vote_on(self, run: Run, question: Decision) -> Group:
        attempts, band = (
            await run.attempt(question, self.settings.train_solver.samples),
            self.settings.refill,
        )
        label = run.vote(attempts).label
        rewards = [self.task.match(attempt.answer, label) for attempt in attempts]
        return Group(attempts, rewards, band.low <= fmean(r.value for r in rewards) <= band.high)
