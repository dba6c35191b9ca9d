"""Runs coevo's side of each workload, through the code that a run uses."""

import time
from pathlib import Path

from coevo_core.hashing import digest
from coevo_core.models.weights import base_weights
from coevo_core.recipe.assembly import assemble
from coevo_core.recipe.curriculum import vote_decoding
from coevo_core.rewards.repetition import cluster_shares
from coevo_core.sampling.protocol import Decoding, Sampler
from coevo_core.sampling.reply import Reply
from coevo_core.sandbox.runner import Program, Sandbox
from coevo_core.training.grpo import RolloutTrainer
from coevo_core.training.rollouts import Reward, Rollout, group_relative
from coevo_core.training.training_log import TrainingLog
from flows.bench import set_lengths
from flows.bench.meters import StepTimer, share_of_peak
from flows.bench.workloads import SAMPLES, Outcome, Trial, varied_reward

# A step samples, then passes forwards and backwards. A frozen weight needs no gradient of its own.
PASSES = {"lora": 3, "full": 4}


def vote(trial: Trial) -> Outcome:
    policies, _ = assemble(trial.recipe, trial.base, {"solver": base_weights(trial.base)}, Path())
    prompts, started = trial.prompts, time.perf_counter()
    groups = policies["solver"].sample(
        prompts, SAMPLES, vote_decoding(trial.recipe.settings), trial.seed
    )
    return _outcome(trial, time.perf_counter() - started, groups, passes=1)


def ragged(trial: Trial) -> Outcome:
    return set_lengths.ragged(trial, _endless_sampler(trial))


def turns(trial: Trial) -> Outcome:
    return set_lengths.turns(trial, _endless_sampler(trial))


def step(trial: Trial) -> Outcome:
    recipe, weights = trial.recipe, {"solver": base_weights(trial.base)}
    policies, models = assemble(recipe, trial.base, weights, Path(), trained="solver")
    shape = {"batches": trial.steps, "prompts": trial.questions}
    settings = recipe.settings.train_solver.model_copy(update=shape)
    solver, prompts, groups = policies["solver"], trial.prompts, list[list[Reply]]()

    def play(batch: int) -> list[Rollout]:
        solver.sampler.sync()
        decoding = Decoding(settings.temperature, settings.top_p)
        groups[:] = solver.sample(prompts, settings.samples, decoding, trial.seed + batch)
        solver.sampler.sleep()
        rewards = [Reward(varied_reward(reply.text)) for group in groups for reply in group]
        return group_relative(groups, rewards)

    trainer = RolloutTrainer(
        models, settings, play, TrainingLog(1, "solver"), Path("steps"), trial.seed
    )
    trainer.add_callback(timer := StepTimer())
    trainer.train()
    return _outcome(trial, timer.seconds, groups, PASSES[recipe.settings.tuning.method])


def repetition(trial: Trial) -> Outcome:
    questions, started = trial.written_questions(), time.perf_counter()
    shares = cluster_shares(questions, trial.recipe.settings.reward.cluster_distance)
    return Outcome(time.perf_counter() - started, answer=digest(shares))


def sandbox(trial: Trial) -> Outcome:
    programs, started = [*map(Program, trial.programs())], time.perf_counter()
    with Sandbox(trial.recipe.settings.sandbox) as box:
        printed = [run.output for run in box.run(programs)]
    return Outcome(time.perf_counter() - started, answer=digest(printed))


def _endless_sampler(trial: Trial) -> Sampler:
    policies, models = assemble(
        trial.recipe, trial.base, {"solver": base_weights(trial.base)}, Path()
    )
    models.prompter.end_tokens = frozenset()
    return policies["solver"].sampler


def _outcome(trial: Trial, seconds: float, groups: list[list[Reply]], passes: int) -> Outcome:
    replies = [reply for group in groups for reply in group]
    tokens = sum(len(reply.tokens) for reply in replies)
    return Outcome(seconds, tokens, passes * share_of_peak(trial, replies, seconds))
