"""Runs a trial in a fresh process and folder."""

from contextlib import chdir
from tempfile import TemporaryDirectory
from typing import NamedTuple

from coevo_core.config import params_file
from flows.bench.workloads import Outcome, Trial
from flows.pipeline import Pipeline
from flows.process.watched import watched
from flows.workspace import Params, scaffold


class Measured(NamedTuple):
    outcome: Outcome
    peak_bytes: int


def run(trial: Trial) -> Measured:
    with TemporaryDirectory() as folder, chdir(folder):
        module, arguments = "flows.bench", [trial.to_json()]
        if (trial.side, trial.kind) == ("ours", "round"):
            scaffold.start_git_and_dvc()
            Pipeline(Params.from_text(params_file.render(trial.recipe.settings))).save()
            module, arguments = "flows", ["run"]
        figures, peak = watched(module, arguments, trial.device)
        return Measured(Outcome(**figures), peak)
