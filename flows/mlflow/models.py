"""Logs a round's weights as a model, which fills the experiment's Models tab."""

import json
import os
from collections.abc import Mapping
from dataclasses import asdict
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from mlflow.models import Model
from mlflow.pyfunc import add_to_model

from coevo import pyfunc
from coevo_core.recipe.store import STORE, Entry
from coevo_core.records import ENCODER
from flows.mlflow import metrics
from flows.mlflow.experiment import OURS, Experiment, Logged
from flows.mlflow.store import local_folder
from flows.results.rounds import Results

READY, VERSIONS = "READY", "mlflow.modelVersions"


class LoggedModels:
    def __init__(self, experiment: Experiment) -> None:
        self._experiment, self._client = experiment, experiment.client

    def ensure(self, results: Results, child: Logged, key: str) -> Any:
        """Finds or makes the model, and repeats its upload until all its files are there."""
        role, round = child.tags["role"], int(child.tags["round"])
        if not (model := self._by_key.get(key)):
            tags = {f"{OURS}key": key} | {k: v for k, v in child.tags.items() if k == "control"}
            name = "control-" * ("control" in tags) + f"{role}-round-{round}"
            params = {"round": str(round)}
            model = self._client.create_logged_model(
                self._experiment.id, name, child.id, tags, params
            )
        if model.status != READY:
            self._store(results, role, round, model.artifact_location)
            model = self._client.finalize_logged_model(model.model_id, READY)
        self._by_key[key] = model
        return model

    def score(self, model: Any, child: Logged, points: list[metrics.Point]) -> None:
        """Logs the points to the model and its child run, where comparisons read them."""
        if model.source_run_id != child.id:
            metrics.log_new(self._client, child.run, points)
            return
        known = {metric.key for metric in model.metrics or ()}
        new = [point for point in points if point.name not in known and point.value is not None]
        metrics.log(self._client, child.id, new, child.run.info.start_time, model.model_id)

    def link(self, model: Any, version: Any) -> None:
        """Names the model's version in the Models tab, as `mlflow.register_model` would."""
        listed = json.loads(model.tags.get(VERSIONS, "[]"))
        if (own := {"name": version.name, "version": int(version.version)}) not in listed:
            model.tags[VERSIONS] = json.dumps([*listed, own])
            self._client.set_logged_model_tags(model.model_id, {VERSIONS: model.tags[VERSIONS]})

    @cached_property
    def _by_key(self) -> dict[str, Any]:
        found = self._client.every("search_logged_models", [self._experiment.id])
        return {model.tags.get(f"{OURS}key"): model for model in found}

    def _store(self, results: Results, role: str, round: int, location: str) -> None:
        """Gives the model its own files, because another setting will replace the round's."""
        weights = results.weights(role, round)
        if role == "solver" and ENCODER in results.recipe.roles:  # it searches with that
            weights |= {f"{ENCODER}/{k}": v for k, v in results.weights(ENCODER, round).items()}
        with TemporaryDirectory() as scratch:
            folder = Path(scratch)
            if role == "solver":
                _write_loader(folder, results, round)
            for name in () if _linked(weights, location) else weights:
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                (folder / name).symlink_to(weights[name].resolve())
            for file in sorted(filter(Path.is_file, folder.rglob("*")), key=os.path.getsize):
                within = "/".join(file.relative_to(folder).parts[:-1])
                self._client.upload(file, location, within or None)


def _write_loader(folder: Path, results: Results, round: int) -> None:
    values = results.settings.model_dump(exclude={"compute", "eval", "early_stop", "spending"})
    values["task"] = results.settings.task or results.recipe.task.name
    spec: dict[str, Any] = {"base": asdict(results.base.anywhere()), "settings": values}
    if results.recipe.state.get(STORE) is Entry:
        spec[STORE] = results.tables.rows("from store where round = ?", round)
    (folder / pyfunc.SPEC).write_text(json.dumps(spec, indent=2) + "\n")
    add_to_model(model := Model(), loader_module=pyfunc.__name__)
    model.save(folder / "MLmodel")


def _linked(files: Mapping[str, Path], location: str) -> bool:
    """Tries hard links, which are safe because weights are replaced and never rewritten."""
    if not (target := local_folder(location)):
        return False

    def unlink() -> None:
        for name in files:
            (target / name).unlink(missing_ok=True)

    unlink()  # what an interrupted try left
    try:
        for name, file in files.items():
            (target / name).parent.mkdir(parents=True, exist_ok=True)
            os.link(file, target / name)
    except OSError:  # another file system, or one with no links
        unlink()
        return False
    return True
