"""What the recipes share whose answers come from the geometry of each image."""

import json
from collections.abc import Sequence
from typing import Any, TypeVar

from coevo_core.config.fields import setting
from coevo_core.config.training import Imitation, Training
from coevo_core.config.validation import Values
from coevo_core.images.geometry import Asked, Scene, as_scene, questions_on
from coevo_core.images.marks import with_image
from coevo_core.recipe.presets import SMALL_FIT, SMALL_UPDATE
from coevo_core.recipe.run import Run
from coevo_core.recipes.vision.loop import ImageSettings, OnImages, pool_image
from coevo_core.records import TEMPLATE, PoolEntry, Question
from coevo_core.task.images import plain_answer
from coevo_core.training.rollouts import Reward

QUICK: Values = {
    "train_solver": {**SMALL_FIT, "steps": 2, "examples": 8},
    "train_solver_grpo": {**SMALL_UPDATE, "prompts": 4, "samples": 4, "temperature": 1.0},
}


class SceneSettings(ImageSettings):
    train_solver: Imitation = setting(  # type: ignore[assignment]
        Imitation(steps=200, examples=32, learning_rate=1e-5), "SFT on the geometry's answers."
    )
    train_solver_grpo: Training = setting(
        Training(batches=50, prompts=64, prompts_per_update=None, samples=4), "GRPO on the same."
    )


S = TypeVar("S", bound=SceneSettings)


def scene_of(entry: PoolEntry) -> Scene:
    return as_scene(json.loads(entry.solution or "[]"))


def oracle_of(entry: PoolEntry) -> list[Asked]:
    """Its answers are spelled as the task reads a reply."""
    return [one._replace(answer=plain_answer(one.answer)) for one in questions_on(scene_of(entry))]


class OnScenes(OnImages[S]):
    needs: Sequence[str] = ("images", "labels", "scenes")
    imitates: bool  # in this round

    @property
    def supervision(self) -> str:
        return "answers are computed from each image's known geometry"

    def training(self, role: str) -> Any:
        return self.settings.train_solver if self.imitates else self.settings.train_solver_grpo

    def posed(self, run: Run, entry: PoolEntry, asked: Asked) -> Question:
        """Records a question in the oracle's own words."""
        said = (with_image(pool_image(entry), asked.question), asked.answer, None, "", "", TEMPLATE)
        run.record(
            "questions", one := Question(self.round, run.new_id("t"), *said, topic=asked.category)
        )
        return one

    def teach(self, run: Run, question: Question) -> None:
        reply = run.solver.force(
            self.solver_prompt(question.text), self.task.ideal_reply(question.label or "")
        )
        run.reward(
            reply, Reward(1.0, {}, question.question_id, question.label), question.question_id
        )
