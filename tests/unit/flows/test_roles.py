"""Nothing in flows knows a role by its name, except the solver."""

import json
import shutil
from dataclasses import replace

import pytest
from helpers import change
from mlflow import MlflowClient
from reports import enter_stored, read, results_of, rewrite, stored

from coevo_core.models.weights import CARD
from flows import pipeline
from flows.dvc import staleness
from flows.mlflow.mirror import mirror
from flows.mlflow.tracking import timed, tracked
from flows.results import history
from flows.results.timings import invocations, training_spans
from flows.workspace.servers import tracking_uri
from tasks.files import LOADED, SOLVER, STEPS, WeightsFolder, of

CRITIC = WeightsFolder("critic")
CRITIC_STEPS = of("critic", STEPS)


@pytest.fixture
def results(monkeypatch):
    """Gives a stored run in which the solver's stage has also trained a critic."""
    enter_stored()
    change()  # which migrates it
    shutil.copytree(SOLVER.path(1), CRITIC.path(1))
    card = CRITIC.path(1) / CARD
    card.write_text(json.dumps(json.loads(card.read_text()) | {"role": "critic", "hash": "c1"}))
    CRITIC_STEPS.path(1).touch()
    rewrite(CRITIC_STEPS, 1, [replace(row, role="critic") for row in stored(of("solver", STEPS))])

    def with_critic(recipe, round, stages_of=pipeline.stages_of):
        return [
            replace(one, outputs=(CRITIC, CRITIC_STEPS, *one.outputs))
            if SOLVER in one.outputs
            else one
            for one in stages_of(recipe, round)
        ]

    monkeypatch.setattr(pipeline, "stages_of", with_critic)
    return results_of()


def test_a_third_role_is_in_the_tables_and_is_kept_with_its_run(results):
    roles = {row["role"] for row in results.tables.rows("select role from steps")}
    assert roles == {*results.pipeline.weights(1)} == {"challenger", "critic", "solver"}
    results.pipeline.save()
    LOADED.path(0).touch()  # the stored run is older than this marker
    staleness.record(results.pipeline.find("train_solver", 1))
    assert history.keep_run([CRITIC_STEPS.path(1)]) is None
    assert history.keep_run([CRITIC.path(1)]) == "run-1"


@pytest.mark.slow
def test_a_third_role_is_timed_and_gets_its_own_model_in_mlflow(results):
    with tracked(results.pipeline), timed(results.pipeline.find("train_solver", 1)):
        pass
    for role in ("critic", "solver"):
        assert training_spans(results.lineage(role, 1)["hash"], invocations())
    mirror(results)
    client = MlflowClient(tracking_uri(), tracking_uri())
    (version,) = client.search_model_versions("name = 'workspace-critic'")
    assert version.tags["hash"] == "c1" and "the critic of the run" in version.description
    assert client.get_metric_history(version.run_id, "reward")
    assert read(results).title
