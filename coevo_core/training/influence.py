"""Measures INFUSER's influence: how well a step on one question points along a wanted gradient."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor
from torch.distributed.tensor import DTensor
from transformers import GradientCheckpointingLayer

from coevo_core.models.loading import LanguageModel
from coevo_core.models.sharding import own_shard, whole
from coevo_core.training import team
from coevo_core.training.determinism import deterministically
from coevo_core.training.rollouts import Rollout

BETA, EPSILON = 0.999, 1e-8
Gradient = Mapping[str, Tensor]  # by the name of each weight that trains
_STEPS = "steps"


class Moments(NamedTuple):
    """Holds AdamW's second moments after that many steps. A weight with none has 0."""

    squares: Gradient
    steps: int

    @classmethod
    def of(cls, model: LanguageModel, optimiser: Any) -> "Moments":
        """Gathers the moments for a team's first member. All members must call this."""
        states = {name: optimiser.state.get(weights) for name, weights in model.named_parameters()}
        squares = {name: state["exp_avg_sq"] for name, state in states.items() if state}
        steps = max(int(state["step"]) for state in states.values() if state)
        return cls(whole(squares, "float32", keep=not team.rank()), steps)

    @classmethod
    def load(cls, path: Path) -> "Moments":
        squares = load_file(path)
        return cls(squares, int(squares.pop(_STEPS)))

    def save(self, path: Path) -> None:
        save_file({**self.squares, _STEPS: torch.tensor(self.steps)}, path)


class Influence:
    """Scores gradients against a wanted one, and changes neither the model nor the moments."""

    def __init__(self, model: LanguageModel, moments: Moments, temperature: float) -> None:
        self._model, self._moments, self._temperature = model.eval(), moments, temperature
        # It shares the device with a sampler, so it keeps no activations. Dropout stays off.
        model.activation_checkpointing_enable({"use_reentrant": False})
        for module in model.modules():
            module.training = isinstance(module, GradientCheckpointingLayer)

    def gradient(self, rollouts: Sequence[Rollout]) -> Gradient:
        """Returns the gradient of the mean policy loss, which is empty if every advantage is 0."""
        rollouts = team.agreed(rollouts)  # the shards of a model make their passes together
        tokens = sum(sum(rollout.reply.sampled) for rollout in rollouts)
        self._model.zero_grad()
        with torch.enable_grad(), deterministically(self._model):
            for rollout in rollouts:
                if rollout.advantage:
                    (-rollout.advantage * self._likelihood(rollout) / tokens).backward()
        return {n: w.grad for n, w in self._model.named_parameters() if w.grad is not None}

    def score(self, gradient: Gradient, wanted: Gradient) -> float:
        return alignment(gradient, wanted, self._moments)

    def _likelihood(self, rollout: Rollout) -> Tensor:
        reply, device = rollout.reply, self._model.device
        ids = torch.tensor([reply.prompt + reply.tokens], device=device)
        logits = self._model(ids[:, :-1], logits_to_keep=len(reply.tokens), use_cache=False).logits
        scaled = logits[0].float() / self._temperature
        surprise = torch.nn.functional.cross_entropy(
            scaled, ids[0, len(reply.prompt) :], reduction="none"
        )
        return -surprise[torch.tensor(reply.sampled, device=device)].sum()


def alignment(gradient: Gradient, wanted: Gradient, moments: Moments) -> float:
    """Returns the cosine between `wanted` and the step that AdamW, with no momentum, would make."""
    if not (gradient and wanted):
        return 0.0
    dot = own = other = 0.0
    for name, like in gradient.items():
        slope, aim = own_shard(like, like), own_shard(wanted[name], like).flatten()
        before: Tensor | float = 0.0
        if name in moments.squares:
            before = own_shard(moments.squares[name], like).to(slope.device)
        square = (BETA * before + (1 - BETA) * slope**2) / (1 - BETA ** (moments.steps + 1))
        step = (slope / (square.sqrt() + EPSILON)).flatten()
        dot += float(step @ aim)
        own += float(step @ step)
        other += float(aim @ aim)
    if isinstance(like, DTensor):
        dot, own, other = map(sum, zip(*team.gathered([(dot, own, other)]), strict=True))
    return dot / (own * other) ** 0.5 if own and other else 0.0
