"""EvoLMM (arXiv 2511.16672): both roles learn from how the solver's answers are spread.

solver      q^0.7 (1 - 0.1 clip((w - 6) / 6, 0, 1)), where q of the answers equal one of w words
challenger  exp(-(H - 0.9)^2 / (2 0.35^2)), where H is the answers' entropy in nats

The paper updates after each image, against a running mean and with a KL weight that adapts. Here
the roles train in turns, against their batch's mean.
"""

from collections import Counter
from collections.abc import Sequence
from itertools import chain
from math import exp, log
from statistics import fmean

from coevo_core.config.fields import setting
from coevo_core.config.roles import Role
from coevo_core.config.training import Training
from coevo_core.recipe.base import ON_A_TOY
from coevo_core.recipe.phases import Update
from coevo_core.recipe.presets import SMALL_UPDATE
from coevo_core.recipe.roles import Trained
from coevo_core.recipe.run import Run
from coevo_core.recipes.vision.loop import ASKING, ImageSettings, OnImages, presets
from coevo_core.records import PoolEntry
from coevo_core.training.rollouts import Reward, Rule

SOFTNESS, FREE_WORDS, BEST_ENTROPY, WIDTH = 0.7, 6, 0.9, 0.35
_UPDATE = Training(batches=100, prompts=16, prompts_per_update=None, samples=5, kl=0.001)
_QUICK = {**SMALL_UPDATE, "prompts": 6, "temperature": 1.0}


class EvoLMMSettings(ImageSettings):
    challenger: Role = setting(Role(max_tokens=128), "The role that asks about an image.")
    train_challenger: Training = setting(_UPDATE.model_copy(update={"batches": 20}), "REINFORCE.")
    train_solver: Training = setting(_UPDATE, "REINFORCE on each answer.")


def answer_reward(share: float, words: int) -> float:
    return float(share**SOFTNESS * (1 - 0.1 * min(max(words / FREE_WORDS - 1, 0), 1)))


def entropy(answers: Sequence[str | None]) -> float:
    shares = (count / len(answers) for count in Counter(answers).values())
    return -sum(share * log(share) for share in shares)


def question_reward(spread: float) -> float:
    return exp(-((spread - BEST_ENTROPY) ** 2) / (2 * WIDTH**2))


def from_the_mean(groups: Sequence[Sequence[float]]) -> Rule:
    mean = fmean([*chain(*groups)] or [0])
    return lambda rewards: [reward - mean for reward in rewards]


def _replies(settings: EvoLMMSettings) -> int:
    return 1 + settings.train_solver.samples


class EvoLMM(OnImages[EvoLMMSettings]):
    summary = "On images: the solver earns for agreeing with itself, and its asker for doubt."
    description = (
        "One copy of the model asks about an image, and is rewarded if a second copy is a little "
        "unsure. The second is rewarded for each answer by how many of its others agree."
    )
    source = "arXiv 2511.16672"
    evidence = ON_A_TOY
    schema = EvoLMMSettings
    presets = presets({}, smoke={**ASKING, "train_challenger": _QUICK, "train_solver": _QUICK})
    roles = {"challenger": Trained(), "solver": Trained()}
    phases = tuple(
        Update(
            role,
            "play",
            "pool",
            per="item",
            uses=["train_solver.samples"],
            rule_for=from_the_mean,
            replies=_replies,
        )
        for role in roles
    )

    async def play(self, run: Run, entry: PoolEntry) -> None:
        if (question := await self.ask_on(run, entry)).problem:
            return run.reward(question, Reward.of(question, 0.0))
        attempts = await run.attempt(question, self.settings.train_solver.samples)
        answers, label = [one.answer for one in attempts], run.vote(attempts).label
        spread = entropy(answers)
        run.reward(question, Reward(question_reward(spread), label=label), entropy=spread)
        for one in attempts:
            share = answers.count(one.answer) / len(answers) * (one.answer is not None)
            value = answer_reward(share, len(one.text.split()))
            run.reward(one, Reward(value, label=label), agreement=share)
