"""Multi-Agent Evolve (arXiv 2510.23595): one policy proposes, solves and judges, with no labels.

challenger  (quality + difficulty + format) / 3, without difficulty if the question is rejected
solver      (rating + format) / 2
judge       format
"""

from collections.abc import Sequence
from statistics import fmean

from coevo_core.config.fields import Share, setting
from coevo_core.config.parts import Given
from coevo_core.grading.tags import tag_format
from coevo_core.grading.thinking import after_thinking
from coevo_core.judging.prompts import judge_prompt
from coevo_core.judging.ratings import UNREADABLE, Case, Rating
from coevo_core.prompting import Prompt
from coevo_core.recipe.base import ON_A_TOY, Recipe
from coevo_core.recipe.judges import rate
from coevo_core.recipe.phases import Update
from coevo_core.recipe.roles import Shared, Trained
from coevo_core.recipe.run import Run
from coevo_core.recipes.questions import judged
from coevo_core.recipes.questions.judged import BATCH
from coevo_core.records import PoolEntry
from coevo_core.scheduler import gather
from coevo_core.task.base import Labelled
from coevo_core.training.rollouts import Reward

TASK = (
    "You set questions in any subject. Write one that is hard, clear and complete in itself, and "
    "that has one short answer. If you are shown an old problem, make yours new and harder."
)


class Rewards(judged.Rewards):
    reference: Share = setting(0.5, "chance that the challenger sees a pool question", shown=True)


class MAESettings(judged.JudgedSettings):
    given: Given = setting(Given(source="math_train", limit=1000), "The pool starts with these.")
    reward: Rewards = setting(Rewards(), "How questions are set and rated.")


def _replies(own: MAESettings) -> int:
    return (2 + own.reward.attempts) * (1 + own.judge.samples)


class MAE(Recipe[MAESettings]):
    summary = "One policy proposes, solves and judges; each role has advantages of its own."
    description = (
        "One model plays three roles: the challenger writes questions, the solver answers them, "
        "and the judge rates both. Those ratings are the rewards, and no true answer is used."
    )
    source = "arXiv 2510.23595"
    evidence = ON_A_TOY
    schema = MAESettings
    presets = {"smoke": judged.SMOKE, "paper": {"model": {"name": "Qwen/Qwen2.5-3B-Instruct"}}}
    needs = ("variants", "pool")
    roles = {"challenger": Shared(), "solver": Trained(), "judge": Shared()}
    phases = (Update("solver", "play", replies=_replies),)

    def challenger_prompt(self, question: str) -> Prompt:
        return self.task.variant_prompt(TASK, question)

    def judge_prompt(self, question: str, work: str) -> Prompt:
        return judge_prompt(self.task.style, Case("answer", "", question, work))

    async def play(self, run: Run) -> None:
        train, chance = self.settings.train_solver, self.settings.reward.reference
        shown = [
            one if run.rng.random() < chance else None for one in run.draw("pool", train.prompts)
        ]
        await run.each(self.propose, shown, train.samples)
        await run.each(self.solve, run.draw("pool", train.prompts), train.samples)

    async def propose(self, run: Run, old: PoolEntry | None) -> None:
        question = await run.ask("challenger", self.challenger_prompt(old.text if old else ""), old)
        if not (quality := await judged.admit(run, question)):
            return run.reward(question, Reward(0.0, problem=question.problem), BATCH)
        answers: list[Rating] = []
        if quality.reaches(self.settings.reward.quality):  # or its difficulty counts for nothing
            run.vote(attempts := await run.attempt(question, self.settings.reward.attempts))
            answers = await gather(self._rate(run, question, one.text) for one in attempts)
        format = tag_format(question.reply, "question")
        run.reward(question, self.question_reward(quality, answers, format), BATCH)

    async def solve(self, run: Run, question: PoolEntry) -> None:
        reply = await run.solver.reply(self.solver_prompt(question.text))
        rating = await self._rate(run, question, reply.text)
        parts = {"rating": rating.value, "format": self.task.format(reply)}
        run.reward(reply, Reward(fmean(parts.values()), parts).unless(rating.error), BATCH)
        judged.reward_judge(run, rating)

    def question_reward(self, quality: Rating, answers: Sequence[Rating], format: float) -> Reward:
        parts = {"quality": quality.value, "format": format}
        error, read = quality.error, [answer.value for answer in answers if not answer.error]
        if quality.reaches(self.settings.reward.quality) and read:
            parts["difficulty"] = 1 - fmean(read)
        elif quality.reaches(self.settings.reward.quality):
            error = UNREADABLE
        return Reward(sum(parts.values()) / 3, parts).unless(error)

    async def _rate(self, run: Run, question: Labelled, work: str) -> Rating:
        case = Case("answer", question.question_id, question.text, after_thinking(work))
        return await rate(run, case)
