"""Sets each arm's gain on the test sets against the tokens that it cost."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

from coevo_core.data.held_out import TEST
from coevo_core.evaluation.scores import headline, score
from coevo_core.hashing import digest
from coevo_core.records import Score
from flows.dvc.metrics import FIGURES
from flows.mlflow.client import Client
from flows.mlflow.experiment import KEY, Experiment, Logged
from flows.mlflow.metrics import CHANGE, SCORE, Point, log_new
from flows.mlflow.outage import despite_outage
from flows.results.timings import FINISHED, now
from flows.sweep.running import Run


class Gain(NamedTuple):
    """Holds the tokens and the score, each as a mean over the seeds."""

    tokens: int
    score: Score


def curve(runs: Sequence[Run]) -> list[Gain]:
    """Gives a point for each round, in which a run that has spent its budget stays at its last."""
    gains = []
    for number in range(1, max(len(run.tokens) for run in runs)):
        ends = [(run, min(number, len(run.tokens) - 1)) for run in runs]
        scores = score([run.cards[end] for run, end in ends], [run.cards[0] for run in runs])
        tokens = round(fmean(run.tokens[end] for run, end in ends))
        gains.append(Gain(tokens, *headline(scores, TEST)))
    return gains


def mirror_gains(curves: dict[str, list[Gain]], budget: int, files: Sequence[Path]) -> None:
    """Logs a run for the files and one for each arm, unnested so that MLflow charts them."""
    despite_outage(partial(_log_gains, curves, budget, files), insist=True, command="coevo sweep")


def _log_gains(curves: dict[str, list[Gain]], budget: int, files: Sequence[Path]) -> None:
    experiment, key = Experiment(client := Client()), digest(repr(curves), budget)
    known = {run.tags[KEY]: run for run in experiment.parents if run.is_active}

    def run_of(key: str, name: str) -> Logged:
        return known.get(key) or experiment.create(key, name, now(), {"budget": str(budget)})

    for arm, gains in curves.items():
        if (own := run_of(digest(key, arm), arm)).run.info.status != FINISHED:
            log_new(client, own.run, [point for gain in gains for point in _points(gain)])
            experiment.tag(own, {"verdict": gains[-1].score.verdict})
            client.set_terminated(own.id)
    if (whole := run_of(key, f"{budget} tokens")).run.info.status != FINISHED:
        for file in files:
            client.upload(file, whole.run.info.artifact_uri)
        client.set_terminated(whole.id)


def _points(gain: Gain) -> list[Point]:
    """Turns a gain into points whose steps are tokens."""
    figures = {"tokens": gain.tokens} | {name: getattr(gain.score, name) for name in FIGURES}
    figures |= {SCORE: gain.score.score, CHANGE: gain.score.change}
    return [Point(name, value, gain.tokens) for name, value in figures.items()]
