"""Mirrors the files in MLflow. Mirroring twice adds nothing, so it can always be replayed."""

import json
import re
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from mlflow import MlflowClient
from mlflow.entities import Metric, Param
from mlflow.exceptions import MlflowException

from coevo_core.config.validation import leaves
from coevo_core.evaluation.selection import best_round
from coevo_core.hashing import digest, digest_files
from coevo_core.models.weights import CARD, base_weights
from coevo_core.progress import log
from flows.mlflow.registry import RegisteredModel, write_model_files
from flows.mlflow.store import artifact_root, make_portable
from flows.pipeline import NOT_RESULTS
from flows.results import Results
from flows.servers import MLFLOW_PAGE, home, tracking_uri
from flows.summary import FUNNEL, TRAINING
from flows.workspace import PARAMS
from tasks.files import GIVEN, PASSAGES, PROTOCOLS, SCORES, WEIGHTS

MAX_PARAM_LENGTH = 6000
KEY, PARENT = "coevo.key", "mlflow.parentRunId"
HEADLINE_FIGURES = ("change", "change_low", "change_high", "no_answer", "truncated")
BY_ROUND = {"questions": FUNNEL, "health": "select * exclude (top_label) from health"}
# A role with no steps of its own trains with the solver's weights.
REWARD_PARTS = """
    select step, if(role = $2, '', role || '_') || part.key as name, avg(part.value) as mean
    from rollouts,
        unnest([{'key': 'total', 'value': reward}] || map_entries(parts)) as entries(part)
    where round = $1 and (
        role = $2 or $2 = 'solver' and role not in (select role from steps where round = $1)
    ) group by all
"""

Point = tuple[str, float | None, int]  # name, value, step


def mirror(results: Results, artifact: Path | None = None) -> None:
    with outage_as_warning("coevo run"):
        run = _Run(results)
        for round in range(results.last + 1):
            run.log_round(round)
        run.mark_best()
        if artifact:
            run.log_artifact(artifact)


@contextmanager
def outage_as_warning(command: str) -> Iterator[None]:
    """An outage never costs a result."""
    try:
        yield
    except Exception as error:
        # Each of MLflow's stores and artifact back ends raises its own types.
        cause = str(error).strip().partition("\n")[0]
        log.warning(f"MLflow was not updated; the next `{command}` catches up. ({cause})")


def find_experiment(client: MlflowClient) -> str:
    """Finds or makes the one that is named after this folder."""
    make_portable()
    name = safe_name(home().name)
    if experiment := client.get_experiment_by_name(name):
        if experiment.lifecycle_stage != "active":
            raise MlflowException(f"the experiment '{name}' was deleted; restore it")
        return experiment.experiment_id
    # Without the tag, MLflow's pages open on traces and not on training runs.
    kind = {"mlflow.experimentKind": "custom_model_development"}
    return client.create_experiment(name, artifact_root(), kind)


def find_run(
    client: MlflowClient,
    experiment: str,
    key: str,
    name: str,
    tags: Mapping[str, str] | None = None,
) -> Any:
    if found := client.search_runs([experiment], f"tags.`{KEY}` = '{key}'"):
        return found[0]
    return client.create_run(experiment, tags={KEY: key, **(tags or {})}, run_name=name)


def safe_name(name: str) -> str:
    return re.sub(r"[^\w.\-]+", "_", name.replace("@", "_at_"), flags=re.ASCII)


def _identify(results: Results, params: Mapping[str, str]) -> str:
    """Other settings, code, training data or test questions make another run."""
    pipeline, tests = results.pipeline, [one.questions for one in results.read(PROTOCOLS, 0)]
    stored = {GIVEN.path(0), PASSAGES.path(0)}
    data = digest_files(path for node in pipeline.nodes for path in node.outs if path in stored)
    return digest(params, pipeline.code, pipeline.kept_versions, data, tests)


class _Run:
    """The MLflow run of these settings. More rounds continue it; another setting starts another."""

    def __init__(self, results: Results) -> None:
        self._results, self._tables, pipeline = results, results.tables, results.pipeline
        self._client = MlflowClient(tracking_uri(), tracking_uri())
        self._name = safe_name(home().name)
        self._experiment = find_experiment(self._client)
        self._find_run = partial(find_run, self._client, self._experiment)
        self._base = results.base
        params = {
            key: value if isinstance(value, str) else json.dumps(value)
            for key, _, value in leaves(pipeline.settings)
            if key.partition(".")[0] not in NOT_RESULTS
        } | {f"model.{key}": value for key, value in asdict(self._base).items()}
        self._key = _identify(results, params)
        recipe, control = pipeline.settings.recipe, pipeline.settings.control
        arm = recipe if control == "none" else f"{recipe}-{control}"
        self._run = self._find_run(self._key, f"{safe_name(arm)}-{self._key[:6]}")
        if not self._run.data.params:
            self.log_artifact(PARAMS)
            short = [Param(key, value[:MAX_PARAM_LENGTH]) for key, value in params.items()]
            self._client.log_batch(self._run.info.run_id, params=short)
        MLFLOW_PAGE.write_text(f"#/experiments/{self._experiment}/runs/{self._run.info.run_id}")

    def log_artifact(self, path: Path) -> None:
        self._client.log_artifact(self._run.info.run_id, str(path))

    def log_round(self, round: int) -> None:
        points: list[Point] = []
        if round == 0 and self._results.settings.eval.validation:
            self._register("solver", 0, self._run)  # it may turn out to be the best
        for score in self._results.read(SCORES, round):
            prefix = f"{safe_name(score.dataset)}/{'lenient_' * (score.grading == 'lenient')}"
            points.append((prefix + safe_name(score.metric), score.score, round))
            for name in HEADLINE_FIGURES if score.headline else ():
                points.append((f"{safe_name(score.dataset)}/{name}", getattr(score, name), round))
        for topic, sql in BY_ROUND.items():
            for row in self._tables.rows(f"from ({sql}) where round = ?", round):
                points += [(f"{topic}/{k}", v, round) for k, v in row.items() if k != "round"]
        for row in self._tables.rows(TRAINING, round):
            points += [(f"{row['role']}/{name}", row[name], round) for name in ("reward", "signal")]
            self._log_training(row["role"], round)
        self._log_once(self._run, f"coevo.round.{round}", points)

    def mark_best(self) -> None:
        if self._results.last or self._results.settings.eval.validation:
            solver, best = self._model("solver"), best_round(self._results.scores)
            solver.mark_best(best is not None and solver.find(self._identity("solver", best)))

    def _log_training(self, role: str, round: int) -> None:
        tags = self._lineage(role, round)
        child = self._find_run(
            digest(self._key, tags),
            f"round {round} train_{role}",
            {PARENT: self._run.info.run_id, **tags},
        )
        steps = "select * exclude (round, role) from steps where round = ? and role = ?"
        points: list[Point] = [
            (name, value, row["step"])
            for row in self._tables.rows(steps, round, role)
            for name, value in row.items()
            if name != "step"
        ]
        for row in self._tables.rows(REWARD_PARTS, round, role):
            points.append((f"reward_parts/{safe_name(row['name'])}", row["mean"], row["step"]))
        self._log_once(child, "coevo.steps", points)
        self._register(role, round, child)

    def _register(self, role: str, round: int, run: Any) -> None:
        model, identity = self._model(role), self._identity(role, round)
        if model.find(identity):
            return
        folders = WEIGHTS[role].paths(round)
        with TemporaryDirectory() as beside:
            if role == "solver":
                write_model_files(Path(beside), self._results.settings, self._base)
            origin = {"base_model": self._base.name, "base_revision": self._base.revision}
            model.add(run, [*folders, Path(beside)], self._lineage(role, round) | identity | origin)

    def _model(self, role: str) -> RegisteredModel:
        return RegisteredModel(self._client, f"{self._name}-{role}")

    def _identity(self, role: str, round: int) -> dict[str, str]:
        """Equal weights under other prompts answer differently."""
        prompts = self._results.settings.model_dump(include={"recipe", "prompts", role})
        weights = self._lineage(role, round)["hash"]
        return {"round": str(round), "hash": weights, "prompts": digest(prompts)}

    def _lineage(self, role: str, round: int) -> dict[str, str]:
        if not round:
            return {"role": role, "round": "0", "hash": base_weights(self._base).hash}
        card = json.loads((WEIGHTS[role].path(round) / CARD).read_text())
        return {key: str(card[key]) for key in ("role", "round", "hash", "parent")}

    def _log_once(self, run: Any, marker: str, points: list[Point]) -> None:
        known = sorted({point for point in points if point[1] is not None})
        if run.data.tags.get(marker) != digest(known):
            now = time.time_ns() // 10**6
            metrics = [Metric(name, value, now, step) for name, value, step in known]
            self._client.log_batch(run.info.run_id, metrics=metrics)
            self._client.set_tag(run.info.run_id, marker, digest(known))
            self._client.set_terminated(run.info.run_id)
