"""Turns the tables' figures into points of MLflow's metrics, and logs them."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from mlflow.entities import Metric

from coevo_core.data.held_out import TEST
from coevo_core.evaluation.scores import headline
from coevo_core.records import Score
from flows.mlflow.address import safe_name
from flows.mlflow.client import Client
from flows.results.rounds import Results
from flows.results.summary import FUNNEL, TRAINING
from flows.results.timings import now

# MLflow's pages sort metrics by code point, and Compare picks the first.
SCORE, CHANGE = "0 score/headline", "0 score/its change"
HEADLINE_FIGURES = ("change", "change_low", "change_high", "no_answer", "truncated")
BY_ROUND = {"questions": FUNNEL, "health": "select * exclude (top_label) from health"}
STEPS = "select * exclude (round, role) from steps where round = ? and role = ?"
# A role with no steps of its own trains with the solver's weights.
REWARD_PARTS = """
    select step, if(role = $2, '', role || '_') || part.key as name, avg(part.value) as mean
    from rollouts,
        unnest([{'key': 'total', 'value': reward}] || map_entries(parts)) as entries(part)
    where round = $1 and (
        role = $2 or $2 = 'solver' and role not in (select role from steps where round = $1)
    ) group by all
"""
BATCH = 1000  # the most points that MLflow takes in one request


class Point(NamedTuple):
    name: str
    value: float | None
    step: int


def score_name(score: Score) -> str:
    grading = "lenient_" * (score.grading == "lenient")
    return f"{safe_name(score.dataset)}/{grading}{safe_name(score.metric)}"


def score_points(scores: list[Score]) -> Iterator[Point]:
    """Yields the scores as points whose steps are rounds."""
    for score in headline(scores, TEST):
        yield Point(SCORE, score.score, score.round)
        yield Point(CHANGE, score.change or 0, score.round)
    for score in scores:
        yield Point(score_name(score), score.score, score.round)
        for name in HEADLINE_FIGURES if score.headline else ():
            yield Point(f"{safe_name(score.dataset)}/{name}", getattr(score, name), score.round)


def run_points(results: Results) -> Iterator[Point]:
    yield from score_points(results.scores)
    for topic, sql in BY_ROUND.items():
        for row in results.tables.rows(sql):
            yield from (
                Point(f"{topic}/{k}", v, row["round"]) for k, v in row.items() if k != "round"
            )
    for round in range(1, results.last + 1):
        for row in results.tables.rows(TRAINING, round):
            yield from (Point(f"{row['role']}/{k}", row[k], round) for k in ("reward", "signal"))


def training_points(results: Results, role: str, round: int) -> Iterator[Point]:
    """Yields a role's training figures as points whose steps are the optimiser's."""
    for row in results.tables.rows(STEPS, round, role):
        yield from (
            Point(name, value, row["step"]) for name, value in row.items() if name != "step"
        )
    for row in results.tables.rows(REWARD_PARTS, round, role):
        yield Point(f"reward_parts/{safe_name(row['name'])}", row["mean"], row["step"])


def log_new(client: Client, run: Any, points: Iterable[Point]) -> None:
    """Logs the points past each metric's last step. They go in order, so a break loses none."""
    logged = {metric.key: metric.step for metric in run.data.to_proto().metrics}
    new = [p for p in points if p.value is not None and p.step > logged.get(p.name, -1)]
    new.sort(key=lambda point: (point.name, point.step))
    log(client, run.info.run_id, new, now())


def log(
    client: Client, run_id: str, points: list[Point], time: int, model_id: str | None = None
) -> None:
    metrics = [Metric(name, value, time, step, model_id) for name, value, step in points]
    for start in range(0, len(metrics), BATCH):
        client.log_batch(run_id, metrics=metrics[start : start + BATCH])
