"""Reads MLflow as a user's script would."""

import re
from pathlib import Path

from mlflow import MlflowClient

from flows.mlflow.metrics import SCORE
from flows.workspace.servers import tracking_uri

NOTE = "mlflow.note.content"


class View:
    def __init__(self, uri=None):
        self.client = MlflowClient(uri or tracking_uri(), uri or tracking_uri())
        self.name = Path.cwd().name

    @property
    def everything(self):
        experiment = self.client.get_experiment_by_name(self.name)
        return self.client.search_runs([experiment.experiment_id]) if experiment else []

    @property
    def runs(self):
        found = [run for run in self.everything if "mlflow.parentRunId" not in run.data.tags]
        assert len({run.info.run_name for run in found}) == len(found)
        return {run.info.run_name: run for run in found}

    @property
    def run(self):
        (run,) = self.runs.values()
        return run

    @property
    def statuses(self):
        return {name: run.info.status for name, run in self.runs.items()}

    @property
    def models(self):
        return self.client.search_logged_models([self.everything[0].info.experiment_id])

    def versions(self, model="solver"):
        found = self.client.search_model_versions(f"name = '{self.name}-{model}'")
        return sorted(found, key=lambda version: int(version.version))

    def alias(self, alias):
        return self.client.get_model_version_by_alias(f"{self.name}-solver", alias)

    @property
    def solver(self):
        return self.client.get_registered_model(f"{self.name}-solver")

    def steps(self, run, metric=SCORE):
        return sorted(one.step for one in self.client.get_metric_history(run.info.run_id, metric))

    def files(self, run):
        return {file.path for file in self.client.list_artifacts(run.info.run_id)}

    def text(self, run, file):
        return Path(self.client.download_artifacts(run.info.run_id, file)).read_text()

    def assert_no_doubled_points(self):
        for run in self.everything:
            for metric in run.data.metrics:
                assert len(steps := self.steps(run, metric)) == len(set(steps)), metric


def snippet(description):
    return re.search(r"```python\n(.*?)```", description, re.DOTALL)[1]


def seconds(run):
    return (run.info.end_time - run.info.start_time) / 1000
