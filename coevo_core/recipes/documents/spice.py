"""SPICE (arXiv 2510.24684): one policy sets questions from a document, and answers them without it.

challenger  exp(-(p(1 - p) - 0.25)² / 0.02) for a success rate p, or -0.1 if it is malformed
solver      1 for the challenger's answer

Both train by Dr. GRPO, in one update.
"""

import math

from coevo_core.config.corpus import CorpusSettings
from coevo_core.config.fields import GroupSize, Section, setting
from coevo_core.config.training import Training
from coevo_core.prompting import Prompt
from coevo_core.recipe.base import ON_A_TOY
from coevo_core.recipe.phases import Update
from coevo_core.recipe.presets import SMALL_UPDATE
from coevo_core.recipe.roles import Shared, Trained
from coevo_core.recipe.run import Run, Sampled, Written
from coevo_core.recipes.documents.reading import READING, FromDocuments
from coevo_core.records import Passage
from coevo_core.scheduler import gather
from coevo_core.task.documents import setter_prompt
from coevo_core.training.rollouts import Reward, centred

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


def _replies(settings: SpiceSettings) -> int:
    return settings.reward.questions * (1 + settings.train_solver.samples)


class Spice(FromDocuments[SpiceSettings]):
    summary = "One policy writes questions from your documents, and answers them from memory."
    description = (
        "One model plays two roles. As the challenger it reads a passage and writes a question "
        "with its answer. As the solver it is rewarded for giving that answer without seeing the "
        "passage."
    )
    source = "arXiv 2510.24684"
    evidence = ON_A_TOY
    schema = SpiceSettings
    presets = {
        "smoke": {
            **READING,
            "reward": {"questions": 4},
            "train_solver": {**SMALL_UPDATE, "prompts": 6, "samples": 4, "loss_tokens": 16},
        },
        "paper": {
            "rounds": 5,
            "corpus": {"passage_characters": 24_000},
            "challenger": {"passage_tokens": 5992},
        },
    }
    roles = {"challenger": Shared(), "solver": Trained()}
    phases = (Update("solver", "play", "passages", per="item", rule=centred, replies=_replies),)

    def challenger_prompt(self, passage: str) -> Prompt:
        return setter_prompt(self.task.style, passage, choices="free")

    async def play(self, run: Run, passage: Passage) -> None:
        """The solver learns from one of the passage's questions, which is drawn at random."""
        prompt = self.challenger_prompt(self.passage(run, passage))
        tries = range(self.settings.reward.questions)
        proposals = await gather(self.propose(run, prompt, passage) for _ in tries)
        chosen, attempts = run.rng.choice([one for one in proposals if one[1]] or proposals)
        for question, _ in proposals:
            run.decide(question, None if question is chosen else "not_drawn", question.label)
        for attempt in attempts:
            run.reward(attempt, self.mark(attempt, chosen.label))

    async def propose(
        self, run: Run, prompt: Prompt, passage: Passage
    ) -> tuple[Written, list[Sampled]]:
        question = await run.ask("challenger", prompt, passage, needs_answer=True)
        if question.problem:
            run.reward(question, Reward.of(question, MALFORMED))
            return question, []
        attempts, success = await self.tried(run, question, self.settings.train_solver.samples)
        run.reward(question, Reward.of(question, variance_reward(success), success=success))
        return question, attempts
