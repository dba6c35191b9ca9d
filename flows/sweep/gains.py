"""A sweep's result: each arm's gain on the test sets against the tokens that it cost."""

from collections.abc import Sequence
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

from mlflow import MlflowClient
from mlflow.entities import Metric
from mlflow.utils.time import get_current_time_millis as now

from coevo_core.datasets.held_out import TEST
from coevo_core.evaluation.scores import headline, score
from coevo_core.hashing import digest
from coevo_core.records import Score
from flows.mlflow.mirror import find_experiment, find_run, outage_as_warning
from flows.servers import tracking_uri
from flows.sweep.running import Run

FIGURES = ("score", "change", "change_low", "change_high")


class Gain(NamedTuple):
    """Both are means over the seeds."""

    tokens: int
    score: Score


def curve(runs: Sequence[Run]) -> list[Gain]:
    """A point for each round. A run that has spent its budget stays at its last."""
    gains = []
    for number in range(1, max(len(run.tokens) for run in runs)):
        ends = [(run, min(number, len(run.tokens) - 1)) for run in runs]
        scores = score([run.cards[end] for run, end in ends], [run.cards[0] for run in runs])
        tokens = round(fmean(run.tokens[end] for run, end in ends))
        gains.append(Gain(tokens, *headline(scores, TEST)))
    return gains


def mirror_gains(curves: dict[str, list[Gain]], budget: int, files: Sequence[Path]) -> None:
    """A run for the files, and one for each arm. Nested, MLflow would leave them off its charts."""
    with outage_as_warning("coevo sweep"):
        client, key = MlflowClient(tracking_uri(), tracking_uri()), digest(repr(curves), budget)
        experiment = find_experiment(client)
        whole = find_run(client, experiment, key, f"{budget} tokens").info.run_id
        for file in files:
            client.log_artifact(whole, str(file))
        for arm, gains in curves.items():
            own = find_run(client, experiment, digest(key, arm), arm, {"budget": str(budget)}).info
            if own.status != "FINISHED":
                client.log_batch(own.run_id, [one for gain in gains for one in _metrics(gain)])
                client.set_terminated(own.run_id)
        client.set_terminated(whole)


def _metrics(gain: Gain) -> list[Metric]:
    """Their steps are tokens."""
    figures = {"tokens": gain.tokens} | {name: getattr(gain.score, name) for name in FIGURES}
    return [Metric(name, value, now(), gain.tokens) for name, value in figures.items()]
