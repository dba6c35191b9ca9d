"""Phases that write and attempt a round's questions with the settings of the solver's update."""

from collections.abc import Sequence
from typing import Any

from coevo_core.config.curriculum import Supply
from coevo_core.config.fields import setting
from coevo_core.config.schema import Settings
from coevo_core.config.training import Decoding
from coevo_core.recipe.curriculum import Generate, Solve, attempt
from coevo_core.recipe.phases import Step

LEAST_BATCHES = 8  # so that a small run keeps a batch even if most questions are dropped
_OF_SOLVER = [f"train_solver.{key}" for key in ("batches", "prompts", "temperature", "top_p")]


class AheadSettings(Settings):
    generate: Supply = setting(Supply(), "The trained challenger writes the round's questions.")


def generate(episode: Step, over: Step, uses: Sequence[str] = (), **more: Any) -> Generate:
    uses = ["challenger", *uses, *_OF_SOLVER]
    return Generate(episode, over, uses=uses, count=_count, decoding=_decoding, **more)


def solve(episode: Step = attempt, uses: Sequence[str] = (), **more: Any) -> Solve:
    return Solve(episode, uses=[*uses, *_OF_SOLVER], decoding=_decoding, **more)


def _count(settings: Any) -> int:
    train = settings.train_solver
    return settings.generate.questions or max(train.batches, LEAST_BATCHES) * train.prompts


def _decoding(settings: Any) -> Decoding:
    return settings.train_solver.decoding
