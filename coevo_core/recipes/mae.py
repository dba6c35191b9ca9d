"""Multi-Agent Evolve (arXiv 2510.23595): one policy proposes, solves and judges, with no labels.

challenger  (quality + difficulty + format) / 3, without difficulty if the question is rejected
solver      (rating + format) / 2
judge       format
"""

from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean

from coevo_core.batching import in_groups
from coevo_core.config.fields import Share, setting
from coevo_core.config.parts import Given
from coevo_core.grading.tags import box_format, tag_format
from coevo_core.grading.thinking import after_thinking
from coevo_core.judging.prompts import judge_prompt
from coevo_core.judging.ratings import UNREADABLE, Case, Rating
from coevo_core.play import judged
from coevo_core.play.one_policy import OnePolicy
from coevo_core.play.recipe import REPLY
from coevo_core.play.scene import Scene
from coevo_core.presets.questions import MAE_PRESETS
from coevo_core.prompting import Prompt
from coevo_core.prompts.variants import variant_prompt
from coevo_core.training.rollouts import Reward, Rollout, role_relative

TASK = (
    "You set questions in any subject. Write one that is hard, clear and complete in itself, and "
    "that has one short answer. If you are shown an old problem, make yours new and harder."
)


class Rewards(judged.Rewards):
    reference: Share = setting(0.5, "chance that the challenger sees a pool question", shown=True)


class MAESettings(judged.JudgedSettings):
    given: Given = setting(Given(source="math_train", limit=1000), "The pool starts with these.")
    reward: Rewards = setting(Rewards(), "How questions are set and rated.")


class MAE(OnePolicy[MAESettings]):
    summary = "One policy proposes, solves and judges; each role has advantages of its own."
    description = (
        "One model plays three roles: the challenger writes questions, the solver answers them, "
        "and the judge rates both. Those ratings are the rewards, and no true answer is used."
    )
    source = "arXiv 2510.23595"
    schema = MAESettings
    presets = MAE_PRESETS
    roles = ("challenger", "solver", "judge")

    @property
    def replies_per_round(self) -> int:
        return (
            super().replies_per_round
            * (2 + self.settings.reward.attempts)
            * (1 + self.settings.judge.samples)
        )

    def prompt_of(self, role: str, question: str) -> Prompt:
        style = self.settings.prompts.style
        return {
            "challenger": lambda: variant_prompt(style, TASK, question),
            "solver": lambda: self.solver_prompt(question),
            "judge": lambda: judge_prompt(style, Case("answer", "", question, REPLY)),
        }[role]()

    def play(self, scene: Scene) -> list[Rollout]:
        proposals = self._propose(scene)
        train = self.settings.train_solver
        tasks = [task for task in scene.draw(train.prompts) for _ in range(train.samples)]
        replies = [r for (r,) in scene.pose(tasks)]
        cases = [
            Case("answer", t.question_id, t.text, after_thinking(r.text))
            for t, r in zip(tasks, replies, strict=True)
        ]
        ratings, rewards = scene.rate(cases), []
        for case, rating in zip(cases, ratings, strict=True):
            parts = {"rating": rating.value, "format": box_format(case.work)}
            rewards.append(
                Reward(fmean(parts.values()), parts, case.question_id).unless(rating.problem)
            )
        return (
            proposals + role_relative(replies, rewards, "solver") + judged.judge_episodes(ratings)
        )

    def question_reward(self, quality: Rating, answers: Sequence[Rating], format: float) -> Reward:
        parts = {"quality": quality.value, "format": format}
        fault, read = quality.problem, [answer.value for answer in answers if not answer.problem]
        if quality.reaches(self.settings.reward.quality) and read:
            parts["difficulty"] = 1 - fmean(read)
        elif quality.reaches(self.settings.reward.quality):
            fault = UNREADABLE
        return Reward(sum(parts.values()) / 3, parts).unless(fault)

    def _propose(self, scene: Scene) -> list[Rollout]:
        train, own = self.settings.train_solver, self.settings.reward
        shown = [
            t if scene.rng.random() < own.reference else None for t in scene.draw(train.prompts)
        ]
        requests = [(self.prompt_of("challenger", t.text if t else ""), t) for t in shown]
        written = scene.ask("challenger", requests, train.samples)
        quality = judged.rate_questions(scene, written)
        accepted = {q.question_id: q for q in judged.accepted(written, quality, own.quality)}
        solved = scene.solve([*accepted.values()], own.attempts)
        cases = [
            Case("answer", id_, accepted[id_].text, after_thinking(r.text))
            for id_ in solved
            for r in solved[id_].replies
        ]
        answers = dict(zip(solved, in_groups(scene.rate(cases), own.attempts), strict=True))
        rewards = []
        for reply, question in written:
            rating = quality.get(id_ := question.question_id)
            scene.decide(question, judged.rejection(rating, own.quality))
            reward = Reward(0.0, problem=question.problem)
            if rating:
                reward = self.question_reward(
                    rating, answers.get(id_, ()), tag_format(reply.text, "question")
                )
            rewards.append(replace(reward, question_id=id_))
        return role_relative([reply for reply, _ in written], rewards, "challenger")
