"""Trains a copy of the solver on a few texts, asks it some questions, and undoes the training."""

from collections.abc import Sequence
from typing import NamedTuple, cast

import torch

from coevo_core.batching import shuffled_batches
from coevo_core.config.roles import Role
from coevo_core.models.loading import LanguageModel
from coevo_core.prompting import Prompt
from coevo_core.sampling.policy import Policy
from coevo_core.sampling.protocol import Decoding
from coevo_core.sampling.reply import Reply
from coevo_core.sampling.role_models import RoleModels
from coevo_core.sampling.transformers_sampler import TransformersSampler
from coevo_core.scheduler import batched, next_seed
from coevo_core.training.determinism import deterministically


class _Trial(NamedTuple):
    lessons: Sequence[Reply]
    prompts: Sequence[Prompt]
    epochs: int
    learning_rate: float
    seed: int


class Trials:
    """Its updates are too many and too short for TRL, which takes seconds to start a trainer."""

    def __init__(self, models: RoleModels, solver: Role) -> None:
        self._model = cast(LanguageModel, models.trainee)
        sampler = TransformersSampler(models)
        self._policy = Policy("solver", solver, "", sampler, models.prompter)
        trained = (weights for weights in self._model.parameters() if weights.requires_grad)
        self._first = {weights: weights.detach().clone() for weights in trained}

    async def replies(
        self, lessons: Sequence[Reply], prompts: Sequence[Prompt], epochs: int, learning_rate: float
    ) -> list[Reply]:
        """Returns the greedy reply to each prompt, after SFT on one lesson at a time."""
        trial = _Trial(lessons, prompts, epochs, learning_rate, next_seed())
        return await batched(self._in_turn, trial)

    def _in_turn(self, trials: list[_Trial]) -> list[list[Reply]]:
        return [*map(self._replies, trials)]

    def _replies(self, trial: _Trial) -> list[Reply]:
        for weights, values in self._first.items():
            weights.data.copy_(values)
        optimiser = torch.optim.AdamW([*self._first], trial.learning_rate)
        steps = trial.epochs * len(trial.lessons)
        with torch.enable_grad(), deterministically(self._model):
            for (lesson,) in shuffled_batches(trial.lessons, steps, 1, trial.seed):
                self._loss(lesson).backward()
                optimiser.step()
                optimiser.zero_grad()
        self._policy.sampler.sync()
        return [reply for (reply,) in self._policy.sample(trial.prompts, 1, Decoding(0), 0)]

    def _loss(self, lesson: Reply) -> torch.Tensor:
        ids = torch.tensor([lesson.prompt + lesson.tokens], device=self._model.device)
        logits = self._model(ids[:, :-1], logits_to_keep=len(lesson.tokens), use_cache=False).logits
        return torch.nn.functional.cross_entropy(logits[0].float(), ids[0, len(lesson.prompt) :])
