"""Registers one role's versions in MLflow, and points `latest` and `best` at the right ones."""

from collections.abc import Mapping
from typing import Any

from flows.mlflow.descriptions import version_note
from flows.mlflow.experiment import PARENT, Experiment, Logged
from flows.mlflow.names import varied_settings
from flows.mlflow.notes import revised

BEST = "best"
IDENTIFYING = ("round", "hash", "prompts")
LONGEST_TAG = 1500


class RegisteredModel:
    """Makes the model with its first version, and leaves the user's own versions alone."""

    def __init__(self, experiment: Experiment, name: str) -> None:
        self._experiment, self._client, self.name = experiment, experiment.client, name
        named = f"name = '{name}'"
        self._model = next(iter(self._client.search_registered_models(named)), None)
        found = self._client.every("search_model_versions", named) if self._model else ()
        ours = (version for version in found if {*IDENTIFYING} <= version.tags.keys())
        self._versions = {int(version.version): version for version in ours}
        self._newest_before = max(self._versions, default=0)

    def made_by(self, child: Logged) -> Any:
        return self._newest([one for one in self._versions.values() if one.run_id == child.id])

    def find(self, tags: Mapping[str, str]) -> Any:
        """Finds a version of equal weights and prompts. Only a control can share a control's."""
        return self._newest(
            [
                version
                for version in self._versions.values()
                if all(version.tags[key] == tags[key] for key in tags.keys() & IDENTIFYING)
                and (self._control(version) == "none") == ("control" not in tags)
            ]
        )

    def add(self, source: str, run_id: str, model_id: str | None, tags: Mapping[str, str]) -> Any:
        self._model = self._model or self._client.create_registered_model(self.name)
        version = self._client.create_model_version(
            self.name, source, run_id, dict(tags), model_id=model_id
        )
        self._versions[int(version.version)] = version
        return version

    def tag(self, version: Any, tags: Mapping[str, str]) -> None:
        for key, value in tags.items():
            if version.tags.get(key) != value:
                self._client.set_model_version_tag(self.name, version.version, key, value)
                version.tags[key] = value

    def is_latest(self, version: Any) -> bool:
        return int(version.version) == max(self._versions)

    def is_new(self, version: Any) -> bool:
        return int(version.version) > self._newest_before

    def make_latest(self, version: Any) -> Any:
        """Registers an older version again, since MLflow's `latest` is the highest number."""
        if self.is_latest(version):
            return version
        tags = {"same_as": str(version.version)} | version.tags
        return self.add(version.source, version.run_id, version.model_id or None, tags)

    def mark_best(self, version: Any) -> None:
        """Points `best` at the version, or with none takes an earlier run's choice away."""
        if version and int(version.version) != self._best:
            self._client.set_registered_model_alias(self.name, BEST, version.version)
        elif not version and self._best:
            self._client.delete_registered_model_alias(self.name, BEST)
        self._model = self._client.get_registered_model(self.name)

    def pass_over_unfit(self) -> None:
        """Moves the aliases off the controls and base models that earlier releases put here."""
        fit = [one for one in self._versions.values() if self._is_fit(one)]
        if self._best in self._versions and not self._is_fit(self._versions[self._best]):
            self.mark_best(None)
        if fit:
            self.make_latest(self._newest(fit))

    def describe(self, text: str) -> None:
        if self._model and (note := revised(self._model.description, {0: text})):
            self._model = self._client.update_registered_model(self.name, note)

    def describe_versions(self) -> None:
        """Renews each version's description, with its run's name and the settings that vary."""
        neighbours = [run.traits for run in self._experiment.parents if run.is_active]
        for number, version in self._versions.items():
            if not (run := self._run_of(version)):
                continue
            traits = run.traits
            varied = [
                f"{key}={traits.settings[key]}" for key in varied_settings(traits, neighbours)
            ]
            tags = {"run": run.name, "settings": ", ".join(varied)[:LONGEST_TAG]}
            tags["control"] = run.control if run.control != "none" else ""
            self.tag(version, {key: value for key, value in tags.items() if value})
            text = version_note(self.name, str(number), version.tags, run.link)
            if note := revised(version.description, {0: text}):
                self._client.update_model_version(self.name, version.version, note)

    @property
    def is_described(self) -> bool:
        return bool(self._model and self._model.description)

    @property
    def _best(self) -> int:
        return int(self._model.aliases.get(BEST, 0)) if self._model else 0

    def _newest(self, versions: list[Any]) -> Any:
        return max(versions, key=lambda version: int(version.version), default=None)

    def _is_fit(self, version: Any) -> bool:
        return version.tags["round"] != "0" and self._control(version) == "none"

    def _control(self, version: Any) -> str:
        run = self._run_of(version)
        return run.control if run else version.tags.get("control", "none")

    def _run_of(self, version: Any) -> Logged | None:
        runs = self._experiment.runs
        source = runs.get(version.run_id)
        return source and runs.get(source.tags.get(PARENT, source.id))
