"""SpatialEvo (arXiv 2604.14144): one model asks and answers, and a scene's geometry checks both.

category    is drawn with the weight max(0.05, 1 - (S + 0.7) / (n + 2)), for S right of n so far
challenger  0.1 format + 0.9 validity, which is 0.5 for a count of 1, and 0 if the oracle cannot say
solver      0.1 format + 0.9 score, where a count that is off by 1 or 2 scores 0.3 or 0.1

The paper has 3D scenes, measurements, a judge of observations and a model that parses questions.
Our oracle knows only its own wordings, and supplies one in place of an invalid question.
"""

from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean

from coevo_core.config.fields import Count, Section, setting
from coevo_core.config.roles import Role
from coevo_core.config.validation import Values, merge
from coevo_core.grading.questions import text_key
from coevo_core.images.geometry import Asked, draw_question
from coevo_core.images.marks import with_image, without_images
from coevo_core.prompting import Prompt
from coevo_core.recipe.phases import Update
from coevo_core.recipe.presets import DECAYING
from coevo_core.recipe.roles import Shared, Trained
from coevo_core.recipe.run import Run, Written
from coevo_core.recipes.vision.loop import ASKING, pool_image, presets
from coevo_core.recipes.vision.on_scenes import QUICK, OnScenes, SceneSettings, oracle_of
from coevo_core.records import PoolEntry, Question
from coevo_core.scheduler import gather
from coevo_core.training.rollouts import Reward

NEAR_COUNTS = {0: 1.0, 1: 0.3, 2: 0.1}
TOPICS = {
    "count": "how many there are of something",
    "presence": "whether something is there",
    "colour": "the colour of something",
    "shape": "the shape of something",
    "across": "what is left or right of what",
    "height": "what is above or below what",
    "size": "which of two things is larger",
    "extreme": "the outermost or the tallest thing",
}
_LEARN: Values = {
    "train_solver": {**DECAYING, "learning_rate": 5e-4, "steps": 150, "examples": 16},
    "train_solver_grpo": {"batches": 8, "prompts": 12},
}


class Lessons(Section):
    sft_rounds: int = setting(1, "before GRPO takes over", shown=True, ge=0)
    questions: Count = setting(6, "on each image, in a round of SFT", shown=True)


class SpatialEvoSettings(SceneSettings):
    challenger: Role = setting(Role(max_tokens=64), "The solver's weights, which ask.")
    practice: Lessons = setting(Lessons(), "Whether SFT or GRPO trains.")


def weight(right: float, asked: float) -> float:
    return max(0.05, 1 - (right + 0.7) / (asked + 2))


def score(answer: str | None, label: str) -> float:
    if answer and answer.isascii() and answer.isdecimal() and label.isdecimal():
        return NEAR_COUNTS.get(abs(int(answer[:9]) - int(label)), 0.0)
    return float(answer == label)


def _key(question: str) -> str:
    return text_key(without_images(question)).replace("color", "colour")


class SpatialEvo(OnScenes[SpatialEvoSettings]):
    summary = "One model asks and answers about scenes, and their exact geometry checks both."
    description = (
        "Each image comes with the places, sizes and colours of its objects, from which true "
        "answers are computed. The model first imitates those. It then asks questions of its own, "
        "most often of the kinds that it gets wrong, and is rewarded for right answers."
    )
    source = "arXiv 2604.14144"
    evidence = "gained in one trial on drawn scenes, and nearly as much on blank images"
    schema = SpatialEvoSettings
    presets = presets({"rounds": 3}, smoke=ASKING | QUICK, learn=merge(ASKING | QUICK, _LEARN))
    roles = {"challenger": Shared(), "solver": Trained()}
    phases = (
        Update(
            "solver",
            "play",
            "images",
            per="item",
            uses=["practice", "train_solver_grpo"],
            replies=lambda _: 2,
        ),
    )

    @property
    def imitates(self) -> bool:  # type: ignore[override]
        return self.round <= self.settings.practice.sft_rounds

    def images(self, run: Run, count: int) -> list[PoolEntry]:
        return run.draw(
            "pool", -(-count // (self.settings.practice.questions + 1)) if self.imitates else count
        )

    async def play(self, run: Run, entry: PoolEntry) -> None:
        oracle, own = oracle_of(entry), self.settings
        if self.imitates:
            return self._imitate(run, entry, oracle)
        category = self._category(run, oracle)
        prompt, samples = self._asking(entry, category), own.train_solver_grpo.samples
        written = await gather(
            self.ask_on(run, entry, prompt, topic=category) for _ in range(samples)
        )
        valid = [one for one in (self._checked(run, q, oracle) for q in written) if one]
        valid = valid or [self.posed(run, entry, draw_question(oracle, category, run.rng))]
        await gather(self._practise(run, one) for one in valid)

    def _imitate(self, run: Run, entry: PoolEntry, oracle: Sequence[Asked]) -> None:
        """One lesson on each image is the challenger's, which so learns the oracle's wordings."""
        drawn = [
            draw_question(oracle, self._category(run, oracle), run.rng)
            for _ in range(self.settings.practice.questions)
        ]
        for question in (self.posed(run, entry, asked) for asked in dict.fromkeys(drawn)):
            run.decide(question, label=question.label)
            self.teach(run, question)
        run.reward(
            run.challenger.force(self._asking(entry, drawn[0].category), f" {drawn[0].question}"),
            1.0,
        )

    def _category(self, run: Run, oracle: Sequence[Asked]) -> str:
        feasible, counts = sorted({one.category for one in oracle}), self.tables.counts
        weights = [
            weight(counts.get(f"{c}_right", 0), counts.get(f"{c}_asked", 0)) for c in feasible
        ]
        return run.rng.choices(feasible, weights)[0]

    def _asking(self, entry: PoolEntry, category: str) -> Prompt:
        return self.challenger_prompt(with_image(pool_image(entry), f"Topic: {TOPICS[category]}."))

    def _checked(self, run: Run, question: Written, oracle: Sequence[Asked]) -> Question | None:
        """Rewards a question, and gives it its true answer if the oracle has one."""
        known = {_key(one.question): one for one in oracle if one.category == question.topic}
        found = None if question.problem else known.get(_key(question.text))
        validity = 0.0 if not found else 0.5 if found.answer == "1" else 1.0
        value = 0.1 * (not question.problem) + 0.9 * validity
        run.reward(
            question,
            Reward(value, label=found and found.answer, problem=question.problem),
            validity=validity,
        )
        if not found:
            run.decide(question, "no_label")
            self._count(question, 0.0)
        return found and replace(question, claimed_answer=found.answer)

    async def _practise(self, run: Run, question: Question) -> None:
        attempts = await run.attempt(question, self.settings.train_solver_grpo.samples)
        label = question.label or ""
        for one in attempts:
            match = self.task.match(one.answer, label)
            value = 0.1 * match.parts["format"] + 0.9 * score(one.answer, label)
            run.reward(one, replace(match, value=value), question.question_id)
        success = fmean(one.answer == label for one in attempts)
        run.decide(question, vote=run.success(attempts, success, label))
        self._count(question, success)

    def _count(self, question: Question, success: float) -> None:
        for name, more in ((f"{question.topic}_right", success), (f"{question.topic}_asked", 1)):
            self.tables.counts[name] = self.tables.counts.get(name, 0) + more
