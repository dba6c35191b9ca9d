"""Reads and writes the workspace's experiment, and the runs that it holds."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from mlflow.entities import RunTag, ViewType
from mlflow.exceptions import MlflowException

from flows.mlflow.address import experiment_name, without_passwords
from flows.mlflow.client import Client
from flows.mlflow.metrics import CHANGE, SCORE
from flows.mlflow.names import FACTS, Traits, run_names
from flows.mlflow.notes import plain, revised
from flows.mlflow.store import artifact_root, make_portable

OURS = "mlflow.coevo."  # MLflow's pages hide the tags that begin as its own do
KEY, PARENT, NAME = "coevo.key", "mlflow.parentRunId", "mlflow.runName"
NOTE, VIEW = "mlflow.note.content", "mlflow.sharedViewState.coevo"
COLUMNS = {f"metrics.`{SCORE}`": 125, f"metrics.`{CHANGE}`": 170, "tags.`verdict`": 190}  # widths
EXPERIMENT_TAGS = {
    # Without this, MLflow's pages open on traces and not on training runs.
    "mlflow.experimentKind": "custom_model_development",
    # MLflow's table of runs shows no metric unless a saved view asks for it.
    VIEW: json.dumps(
        {
            "selectedColumns": [*COLUMNS],
            "columnOrder": ["attributes.`Run Name`", "runDateAndNestInfo", "duration", *COLUMNS],
            "columnWidths": COLUMNS | {"attributes.`Run Name`": 270},
        }
    ),
}


@dataclass(frozen=True)
class Logged:
    """Wraps a run as MLflow has it."""

    run: Any

    @property
    def id(self) -> str:
        return self.run.info.run_id

    @property
    def name(self) -> str:
        return self.run.info.run_name

    @property
    def tags(self) -> dict[str, str]:
        return self.run.data.tags

    @property
    def params(self) -> dict[str, str]:
        return self.run.data.params

    @property
    def is_active(self) -> bool:
        return self.run.info.lifecycle_stage == "active"

    @property
    def control(self) -> str:
        return self.params.get("control", "none")

    @property
    def plans(self) -> list[str]:
        return self.own("plans").split()

    @property
    def facts(self) -> dict[str, str]:
        return {fact: value for fact in FACTS if (value := self.own(fact))}

    @property
    def scored(self) -> int:
        """Gives the last round that has metrics, or -1."""
        return max(
            (
                metric.step
                for metric in self.run.data.to_proto().metrics
                if metric.key.endswith("/no_answer")
            ),
            default=-1,
        )

    @property
    def traits(self) -> Traits:
        settings = {key: without_passwords(value) for key, value in self.params.items()}
        recipe, control = settings.pop("recipe", "run"), settings.pop("control", "none")
        base = {"base": settings.pop("model.revision")} if "model.revision" in settings else {}
        return Traits(recipe, control, settings, self.facts | base, self.scored)

    @property
    def link(self) -> str:
        page = f"#/experiments/{self.run.info.experiment_id}/runs/{self.id}"
        return f"the run [{plain(self.name)}]({page})"

    @property
    def has_our_name(self) -> bool:
        """Tells whether this release or an earlier one named the run, and not the user."""
        if given := self.own("name"):
            return given == self.name
        earlier = rf".+-{self.tags.get(KEY, '')[:6]}|round \d+ train_\w+"
        return bool(re.fullmatch(earlier, self.name))

    def own(self, tag: str) -> str:
        return self.tags.get(OURS + tag, "")


class Experiment:
    """Finds or makes the experiment that is named after this folder."""

    def __init__(self, client: Client) -> None:
        make_portable()
        self.client, self.name = client, experiment_name()
        if not (found := client.get_experiment_by_name(self.name)):
            self.id = client.create_experiment(self.name, artifact_root(), EXPERIMENT_TAGS)
        elif found.lifecycle_stage != "active":
            raise MlflowException(f"the experiment '{self.name}' was deleted; restore it")
        else:
            self.id = found.experiment_id
            for key in EXPERIMENT_TAGS.keys() - found.tags.keys():
                client.set_experiment_tag(self.id, key, EXPERIMENT_TAGS[key])
        runs = client.every("search_runs", [self.id], run_view_type=ViewType.ALL)
        self.runs = {run.info.run_id: Logged(run) for run in runs if KEY in run.data.tags}

    @property
    def parents(self) -> list[Logged]:
        """Lists coevo's top-level runs from the oldest on, with those that were deleted."""
        found = (run for run in self.runs.values() if PARENT not in run.tags)
        return sorted(found, key=lambda one: (one.run.info.start_time, one.own("made")))

    def children(self, parent: Logged) -> list[Logged]:
        return [run for run in self.runs.values() if run.tags.get(PARENT) == parent.id]

    def create(self, key: str, name: str, start: int, tags: Mapping[str, str]) -> Logged:
        own = {KEY: key, f"{OURS}name": name, f"{OURS}made": f"{len(self.runs):09}"}
        run = self.client.create_run(self.id, start, own | dict(tags), name)
        return self.refresh(run.info.run_id)

    def refresh(self, run_id: str) -> Logged:
        self.runs[run_id] = Logged(self.client.get_run(run_id))
        return self.runs[run_id]

    def tag(self, run: Logged, tags: Mapping[str, str | None]) -> Logged:
        """Writes the tags that differ in one request, and removes those that are None."""
        changed = {key: value for key, value in tags.items() if run.tags.get(key) != value}
        if new := [RunTag(key, value) for key, value in changed.items() if value is not None]:
            self.client.log_batch(run.id, tags=new)
        for key in (key for key, value in changed.items() if value is None):
            self.client.delete_tag(run.id, key)
        return self.refresh(run.id) if changed else run

    def describe(self, run: Logged, parts: dict[int, str], tags: Mapping[str, str | None]) -> None:
        """Replaces those parts of a run's description, in the same request as the tags."""
        note = revised(run.tags.get(NOTE), parts)
        self.tag(run, {**tags, NOTE: note} if note else tags)

    def rename_runs(self) -> None:
        """Names all runs, and a child after its parent too, which a model's page hides."""
        parents = [run for run in self.parents if run.is_active and run.params]
        for run, name in zip(parents, run_names([run.traits for run in parents]), strict=True):
            run = self._rename(run, name)
            if run.control != "none":
                self.tag(run, {"control": run.control})
            for child in self.children(run):
                stage = f"round {child.tags['round']} train_{child.tags['role']}"
                self._rename(child, stage + f" of {run.name}" * (len(parents) > 1))

    def _rename(self, run: Logged, name: str) -> Logged:
        if not (run.is_active and run.has_our_name):
            return run
        return self.tag(run, dict.fromkeys((NAME, f"{OURS}name"), name[:250]))
