"""Measures inside a trial's process: a step's time, and how much of the machine a run used."""

from collections.abc import Sequence
from typing import Any

from transformers import TrainerCallback

from coevo_core.models.hardware import clock, peak_flops
from coevo_core.models.skeleton import skeleton
from coevo_core.models.tree import Tree
from coevo_core.sampling.reply import Reply
from flows.bench.workloads import Trial


class StepTimer(TrainerCallback):
    """Times the last optimiser step. Both trainers sample inside it."""

    seconds = 0.0

    def on_step_begin(self, *_: Any, **__: Any) -> None:
        self._started = clock()

    def on_step_end(self, *_: Any, **__: Any) -> None:
        self.seconds = clock() - self._started


def share_of_peak(trial: Trial, replies: Sequence[Reply], seconds: float) -> float:
    """Gives the share of the peak FLOPS in one forward pass, counting a shared prefix once."""
    model = skeleton(trial.base.name, trial.base.hub_revision)
    body = model.get_decoder().num_parameters(exclude_embeddings=True)
    head = model.get_output_embeddings().weight.numel()
    tree = Tree([reply.prompt + reply.tokens[:-1] for reply in replies])
    paths = zip(tree.paths, replies, strict=True)
    scored = {node for path, reply in paths for node in path[len(reply.prompt) - 1 :]}
    peak = peak_flops(trial.device, trial.base.precision)
    return 2 * (body * len(tree.tokens) + head * len(scored)) / seconds / peak
