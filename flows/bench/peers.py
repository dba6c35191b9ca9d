"""Runs the peer's side of each workload."""

import subprocess
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from itertools import combinations
from typing import Any

import numpy as np
from nltk.translate.bleu_score import SmoothingFunction, sentence_bleu
from scipy.cluster.hierarchy import fcluster, linkage

from coevo_core.hashing import digest
from coevo_core.recipe.curriculum import vote_decoding
from coevo_core.sandbox.runner import usable_cores
from flows.bench import plain_round, set_lengths, stock
from flows.bench.meters import StepTimer
from flows.bench.workloads import SAMPLES, Outcome, Trial, varied_reward


def vote(trial: Trial) -> Outcome:
    solver, prompts = stock.policy(trial, "solver", stock.base_model(trial)), trial.prompts
    started = time.perf_counter()
    groups = solver.sample(prompts, SAMPLES, vote_decoding(trial.recipe.settings), trial.seed)
    seconds = time.perf_counter() - started
    return Outcome(seconds, sum(len(reply.tokens) for group in groups for reply in group))


def ragged(trial: Trial) -> Outcome:
    return set_lengths.ragged(trial, stock.GenerateSampler(trial, stock.base_model(trial), True))


def turns(trial: Trial) -> Outcome:
    return set_lengths.turns(trial, stock.GenerateSampler(trial, stock.base_model(trial), True))


def step(trial: Trial) -> Outcome:
    lengths: list[int] = []

    def reward(completions: list[Any], completion_ids: list[list[int]], **_: object) -> list[float]:
        lengths[:] = map(len, completion_ids)
        texts = (one[0]["content"] if trial.shows_images else one for one in completions)
        return [*map(varied_reward, texts)]

    shape = {"batches": trial.steps, "prompts": trial.questions}
    settings = trial.recipe.settings.train_solver.model_copy(update=shape)
    trainer = stock.trainer(trial, "solver", stock.trainee(trial), settings, trial.prompts, reward)
    trainer.add_callback(timer := StepTimer())
    trainer.train()
    return Outcome(timer.seconds, sum(lengths))


def round(trial: Trial) -> None:
    plain_round.play(trial)


def repetition(trial: Trial) -> Outcome:
    questions, smoothing = trial.written_questions(), SmoothingFunction().method1
    started = time.perf_counter()
    distances = [
        1 - sentence_bleu([later], earlier, smoothing_function=smoothing)
        for earlier, later in combinations(map(str.split, questions), 2)
    ]
    below = np.nextafter(trial.recipe.settings.reward.cluster_distance, 0)
    clusters = fcluster(linkage(distances, "average"), below, "distance").tolist()
    sizes = Counter(clusters)
    shares = [sizes[cluster] / len(questions) for cluster in clusters]
    return Outcome(time.perf_counter() - started, answer=digest(shares))


def sandbox(trial: Trial) -> Outcome:
    def run(source: str) -> str:
        return subprocess.check_output([sys.executable, "-I", "-S", "-c", source], text=True)

    programs, started = trial.programs(), time.perf_counter()
    with ThreadPoolExecutor(usable_cores()) as threads:
        printed = list(threads.map(run, programs))
    return Outcome(time.perf_counter() - started, answer=digest(printed))
