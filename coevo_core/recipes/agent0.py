"""Agent0 (arXiv 2511.16043): R-Zero with a solver that runs Python as it reasons.

challenger  R-Zero's reward + bonus N, with N the solver's calls, averaged over its vote
solver      ADPO: with w = clamp((p - 0.3) / 0.5, 0, 1), advantages are scaled by 0.6 + 0.4w,
            and the ratio's upper clip grows by 0.1(1 - w)
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from statistics import fmean
from typing import ClassVar

from coevo_core.config.fields import Share, setting
from coevo_core.config.parts import ToolUse
from coevo_core.config.training import Training
from coevo_core.config.validation import Values
from coevo_core.hashing import derive_seed
from coevo_core.presets.execution import AGENT0_PRESETS
from coevo_core.prompting import Prompt
from coevo_core.prompts import maths
from coevo_core.recipes.r_zero import Band, Rewards, RZero, RZeroSettings
from coevo_core.records import Decision
from coevo_core.sampling.policy import Policy, Reply
from coevo_core.tools import Tool, Toolbox, python_tool
from coevo_core.training.rollouts import Reward
from coevo_core.voting.vote import vote

UNSURE, SURE = 0.3, 0.8  # the agreements at which w is 0 and 1


class ToolRewards(Rewards):
    tool_bonus: float = setting(0.03, "for each of the solver's calls", shown=True, ge=0)


class ADPO(Training):
    least_weight: Share = setting(0.6, "of the advantages on the least certain label")
    extra_clip: Share = setting(0.1, "what clip_high grows by on that label")


class Agent0Settings(RZeroSettings):
    tools: ToolUse = setting(ToolUse(), "The solver's calls within one reply.")
    reward: ToolRewards = setting(ToolRewards(), "What the two roles are paid for.")
    filter: Band = setting(Band(low=UNSURE, high=SURE), "The agreement that trains.")
    train_solver: ADPO = setting(
        ADPO(batches=40, prompts=128, samples=16, clip_high=0.2), "GRPO that doubts its labels."
    )


class Agent0(RZero):
    summary = "R-Zero with a Python tool: the challenger is paid for questions that need it."
    description = (
        "One copy of the model, the challenger, learns to write questions that are hard for a "
        "second copy, the solver, and that make it run Python. The solver tries each several "
        "times, and is rewarded for giving its own commonest answer, which may be wrong."
    )
    source = "arXiv 2511.16043"
    evidence = "showed no gain in one small run on a CPU"
    schema = Agent0Settings
    settings: Agent0Settings
    presets: ClassVar[Mapping[str, Values]] = AGENT0_PRESETS
    runs_code = True

    def tools(self) -> Sequence[Tool]:
        return [python_tool(self.settings.sandbox)]

    def solver_prompt(self, question: str) -> Prompt:
        own = self.settings.tools
        toolbox = Toolbox(tuple(self.tools()), own.turns, own.result_tokens)
        return maths.tool_prompt(self.settings.prompts.style, question, toolbox)

    def challenger_rewards(
        self, challenger: Policy, solver: Policy, replies: Sequence[Reply], seed: int
    ) -> list[Reward]:
        questions = self.read_questions(challenger, replies)
        groups = self.attempt(solver, questions, derive_seed(seed, "vote"))
        attempts = {group[0].question_id: group for group in groups}
        shares = self.shares([None if q.problem else q.text for q in questions])
        rewards = []
        for question, share in zip(questions, shares, strict=True):
            own = attempts.get(question.question_id)
            calls = fmean(attempt.tool_calls for attempt in own) if own else 0.0
            bonus = self.settings.reward.tool_bonus * calls
            reward = self.frontier_reward(question, vote(own) if own else None, share, bonus)
            rewards.append(replace(reward, parts=reward.parts | {"tool_calls": calls}))
        return rewards

    def solver_reward(self, answer: str | None, task: Decision) -> Reward:
        own = self.settings.train_solver
        doubt = min(max((SURE - (task.confidence or 0)) / (SURE - UNSURE), 0), 1)
        return replace(
            super().solver_reward(answer, task),
            weight=1 - (1 - own.least_weight) * doubt,
            extra_clip=own.extra_clip * doubt,
        )
