"""M-STaR (arXiv 2412.17451): SFT on the right solutions whose weakest step is the soundest.

Every second round chooses the temperature with the best Reward-Pass@2: the share of questions with
a right solution among their two highest-scored. The steps and constants are from a summary. We
leave out its warm-up, start the optimiser afresh in each round, and probe on training questions.
"""

from collections.abc import Sequence
from functools import partial
from statistics import fmean
from typing import NamedTuple

from coevo_core.config.fields import Count, GroupSize, Section, Temperature, setting
from coevo_core.config.roles import Teacher
from coevo_core.config.training import Decoding, Imitation
from coevo_core.prompting import Prompt
from coevo_core.recipe.base import ON_A_TOY, Recipe
from coevo_core.recipe.phases import Update
from coevo_core.recipe.roles import Frozen, Trained
from coevo_core.recipe.run import Run, Sampled
from coevo_core.recipes.on_pool import QUICK_FIT, as_lesson
from coevo_core.recipes.vision.loop import ImageSettings, presets
from coevo_core.records import PoolEntry
from coevo_core.scheduler import gather
from coevo_core.training.rollouts import Reward

KEPT, MOST_STEPS, FIRST_TEMPERATURE = 2, 16, 1.0


class Exploring(Section):
    samples: GroupSize = setting(16, "solutions to each question", shown=True)
    temperatures: list[Temperature] = setting(
        [n / 10 for n in range(3, 17)], "to try", min_length=1
    )
    questions: Count = setting(100, "that each is tried on", shown=True)


class MStarSettings(ImageSettings):
    scorer: Teacher = setting(Teacher(max_tokens=4), "The frozen model that rates each step.")
    probe: Exploring = setting(Exploring(), "How solutions are sampled.")
    train_solver: Imitation = setting(  # type: ignore[assignment]
        Imitation(steps=200, examples=32, learning_rate=1e-6), "SFT on the kept solutions."
    )


class Solution(NamedTuple):
    attempt: Sampled
    steps: Sequence[float]
    is_right: bool


def ranked(solutions: Sequence[Solution]) -> list[Solution]:
    return sorted(solutions, key=lambda one: -min(one.steps, default=0))


def reward_pass(groups: Sequence[Sequence[Solution]]) -> float:
    return fmean(any(one.is_right for one in ranked(group)[:KEPT]) for group in groups)


class MStar(Recipe[MStarSettings]):
    summary = "On labelled images: SFT on the right solutions that a scorer of steps likes best."
    description = (
        "The model solves each labelled question many times. A frozen model rates each step, and "
        "the model imitates the two right solutions whose weakest steps are rated highest."
    )
    source = "arXiv 2412.17451"
    evidence = ON_A_TOY
    schema = MStarSettings
    question_tokens = 512
    presets = presets(
        {"rounds": 8},
        smoke={
            "probe": {"samples": 4, "temperatures": [0.7, 1.3], "questions": 2},
            "train_solver": QUICK_FIT,
        },
    )
    needs = ("checker", "labels")
    roles = {"solver": Trained(), "scorer": Frozen()}
    phases = (Update("solver", "play", uses=["probe"], replies=lambda s: s.probe.samples / KEPT),)

    def scorer_prompt(self, question: str, steps: str) -> Prompt:
        return Prompt("", f"{question}\nSolution: {steps}\nIs its last line right? Say yes or no.")

    async def play(self, run: Run) -> None:
        own, counts = self.settings, self.tables.counts
        if self.round % 2 == 0:
            probes, tried = run.draw("pool", own.probe.questions), {}
            for one in own.probe.temperatures:
                tried[one] = reward_pass(await run.each(partial(self._solutions, one), probes))
            counts["temperature"] = max(tried, key=tried.__getitem__)
        questions = run.draw("pool", -(-own.train_solver.steps * own.train_solver.examples // KEPT))
        await run.each(
            partial(self._teach, counts.get("temperature", FIRST_TEMPERATURE)), questions
        )

    async def _teach(self, temperature: float, run: Run, question: PoolEntry) -> None:
        solutions = await self._solutions(temperature, run, question)
        for one in ranked([one for one in solutions if one.is_right])[:KEPT]:
            run.reward(
                as_lesson(one.attempt.raw),
                Reward(1.0, label=question.label),
                weakest=min(one.steps),
            )

    async def _solutions(self, temperature: float, run: Run, question: PoolEntry) -> list[Solution]:
        async def soundness(steps: Sequence[str]) -> float:
            return (
                await run.scorer.choose(
                    self.scorer_prompt(question.text, "\n".join(steps)), (" Yes", " No")
                )
            )[0]

        async def solution(attempt: Sampled) -> Solution:
            lines = [*filter(None, map(str.strip, attempt.text.splitlines()))][:MOST_STEPS]
            steps = await gather(soundness(lines[: last + 1]) for last in range(len(lines)))
            return Solution(attempt, steps, (await self.task.check(question, attempt)).is_right)

        attempts = await run.attempt(question, self.settings.probe.samples, Decoding(temperature))
        return await gather(map(solution, {one.text: one for one in attempts}.values()))
