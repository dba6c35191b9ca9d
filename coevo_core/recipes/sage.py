"""SAGE (arXiv 2603.15255): MAE with a planner, and with a checker in place of the answers' judge.

challenger  (quality + difficulty + format) / 3, or (quality + format) / 2 if rejected
planner     (rating + format) / 2
solver      0.2 plan's rating + 0.6 match + 0.2 format
judge       format; the paper calls it the critic

The given questions decide whether the tasks are maths or code. A program's match is the share of
its tests that it passes.
"""

from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean

from coevo_core.config.fields import Share, setting
from coevo_core.config.parts import Given
from coevo_core.config.roles import Role
from coevo_core.data.given import Needs
from coevo_core.grading.tags import last_tagged, tag_format
from coevo_core.grading.thinking import after_thinking
from coevo_core.judging.prompts import judge_prompt
from coevo_core.judging.ratings import Case, Rating
from coevo_core.play import judged
from coevo_core.play.one_policy import OnePolicy
from coevo_core.play.recipe import REPLY
from coevo_core.play.scene import Scene
from coevo_core.presets.questions import SAGE_PRESETS
from coevo_core.prompting import Prompt
from coevo_core.prompts.variants import plan_prompt
from coevo_core.recipes.sage_subjects import Code, Maths
from coevo_core.records import ANSWER, CODE, PoolEntry, Question
from coevo_core.sampling.policy import Policy, Reply
from coevo_core.training.rollouts import Reward, Rollout, role_relative


class Rewards(judged.Rewards):
    plan: Share = setting(0.3, "least rating of a plan that the solver sees", shown=True)
    same_divisor: bool = setting(False, "a rejected question is divided by 3 too, as in MAE")


class SAGESettings(judged.JudgedSettings):
    given: Given = setting(Given(source="math_train", limit=500), "The pool starts with these.")
    planner: Role = setting(Role(), "The policy as the writer of plans.")
    reward: Rewards = setting(Rewards(), "How questions and plans are rated.")


class SAGE(OnePolicy[SAGESettings]):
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
    schema = SAGESettings
    presets = SAGE_PRESETS
    roles = ("challenger", "planner", "solver", "judge")
    needs = Needs(answers=True, kinds=(ANSWER, CODE))

    @property
    def answers_in(self) -> str:
        return self.notes.pool[0].kind if self.notes.pool else ANSWER

    @property
    def subject(self) -> Maths:
        return (Code if self.answers_in == CODE else Maths)(self)

    @property
    def replies_per_round(self) -> int:
        return super().replies_per_round * (
            3 + self.settings.reward.attempts + 2 * self.settings.judge.samples
        )

    def prompt_of(self, role: str, question: str) -> Prompt:
        style = self.settings.prompts.style
        return {
            "challenger": lambda: self.subject.challenger_prompt(question),
            "planner": lambda: plan_prompt(style, question),
            "solver": lambda: self._planned(question, REPLY),
            "judge": lambda: judge_prompt(style, Case("plan", "", question, REPLY)),
        }[role]()

    def play(self, scene: Scene) -> list[Rollout]:
        challenges, qualities = self._challenge(scene)
        train = self.settings.train_solver
        tasks = [task for task in scene.draw(train.prompts) for _ in range(train.samples)]
        drafts = [
            r for (r,) in scene.reply("planner", [self.prompt_of("planner", t.text) for t in tasks])
        ]
        plans = [last_tagged(draft.text, "plan") or after_thinking(draft.text) for draft in drafts]
        cases = [
            Case("plan", t.question_id, t.text, plan) for t, plan in zip(tasks, plans, strict=True)
        ]
        ratings = scene.rate(cases)
        shown = [
            rating if rating.reaches(self.settings.reward.plan) else None for rating in ratings
        ]
        prompts = [
            self._planned(c.question, c.work if r else None)
            for c, r in zip(cases, shown, strict=True)
        ]
        replies = [reply for (reply,) in scene.reply("solver", prompts)]
        matches = self.subject.matches(tasks, replies)
        return [
            *challenges,
            *role_relative(drafts, [*map(self.plan_reward, tasks, drafts, ratings)], "planner"),
            *role_relative(replies, [*map(self.solver_reward, matches, shown)], "solver"),
            *judged.judge_episodes([*qualities, *ratings]),
        ]

    def question_reward(self, quality: Rating, success: float, format: float) -> Reward:
        own, parts = self.settings.reward, {"quality": quality.value, "format": format}
        if quality.reaches(own.quality):
            parts["difficulty"] = 1 - success
        value = sum(parts.values()) / (3 if own.same_divisor else len(parts))
        return Reward(value, parts).unless(quality.problem)

    def plan_reward(self, task: PoolEntry, reply: Reply, rating: Rating) -> Reward:
        parts = {"rating": rating.value, "format": tag_format(reply.text, "plan")}
        return Reward(fmean(parts.values()), parts, task.question_id).unless(rating.problem)

    def solver_reward(self, match: Reward, plan: Rating | None) -> Reward:
        parts = {"plan": plan.value if plan else 0.0, **match.parts}
        value = 0.2 * parts["plan"] + 0.6 * parts["match"] + 0.2 * parts["format"]
        return replace(match, value=value, parts=parts)

    def read_question(
        self,
        writer: Policy,
        reply: Reply,
        number: int,
        shown: Sequence[str],
        needs_answer: bool = True,
    ) -> Question:
        return self.as_question(writer, reply, number, self.subject.parse(reply, shown))

    def _challenge(self, scene: Scene) -> tuple[list[Rollout], list[Rating]]:
        train, own = self.settings.train_solver, self.settings.reward
        requests = [(self.prompt_of("challenger", t.text), t) for t in scene.draw(train.prompts)]
        written = scene.ask("challenger", requests, train.samples, needs_answer=True)
        quality = judged.rate_questions(scene, written)
        accepted = judged.accepted(written, quality, own.quality)
        successes = self.subject.successes(scene, accepted, own.attempts)
        rewards = []
        for reply, question in written:
            rating, label = quality.get(id_ := question.question_id), question.claimed_answer
            scene.decide(
                question, judged.rejection(rating, own.quality), label, kind=self.answers_in
            )
            reward = Reward(0.0, problem=question.problem)
            if rating:
                format = tag_format(reply.text, "question")
                reward = self.question_reward(rating, successes.get(id_, 0.0), format)
            rewards.append(replace(reward, question_id=id_, label=label))
        episodes = role_relative([reply for reply, _ in written], rewards, "challenger")
        return episodes, [*quality.values()]

    def _planned(self, question: str, plan: str | None) -> Prompt:
        return self.solver_prompt(f"{question}\nPlan: {plan}" if plan else question)
