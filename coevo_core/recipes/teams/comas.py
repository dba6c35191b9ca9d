"""CoMAS (arXiv 2510.08529): members solve, criticise and score each other, with no label at all.

With a score s from 1 to 3, the solution earns (s - 1) / 2 and the critique (3 - s) / 2. The scorer
earns 0, or -1 if it is unreadable, and then the other two are not scored. A member's rewards are
standardised over its whole batch. Every constant is ours, and the members train in turns.
"""

from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean

from coevo_core.config.fields import Count, Section, setting
from coevo_core.config.training import OneRollout
from coevo_core.grading.tags import last_tagged
from coevo_core.grading.thinking import after_thinking
from coevo_core.prompting import Prompt
from coevo_core.recipe.base import ON_A_TOY
from coevo_core.recipe.phases import Phase, Update
from coevo_core.recipe.presets import SMALL_UPDATE, STARTER
from coevo_core.recipe.run import Run
from coevo_core.recipes.teams.team import Team, TeamSettings
from coevo_core.records import PoolEntry
from coevo_core.sampling.policy import Policy
from coevo_core.training.rollouts import Reward

CRITICISE = "Look for faults in the solution, and say briefly what they are."
SCORE = (
    "Score the solution: 3 if it is right and the critique is useless, 2 if the critique finds "
    "only minor flaws, and 1 if it finds a fatal one. End with the digit between <score> and "
    "</score>."
)
_SHARES = {"1": 0.0, "2": 0.5, "3": 1.0}
_ALL = "one group of all its replies"


class Discussion(Section):
    exchanges: Count = setting(2, "of a solution, a critique and a score", shown=True)


class CoMASSettings(TeamSettings):
    reward: Discussion = setting(Discussion(), "The discussion of one question.")
    train_solver: OneRollout = setting(
        OneRollout(batches=50, prompts=64, prompts_per_update=None, clip_high=0.2),
        "A policy gradient for each member, on its own replies.",
    )


class CoMAS(Team[CoMASSettings]):
    summary = "Copies solve, criticise and score each other's work, with no labels and no vote."
    description = (
        "One copy of the model solves a question, another looks for faults, and a third gives a "
        "score. The solver gains what the critic loses. Nothing checks that the score is right."
    )
    source = "arXiv 2510.08529"
    evidence = ON_A_TOY
    schema = CoMASSettings
    presets = {
        "smoke": {
            **STARTER,
            "reward": {"exchanges": 1},
            "train_solver": {**SMALL_UPDATE, "prompts": 8},
        },
        "paper": {"rounds": 2, "model": {"name": "Qwen/Qwen2.5-3B-Instruct"}},
    }
    needs = ("pool",)

    @property
    def phases(self) -> Sequence[Phase]:  # type: ignore[override]
        return [
            Update(role, "discuss", "pool", replies=lambda s: 3 * s.reward.exchanges)
            for role in self.members
        ]

    async def discuss(self, run: Run, question: PoolEntry) -> None:
        """A solver sees the last exchange, and never its score."""
        prompt = plain = self.solver_prompt(question.text)
        for _ in range(self.settings.reward.exchanges):
            solver, critic, scorer = (run.roles[one] for one in run.rng.choices(self.members, k=3))
            solution = await solver.reply(prompt)
            shown = f"{question.text}\n\nThe solution:\n{after_thinking(solution.text)}"
            critique = await critic.reply(Prompt(CRITICISE, shown))
            shown += f"\n\nThe critique:\n{after_thinking(critique.text)}"
            share = await self._share(run, scorer, Prompt(SCORE, shown))
            error = "unreadable_verdict" if share is None else None
            run.reward(solution, Reward(share or 0.0).unless(error), _ALL)
            run.reward(critique, Reward(1 - (share or 0.0)).unless(error), _ALL)
            prompt = replace(plain, user=f"{shown}\n\nNow give your own solution.")

    async def _share(self, run: Run, scorer: Policy, prompt: Prompt) -> float | None:
        """A small model may always write one digit, so we weigh all three by their chances."""
        if self.task.style == "examples":
            chances = await scorer.choose(prompt.begun("<score>"), [*_SHARES])
            return fmean(_SHARES.values(), chances)
        verdict = await scorer.reply(prompt)
        share = _SHARES.get(last_tagged(verdict.text, "score") or "")
        run.reward(verdict, -1.0 if share is None else 0.0, _ALL)
        return share
