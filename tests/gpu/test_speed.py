"""Sampling and a GRPO step with the `gpu` preset's settings, in coevo and in the stock libraries.

The weights are random, so nearly every reply runs to its limit. Both sides sample with
transformers, train the same adapter in passes of the same size, and have no KL term.
"""

import gc
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import pytest
import torch

from coevo_core.config.validation import merge
from coevo_core.models.hardware import clock
from coevo_core.models.source import BaseModel
from coevo_core.models.weights import base_weights
from coevo_core.recipe.assembly import assemble
from coevo_core.recipes.catalog import preset_values
from coevo_core.training.grpo import RolloutTrainer
from coevo_core.training.rollouts import Reward, group_relative
from coevo_core.training.training_log import TrainingLog
from flows.bench import ours, set_lengths, stock
from flows.bench.meters import StepTimer
from flows.bench.workloads import Trial

PROMPTS, SAMPLES, TRAIN_BATCH, WARM_UP_TOKENS, TOKENS = 8, 8, 4, 16, 1024


def trial_of(folder, device, max_tokens):
    step = {"batches": 1, "prompts": PROMPTS, "samples": SAMPLES, "prompts_per_update": None}
    batches = {"sample_batch": PROMPTS * SAMPLES, "train_batch": TRAIN_BATCH}
    changes = {
        "model": {"name": str(folder)},
        "solver": {"max_tokens": max_tokens},
        "train_solver": step | {"kl": 0},
        "compute": {"device": device, "sampler": "transformers", **batches},
    }
    base = BaseModel(str(folder), "random", "bfloat16" if device == "cuda" else "float32")
    values = merge(preset_values("r_zero", "gpu"), changes)
    return Trial("", "step", values, base, device, PROMPTS, **batches)


class Meter(StepTimer):
    """Splits a step's time and memory into its sampling and all the rest."""

    def __init__(self):
        gc.collect()
        self.peak_gb()

    @contextmanager
    def sampling(self):
        started = clock()
        yield
        self.sampling_seconds, self.sampling_gb = clock() - started, self.peak_gb()

    def reward(self, replies):
        """It varies in every group, so that neither side has a reply to skip."""
        self.tokens = sum(map(len, replies))
        return [float(number % 2) for number in range(len(replies))]

    def peak_gb(self):
        """Returns the most that tensors took since the last call."""
        if not torch.cuda.is_available():
            return None
        peak = torch.cuda.max_memory_allocated()
        torch.cuda.reset_peak_memory_stats()
        return round(peak / 1e9, 1)

    def measure(self, trainer):
        trainer.add_callback(self)
        trainer.args.logging_steps, trainer.args.save_strategy = 1, "no"
        trainer.train()
        assert trainer.state.log_history[0]["grad_norm"] > 0
        return {
            "tokens": self.tokens,
            "step_seconds": round(self.seconds, 1),
            "sampled_per_second": round(self.tokens / self.sampling_seconds),
            "trained_per_second": round(self.tokens / (self.seconds - self.sampling_seconds)),
            "sampling_gb": self.sampling_gb,
            "training_gb": self.peak_gb(),
        }


def coevo_step(trial):
    meter, settings = Meter(), trial.recipe.settings.train_solver
    weights = {"solver": base_weights(trial.base)}
    policies, models = assemble(trial.recipe, trial.base, weights, Path(), trained="solver")

    def play(batch):
        with meter.sampling():
            groups = policies["solver"].sample(trial.prompts, SAMPLES, settings.decoding, batch)
        rewards = meter.reward([reply.tokens for group in groups for reply in group])
        return group_relative(groups, [*map(Reward, rewards)])

    return meter.measure(
        RolloutTrainer(models, settings, play, TrainingLog(1, "solver"), Path("c"), 0)
    )


def trl_step(trial):
    meter, settings = Meter(), trial.recipe.settings.train_solver

    def reward(completion_ids, **_):
        return meter.reward(completion_ids)

    trainer = stock.trainer(trial, "solver", stock.trainee(trial), settings, trial.prompts, reward)
    trainer._generate = meter.sampling()(trainer._generate)
    return meter.measure(trainer)


@pytest.mark.parametrize("step", [coevo_step, trl_step], ids=["coevo", "trl"])
def test_a_step(shape, device, step, record_property):
    step(trial_of(shape, device, WARM_UP_TOKENS))  # kernels load and compile at their first use
    trial = trial_of(shape, device, TOKENS if device == "cuda" else 2 * WARM_UP_TOKENS)
    figures = step(trial)
    for name, value in figures.items():
        record_property(name, value)
    assert figures["tokens"] > 0.8 * PROMPTS * SAMPLES * trial.recipe.settings.solver.max_tokens


@pytest.mark.parametrize("workload", ["ragged", "turns"])
def test_replies_of_set_lengths(shape, device, workload, record_property):
    """These are the workloads of `coevo bench`, with all of a side's replies in one batch."""
    trial = replace(trial_of(shape, device, 512), questions=64 if device == "cuda" else 2)
    play, peer = getattr(set_lengths, workload), stock.base_model(trial)
    outcomes = {
        "coevo": getattr(ours, workload)(trial),
        "generate": play(trial, stock.GenerateSampler(trial, peer, is_endless=True)),
    }
    for side, outcome in outcomes.items():
        record_property(f"{side}_per_second", round(outcome.tokens / outcome.seconds))
    assert outcomes["coevo"].tokens == outcomes["generate"].tokens
