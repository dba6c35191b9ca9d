"""VisPlay (arXiv 2511.15661) is R-Zero in the form of its code, with an image in both prompts.

The paper's roles reason in tags before they answer, and ours reply in a few words.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from coevo_core.config.fields import setting
from coevo_core.config.roles import Role
from coevo_core.config.validation import Values, merge
from coevo_core.images.marks import without_images
from coevo_core.recipe.base import ON_A_TOY
from coevo_core.recipe.presets import SMALL_UPDATE
from coevo_core.recipe.run import Run, Written
from coevo_core.recipes.questions.r_zero import Band, Rewards, RZero, RZeroSettings
from coevo_core.recipes.vision.loop import ASKING, ImageSettings, OnImages, presets
from coevo_core.records import Question, Vote
from coevo_core.training.rollouts import Reward

QUICK: Values = {
    **ASKING,
    "train_challenger": {**SMALL_UPDATE, "prompts": 2, "samples": 4, "temperature": 1.0},
    "generate": {"questions": 24},
    "vote": {"samples": 6},
    "filter": {"high": 0.9},
    "train_solver": {**SMALL_UPDATE, "prompts": 3, "samples": 6, "temperature": 1.0},
}
_LEARN: Values = {
    "train_challenger": {"batches": 4, "prompts": 6},
    "generate": {"questions": 240},
    "train_solver": {"batches": 6, "prompts": 12},
}


class VisPlaySettings(ImageSettings, RZeroSettings):
    challenger: Role = setting(Role(max_tokens=128), "The role that asks about an image.")  # type: ignore[assignment]
    reward: Rewards = setting(Rewards(form="code"), "What the two roles are rewarded for.")
    filter: Band = setting(Band(low=0.3, high=0.8), "The solver trains on this band of agreement.")


class VisPlay(OnImages[VisPlaySettings], RZero):
    summary = "R-Zero on a folder of images: a challenger asks about each, and the solver votes."
    description = (
        "One copy of the model learns to ask questions about an image that a second copy is unsure "
        "of. The second tries each several times, and is rewarded for giving its own commonest "
        "answer, which may be wrong."
    )
    source = "arXiv 2511.15661"
    evidence = ON_A_TOY
    schema: Any = VisPlaySettings
    presets = presets(
        {"train_challenger": {"batches": 40, "samples": 8}, "train_solver": {"batches": 40}},
        smoke=QUICK,
        learn=merge(QUICK, _LEARN),
    )

    def requests(self, run: Run, count: int) -> list[Any]:
        return run.draw("pool", count)

    async def write(self, run: Run, entry: Any) -> Written:
        return await self.ask_on(run, entry)

    def shares(self, texts: Sequence[str | None]) -> list[float]:
        return super().shares([text and without_images(text) for text in texts])

    def challenger_reward(self, question: Question, vote: Vote | None, share: float) -> Reward:
        """A guess at yes or no splits the vote best, so the share of those is kept in view."""
        reward = super().challenger_reward(question, vote, share)
        return replace(
            reward, parts=reward.parts | {"yes_or_no": float(reward.label in ("yes", "no"))}
        )
