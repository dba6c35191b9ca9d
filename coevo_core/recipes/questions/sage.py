"""SAGE (arXiv 2603.15255): MAE with a planner, and with a checker in place of the answers' judge.

challenger  (quality + difficulty + format) / 3, or (quality + format) / 2 if rejected
planner     (rating + format) / 2
solver      0.2 plan's rating + 0.6 match + 0.2 format
judge       format; the paper calls it the critic

A program's match is the share of its tests that it passes.
"""

from dataclasses import replace
from statistics import fmean

from coevo_core.config.fields import Share, setting
from coevo_core.config.parts import Given
from coevo_core.config.roles import Role
from coevo_core.grading.tags import last_tagged, tag_format
from coevo_core.grading.thinking import after_thinking
from coevo_core.judging.prompts import judge_prompt
from coevo_core.judging.ratings import Case, Rating
from coevo_core.prompting import Blank, Prompt
from coevo_core.recipe.base import ON_A_TOY, Recipe
from coevo_core.recipe.judges import rate
from coevo_core.recipe.phases import Update
from coevo_core.recipe.roles import Shared, Trained
from coevo_core.recipe.run import Run
from coevo_core.recipes.questions import judged
from coevo_core.recipes.questions.judged import BATCH
from coevo_core.records import PoolEntry
from coevo_core.scheduler import gather
from coevo_core.task.variants import EXAMPLES
from coevo_core.training.rollouts import Reward

TASK = (
    "You are shown a maths problem. Write a new one that is somewhat harder, complete in itself "
    "and has one short answer. Work that answer out with care."
)


class Rewards(judged.Rewards):
    plan: Share = setting(0.3, "least rating of a plan that the solver sees", shown=True)
    same_divisor: bool = setting(False, "a rejected question is divided by 3 too, as in MAE")


class SAGESettings(judged.JudgedSettings):
    given: Given = setting(Given(source="math_train", limit=500), "The pool starts with these.")
    planner: Role = setting(Role(), "The policy as the writer of plans.")
    reward: Rewards = setting(Rewards(), "How questions and plans are rated.")


def plan_prompt(style: str, question: str) -> Prompt:
    task = "Write a plan for solving the problem, step by step, and do not solve it."
    if style == "paper":
        return Prompt(f"{task} Put the plan between <plan> and </plan>.", question)
    plans = (
        "Divide the sweets by the friends.",
        "Multiply the pens by the price.",
        "Add the pages.",
    )
    examples = tuple(
        (e[2], f"<plan>{plan}</plan>") for e, plan in zip(EXAMPLES, plans, strict=True)
    )
    return Prompt(task, question, examples, (Blank("<plan>", ("</plan>", "\n")),))


class SAGE(Recipe[SAGESettings]):
    summary = (
        "One policy sets, plans, solves and criticises; answers are checked against the setter's."
    )
    description = (
        "One model plays four roles: the challenger writes questions with answers, the planner "
        "outlines a solution, the solver answers, and the judge rates questions and plans. The "
        "solver is rewarded for matching the answer or passing the tests that came with a "
        "question."
    )
    source = "arXiv 2603.15255"
    evidence = ON_A_TOY
    schema = SAGESettings
    presets = {
        "smoke": {**judged.SMOKE, "planner": {"max_tokens": 24}},
        "paper": {"rounds": 2, "model": {"name": "Qwen/Qwen2.5-7B"}},
    }
    needs = ("variants", "checker", "labels")
    roles = {"challenger": Shared(), "planner": Shared(), "solver": Trained(), "judge": Shared()}
    phases = (
        Update("solver", "play", replies=lambda s: 3 + s.reward.attempts + 2 * s.judge.samples),
    )

    def challenger_prompt(self, question: str) -> Prompt:
        return self.task.variant_prompt(TASK, question, with_answer=True)

    def planner_prompt(self, question: str) -> Prompt:
        return plan_prompt(self.task.style, question)

    def longest_solver_prompt(self, question: str, plan: str | None) -> Prompt:
        return self.solver_prompt(f"{question}\nPlan: {plan}" if plan else question)

    def judge_prompt(self, question: str, plan: str) -> Prompt:
        return judge_prompt(self.task.style, Case("plan", "", question, plan))

    async def play(self, run: Run) -> None:
        train = self.settings.train_solver
        await run.each(self.challenge, run.draw("pool", train.prompts), train.samples)
        await run.each(self.solve, run.draw("pool", train.prompts), train.samples)

    async def challenge(self, run: Run, old: PoolEntry) -> None:
        question = await run.ask("challenger", self.challenger_prompt(old.text), old, True)
        if not (quality := await judged.admit(run, question, question.label)):
            return run.reward(question, Reward.of(question, 0.0), BATCH)
        success, own = 0.0, self.settings.reward
        if quality.reaches(own.quality):  # or its difficulty counts for nothing
            attempts = await run.attempt(question, own.attempts)
            checks = await gather(self.task.check(question, one) for one in attempts)
            success = fmean(check.value == 1 for check in checks)
            run.success(attempts, success, question.label)
        reward = self.question_reward(quality, success, tag_format(question.reply, "question"))
        run.reward(question, replace(reward, label=question.label), BATCH)
        judged.reward_judge(run, quality)

    async def solve(self, run: Run, question: PoolEntry) -> None:
        draft = await run.planner.reply(self.planner_prompt(question.text))
        plan = last_tagged(draft.text, "plan") or after_thinking(draft.text)
        rating = await rate(run, Case("plan", question.question_id, question.text, plan))
        parts = {"rating": rating.value, "format": tag_format(draft.text, "plan")}
        run.reward(draft, Reward(fmean(parts.values()), parts).unless(rating.error), BATCH)
        judged.reward_judge(run, rating)

        is_shown = rating.reaches(self.settings.reward.plan)
        reply = await run.solver.reply(self.longest_solver_prompt(question.text, plan * is_shown))
        match = await self.task.check(question, reply)
        parts = {**match.parts, "plan": rating.value * is_shown, "format": self.task.format(reply)}
        value = 0.2 * parts["plan"] + 0.6 * parts["match"] + 0.2 * parts["format"]
        run.reward(reply, replace(match, value=value, parts=parts), BATCH)

    def question_reward(self, quality: Rating, success: float, format: float) -> Reward:
        own, parts = self.settings.reward, {"quality": quality.value, "format": format}
        if quality.reaches(own.quality):
            parts["difficulty"] = 1 - success
        value = sum(parts.values()) / (3 if own.same_divisor else len(parts))
        return Reward(value, parts).unless(quality.error)
