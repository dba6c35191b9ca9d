"""The versions of one role in MLflow's model registry."""

import json
import os
import shutil
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

from mlflow import MlflowClient
from mlflow.models import Model
from mlflow.pyfunc import add_to_model
from mlflow.utils.file_utils import local_file_uri_to_path

from coevo import pyfunc
from coevo.artifacts import ROOT, local_path
from coevo_core.config.schema import Settings
from coevo_core.models.source import BaseModel
from flows.servers import tracking_uri

BEST = "best"  # MLflow keeps the alias `latest` itself


def write_model_files(folder: Path, settings: Settings, base: BaseModel) -> None:
    """All that goes beside the weights, or in their place for the base model."""
    values = settings.model_dump(exclude={"compute", "eval", "early_stop"})
    spec = {"base": asdict(base.anywhere()), "settings": values}
    (folder / pyfunc.SPEC).write_text(json.dumps(spec, indent=2) + "\n")
    add_to_model(model := Model(), loader_module=pyfunc.__name__)
    model.save(folder / "MLmodel")


class RegisteredModel:
    def __init__(self, client: MlflowClient, name: str) -> None:
        self._client, self._name = client, name
        if not client.search_registered_models(f"name = '{name}'"):
            client.create_registered_model(name)

    def find(self, tags: Mapping[str, str]) -> Any:
        same = (f"tags.`{key}` = '{value}'" for key, value in tags.items())
        found = self._client.search_model_versions(" and ".join([f"name = '{self._name}'", *same]))
        return found[0] if found else None

    def add(self, run: Any, folders: list[Path], tags: Mapping[str, str]) -> None:
        """It keeps its own files, because another setting will replace a round's folder."""
        source = f"{run.info.artifact_uri}/weights"
        for folder in folders:
            if not _linked(folder, source):
                self._client.log_artifacts(run.info.run_id, str(folder), "weights")
        self._client.create_model_version(self._name, source, run.info.run_id, dict(tags))

    def mark_best(self, version: Any) -> None:
        """With no version, an earlier run's choice must not stand for this one's."""
        if version:
            self._client.set_registered_model_alias(self._name, BEST, version.version)
        elif BEST in self._client.get_registered_model(self._name).aliases:
            self._client.delete_registered_model_alias(self._name, BEST)


def _linked(folder: Path, uri: str) -> bool:
    """Hard links take no room. They are safe because weights are replaced, never rewritten."""
    if not uri.startswith(("file:", ROOT)):
        return False
    is_file = uri.startswith("file:")
    target = Path(local_file_uri_to_path(uri)) if is_file else local_path(uri, tracking_uri())

    def unlink() -> None:
        for path in folder.iterdir():
            (target / path.name).unlink(missing_ok=True)

    unlink()  # what an interrupted try left
    try:
        shutil.copytree(folder, target, copy_function=os.link, dirs_exist_ok=True)
    except OSError:  # another file system, or one with no links
        unlink()
        return False
    return True
