"""TP-GRPO (cs-holder/tp_grpo): a frozen judge says which steps a reply's advantage A should reach.

In a right reply, a step that was later corrected gets A - k · the group's accuracy. In a wrong one,
only the steps that its answer rests on get A, and the rest get 0.

It rests on the abstract and on summaries. Here the judge rules on one step at a time, and k is 1.
"""

from dataclasses import replace
from itertools import accumulate, pairwise
from statistics import fmean

from coevo_core.config.fields import Count, Section, setting
from coevo_core.config.roles import Teacher
from coevo_core.config.training import Training
from coevo_core.judging.prompts import claim_prompt
from coevo_core.judging.ratings import MIDDLE
from coevo_core.judging.rulings import Claim
from coevo_core.judging.steps import steps_in
from coevo_core.prompting import Prompt
from coevo_core.recipe.base import ON_A_TOY
from coevo_core.recipe.judges import rule
from coevo_core.recipe.phases import Update
from coevo_core.recipe.roles import Frozen, Trained
from coevo_core.recipe.run import Run
from coevo_core.recipes.on_pool import QUICK_UPDATE, OnPool, PoolSettings, draws, presets
from coevo_core.records import PoolEntry
from coevo_core.sampling.reply import Reply
from coevo_core.scheduler import gather
from coevo_core.training.rollouts import Reward, advantages_in

CORRECTED = "The reply later corrects this step, or a mistake that it rests on."
UNUSED = "The reply's final answer does not rest on this step."


class Crediting(Section):
    steps: Count = setting(16, "of a reply, at most; more are merged", shown=True)
    penalty: float = setting(1.0, "k, for a step that a right reply had to correct", ge=0)


class TpGrpoSettings(PoolSettings):
    judge: Teacher = setting(
        Teacher(samples=1, max_tokens=1024), "It reads each step in its reply."
    )
    reward: Crediting = setting(Crediting(), "What each step earns.")
    train_solver: Training = setting(
        Training(batches=100, prompts=32, samples=8, prompts_per_update=None),
        "GRPO, with an advantage for each token.",
    )


class TpGrpo(OnPool[TpGrpoSettings]):
    summary = "A judge marks the faulty steps of each reply, and the reward reaches single tokens."
    description = (
        "The model is rewarded for right answers, step by step. A right reply earns less for the "
        "steps that it had to correct, and a wrong one loses only on those that led to its answer."
    )
    source = "cs-holder/tp_grpo"
    evidence = ON_A_TOY
    schema = TpGrpoSettings
    presets = presets(
        {"judge": {"max_tokens": 8}, "reward": {"steps": 2}, "train_solver": QUICK_UPDATE},
        {"model": {"name": "deepseek-ai/DeepSeek-R1-Distill-Qwen-1.5B"}},
    )
    also_needs = ("reasoning",)
    roles = {"solver": Trained(), "judge": Frozen()}
    phases = (
        Update(
            "solver",
            "practise",
            "pool",
            per="item",
            replies=lambda s: draws(s) * (1 + s.reward.steps),
        ),
    )

    def judge_prompt(self, question: str, reply: str, step: str) -> Prompt:
        return claim_prompt(self.task.style, _claim("", question, reply, step, CORRECTED))

    async def practise(self, run: Run, question: PoolEntry) -> None:
        drafts = await self.drafts(run, question, self.settings.train_solver.samples)
        penalty = self.settings.reward.penalty * fmean(one.is_right for one in drafts.checks)

        async def credit(reply: Reply, check: Reward, advantage: float) -> None:
            if not (check.weight and reply.tokens and (advantage or check.is_right)):
                return run.reward(reply, replace(check, by_token=[0.0] * len(reply.tokens)))
            marked = await self._marked(
                run, question, reply, CORRECTED if check.is_right else UNUSED
            )
            other = advantage - penalty if check.is_right else 0.0
            by_token = [other if is_marked else advantage for is_marked in marked]
            run.reward(reply, replace(check, by_token=by_token), marked=fmean(marked))

        standings = zip(drafts.pairs, advantages_in(drafts.checks), strict=True)
        await gather(credit(*pair, advantage) for pair, advantage in standings)

    async def _marked(self, run: Run, question: PoolEntry, reply: Reply, claim: str) -> list[bool]:
        """Says of each token whether the claim holds of its step. With no verdict it does not."""
        steps, own = (
            steps_in(reply.text, self.settings.reward.steps),
            (question.question_id, question.text),
        )
        rulings = await gather(rule(run, _claim(*own, reply.text, one, claim)) for one in steps)
        places = zip(pairwise([0, *accumulate(map(len, steps))]), rulings, strict=True)
        spans = [run.solver.span(reply, *place) for place, one in places if one.value > MIDDLE]
        return [any(span.sampled[n] for span in spans) for n in range(len(reply.tokens))]


def _claim(question_id: str, question: str, reply: str, step: str, criterion: str) -> Claim:
    shown = {"Task": question, "Reply": reply, "Step": step.strip()}
    return Claim("step", question_id, criterion, shown)
