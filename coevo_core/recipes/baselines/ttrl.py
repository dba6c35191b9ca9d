"""TTRL (arXiv 2504.16084): the solver trains on its own majority answers to given questions."""

from coevo_core.config.fields import GroupSize, Section, setting
from coevo_core.config.parts import Given
from coevo_core.config.roles import Role
from coevo_core.config.schema import Settings
from coevo_core.config.training import Training
from coevo_core.recipe.base import ON_A_TOY, Recipe
from coevo_core.recipe.phases import Update
from coevo_core.recipe.presets import SEEN, SMALL_UPDATE, STARTER, TEST_TIME
from coevo_core.recipe.run import Run
from coevo_core.records import PoolEntry


class Voting(Section):
    samples: GroupSize = setting(64, "replies behind a label; the first few train", shown=True)


class TTRLSettings(Settings):
    given: Given = setting(Given(source="math500"), "The questions to adapt to. No answers needed.")
    solver: Role = setting(Role(max_tokens=3072), "The only role.")
    vote: Voting = setting(Voting(), "The commonest answer is the label.")
    train_solver: Training = setting(
        Training(
            batches=62, prompts=8, samples=32, prompts_per_update=1, learning_rate=5e-7, kl=0.001
        ),
        "GRPO on those labels.",
    )


def _votes(settings: TTRLSettings) -> int:
    return max(settings.vote.samples, settings.train_solver.samples)


class TTRL(Recipe[TTRLSettings]):
    summary = "A baseline with no challenger: vote training on given questions."
    description = (
        "The model tries each given question many times, and is rewarded for giving its own "
        "commonest answer, which may be wrong."
    )
    source = "arXiv 2504.16084"
    evidence = ON_A_TOY
    schema = TTRLSettings
    question_tokens = 512
    presets = {
        "smoke": {
            **STARTER,
            **SEEN,
            "vote": {"samples": 8},
            "train_solver": {**SMALL_UPDATE, "prompts": 4, "samples": 6},
        },
        "paper": {**TEST_TIME, "rounds": 10},
    }
    needs = ("votes", "pool")
    phases = (Update("solver", "practise", over="pool", per="item", replies=_votes),)

    async def practise(self, run: Run, question: PoolEntry) -> None:
        attempts = await run.attempt(question, _votes(self.settings))
        label = run.vote(attempts).label
        for attempt in attempts[: self.settings.train_solver.samples]:
            run.reward(attempt, self.task.match(attempt.answer, label))
