"""Agent0 (arXiv 2511.16043): R-Zero with a solver that runs Python as it reasons.

challenger  R-Zero's reward + bonus N, with N the solver's calls, averaged over its vote
solver      ADPO: with w = clamp((p - 0.3) / 0.5, 0, 1), advantages are scaled by 0.6 + 0.4w,
            and the ratio's upper clip grows by 0.1(1 - w)
"""

from collections.abc import Sequence
from dataclasses import replace

from coevo_core.config.fields import Share, setting
from coevo_core.config.parts import ToolUse
from coevo_core.config.training import Training
from coevo_core.config.validation import Values, merge
from coevo_core.prompting import Prompt
from coevo_core.recipes.questions.r_zero import PRESETS, Band, Rewards, RZero, RZeroSettings
from coevo_core.records import Decision, Question, Vote
from coevo_core.task.maths import tool_prompt
from coevo_core.tools import Tool, python_tool
from coevo_core.training.rollouts import Reward

UNSURE, SURE = 0.3, 0.8  # the agreements at which w is 0 and 1


class ToolRewards(Rewards):
    tool_bonus: float = setting(0.03, "for each of the solver's calls", shown=True, ge=0)


class ADPO(Training):
    least_weight: Share = setting(0.6, "of the advantages on the least certain label")
    extra_clip: Share = setting(0.1, "what clip_high grows by on that label")


class Agent0Settings(RZeroSettings):
    tools: ToolUse = setting(ToolUse(), "The solver's calls within one reply.")
    reward: ToolRewards = setting(ToolRewards(), "What the two roles are rewarded for.")
    filter: Band = setting(Band(low=UNSURE, high=SURE), "The agreement that trains.")
    train_solver: ADPO = setting(
        ADPO(batches=40, prompts=128, samples=16, clip_high=0.2), "GRPO that doubts its labels."
    )


_ONE_CALL: Values = {"tools": {"turns": 1, "result_tokens": 24}}
_LEARN: Values = {
    **_ONE_CALL,
    "model": {"name": "HuggingFaceTB/SmolLM2-135M-Instruct"},
    "solver": {"max_tokens": 64},
    "train_solver": {"samples": 6, "prompts_per_update": 4, "temperature": 1.0},
    "filter": {"low": 0.5},
    "eval": {"limit": None, "samples": 0, "validation": []},
}


class Agent0(RZero):
    summary = "R-Zero with a Python tool: the challenger is rewarded for questions that need it."
    description = (
        "One copy of the model, the challenger, learns to write questions that are hard for a "
        "second copy, the solver, and that make it run Python. The solver tries each several "
        "times, and is rewarded for giving its own commonest answer, which may be wrong."
    )
    source = "arXiv 2511.16043"
    evidence = "learns on a toy task, and showed no gain in one small run on a real one"
    schema = Agent0Settings
    settings: Agent0Settings
    presets = {
        "smoke": merge(PRESETS["smoke"], _ONE_CALL),
        "learn": merge(PRESETS["learn"], _LEARN),
        "paper": {"model": {"name": "Qwen/Qwen3-8B-Base"}},
    }
    needs = (*RZero.needs, "working", "sandbox")

    def tools(self) -> Sequence[Tool]:
        return [python_tool(self.settings.sandbox)]

    def solver_prompt(self, question: str) -> Prompt:
        return tool_prompt(self.task.style, question, self.offered)

    def challenger_reward(self, question: Question, vote: Vote | None, share: float) -> Reward:
        reward = super().challenger_reward(question, vote, share)
        return replace(
            reward, parts=reward.parts | {"tool_calls": vote.mean_calls if vote else 0.0}
        )

    def worth(self, question: Question, vote: Vote, parts: dict[str, float]) -> float:
        bonus = self.settings.reward.tool_bonus * vote.mean_calls
        return super().worth(question, vote, parts) + bonus

    def solver_reward(self, answer: str | None, task: Decision) -> Reward:
        own, reward = self.settings.train_solver, super().solver_reward(answer, task)
        doubt = min(max((SURE - (task.confidence or 0)) / (SURE - UNSURE), 0), 1)
        weight = reward.weight * (1 - (1 - own.least_weight) * doubt)
        return replace(reward, weight=weight, extra_clip=own.extra_clip * doubt)
