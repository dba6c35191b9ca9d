"""The settings of a recipe whose challenger writes each round's questions ahead of training."""

from typing import Literal

from coevo_core.config.fields import (
    Count,
    GroupSize,
    Section,
    Share,
    Temperature,
    Text,
    TopP,
    setting,
)
from coevo_core.config.roles import Role
from coevo_core.config.schema import Settings
from coevo_core.config.training import Decoding, Training


class Challenger(Role):
    topic: Text | None = setting(None, "what its questions are about; null is maths", shown=True)
    examples: list[Text] = setting([], "a few questions of the kind you want", shown=True)


class Generation(Section):
    questions: Count = setting(8000, "written per round", shown=True)
    temperature: Temperature = setting(1.0, "of the challenger")
    top_p: TopP = setting(0.95, "of the challenger")

    @property
    def decoding(self) -> Decoding:
        return Decoding(self.temperature, self.top_p)


class Voting(Section):
    samples: GroupSize = setting(10, "solver replies per question", shown=True)
    temperature: Temperature = setting(1.0, "of the solver")
    top_k: int = setting(40, "of the solver; 0 is off", ge=0)
    max_abstentions: Share = setting(0.4, "a vote with a larger share of non-answers is void")


class Checking(Section):
    samples: int = setting(4, "solver replies; with 0, no wording is checked", shown=True, ge=0)
    temperature: Temperature = setting(0.8, "of the solver")


class Stopping(Section):
    stopping: Literal["none", "decided", "adaptive", "esc", "dsc"] = setting(
        "none", "ends a clear vote early: none, decided, adaptive, esc or dsc"
    )


class Measuring(Section):
    samples: Count = setting(1, "solver replies that show how hard a question is")


class Supply(Section):
    questions: Count | None = setting(
        None, "asked for per round; null fills the solver's batches, and at least 8"
    )


class CurriculumSettings(Settings):
    """The defaults are R-Zero's."""

    challenger: Role = setting(Role(), "The role that writes questions.")
    train_challenger: Training = setting(
        Training(batches=5, samples=4), "GRPO against the frozen solver's votes."
    )
    generate: Generation = setting(
        Generation(), "The trained challenger writes the round's questions."
    )
    vote: Voting = setting(Voting(), "The solver's commonest answer becomes the label.")
    train_solver: Training = setting(Training(), "GRPO on the kept questions and their labels.")
