"""The versions of one role in MLflow's model registry."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from mlflow import MlflowClient

BEST = "best"  # MLflow keeps the alias `latest` itself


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
        """It stores a copy, because another setting will overwrite a round's folder."""
        for folder in folders:
            self._client.log_artifacts(run.info.run_id, str(folder), "weights")
        source = f"{run.info.artifact_uri}/weights"
        self._client.create_model_version(self._name, source, run.info.run_id, dict(tags))

    def mark_best(self, version: Any) -> None:
        """With no version, an earlier run's choice must not stand for this one's."""
        if version:
            self._client.set_registered_model_alias(self._name, BEST, version.version)
        elif BEST in self._client.get_registered_model(self._name).aliases:
            self._client.delete_registered_model_alias(self._name, BEST)
