"""SPICE (arXiv 2510.24684): one policy sets questions from a document, and answers them without it.

challenger  exp(-(p(1 - p) - 0.25)² / 0.02) for a success rate p, or -0.1 if it is malformed
solver      1 for the challenger's answer

Both train by Dr. GRPO, in one update.
"""

import math

from coevo_core.batching import in_groups
from coevo_core.config.corpus import CorpusSettings
from coevo_core.config.fields import GroupSize, Section, setting
from coevo_core.config.training import Training
from coevo_core.play.from_documents import FromDocuments
from coevo_core.play.one_policy import OnePolicy
from coevo_core.play.recipe import PASSAGE
from coevo_core.play.scene import Scene
from coevo_core.presets.documents import SPICE_PRESETS
from coevo_core.prompting import Prompt
from coevo_core.prompts.reading import setter_prompt
from coevo_core.rewards.matching import paid
from coevo_core.training.rollouts import Rollout, Rule, centred, group_relative

MALFORMED = -0.1


class Rewards(Section):
    questions: GroupSize = setting(8, "for each passage: the challenger's group", shown=True)


class SpiceSettings(CorpusSettings):
    reward: Rewards = setting(Rewards(), "The challenger's side of a batch.")
    train_solver: Training = setting(
        Training(
            batches=128,
            prompts=128,
            samples=8,
            prompts_per_update=None,
            kl=0.0,
            clip_high=0.2,
            loss_tokens=4096,
        ),
        "One update for both roles; its prompts are passages.",
    )


def variance_reward(success: float) -> float:
    return math.exp(-((success * (1 - success) - 0.25) ** 2) / 0.02)


class Spice(FromDocuments[SpiceSettings], OnePolicy[SpiceSettings]):
    summary = "One policy writes questions from your documents, and answers them from memory."
    description = (
        "One model plays two roles. As the challenger it reads a passage and writes a question "
        "with its answer. As the solver it is rewarded for giving that answer without seeing the "
        "passage."
    )
    source = "arXiv 2510.24684"
    schema = SpiceSettings
    presets = SPICE_PRESETS
    roles = ("challenger", "solver")

    @property
    def replies_per_round(self) -> int:
        train = self.settings.train_solver
        return train.batches * train.prompts * self.settings.reward.questions * (1 + train.samples)

    def prompt_of(self, role: str, question: str) -> Prompt:
        return self.solver_prompt(question) if role == "solver" else self._asking(PASSAGE)

    def rule(self, role: str) -> Rule:
        return centred

    def play(self, scene: Scene) -> list[Rollout]:
        train, each = self.settings.train_solver, self.settings.reward.questions
        requests = [(self._asking(one.text), one) for one in scene.passages(train.prompts)]
        written = scene.ask("challenger", requests, each, needs_answer=True)
        tried = self.attempt(scene, [question for _, question in written], train.samples)
        rewards, practised = [], []
        for group in in_groups([question for _, question in written], each):
            usable = [question for question in group if not question.problem]
            chosen = scene.rng.choice(usable) if usable else None
            practised += [tried[chosen.question_id]] if chosen else []
            for question in group:
                scene.decide(
                    question, None if question is chosen else "not_drawn", question.claimed_answer
                )
                one = tried.get(question.question_id)
                rewards.append(
                    paid(question, variance_reward(one.success), success=one.success)
                    if one
                    else paid(question, MALFORMED)
                )
        replies = in_groups([reply for reply, _ in written], each)
        return group_relative(replies, rewards, "challenger", centred) + self.paid_if_right(
            practised, "solver"
        )

    def _asking(self, passage: str) -> Prompt:
        return setter_prompt(self.settings.prompts.style, passage, choices="free")
