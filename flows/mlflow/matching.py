"""Finds the MLflow run that some results belong to. More rounds continue a run."""

from math import isclose

from coevo_core.config.validation import leaves
from coevo_core.data.held_out import TEST
from coevo_core.evaluation.scores import headline
from flows.mlflow.experiment import Experiment, Logged
from flows.mlflow.metrics import score_name
from flows.results.identity import Identity, as_param
from flows.results.rounds import Results


def find_run(experiment: Experiment, identity: Identity) -> Logged | None:
    """Finds the run, but never one with more rounds, since MLflow cannot drop a metric.

    A kept run is also found if it was deleted or has gone on, so that it is not logged again.
    """
    rounds, runs = identity.results.settings.rounds, experiment.parents
    if not identity.is_kept:
        runs = [run for run in runs if run.is_active and run.scored <= rounds]
    runs.sort(key=lambda run: (run.is_active, run.scored <= rounds, run.scored, bool(run.facts)))
    return next((run for run in reversed(runs) if _is_same(experiment, run, identity)), None)


def _is_same(experiment: Experiment, run: Logged, identity: Identity) -> bool:
    if identity.results.last < 0 and identity.plan in run.plans:
        return True
    if not run.params:  # a request was lost, or it is the run of a sweep
        return identity.plan in run.plans
    if not _has_settings(run, identity):
        return False
    differing = {key for key, value in identity.facts.items() if run.facts.get(key, value) != value}
    if differing - ({"code"} if identity.is_migrated else set()):
        return False
    if identity.results.last < 0:
        return run.scored < 0
    return _has_weights(experiment, run, identity.results) and _has_scores(
        experiment, run, identity.results
    )


def _has_settings(run: Logged, identity: Identity) -> bool:
    """Compares the settings, with defaults for those that the run's release lacked."""
    results, ours = identity.results, identity.params
    defaults = {key: as_param(value) for key, _, value in leaves(type(results.settings)())}
    if "model.revision" in ours and "model.revision" in run.params:
        del ours["model.name"]
    theirs = {key: value for key, value in defaults.items() if "model." not in key} | run.params
    return all(theirs.get(key, value) == value for key, value in ours.items())


def _has_weights(experiment: Experiment, run: Logged, results: Results) -> bool:
    """Compares the weights, which on a GPU can differ under the very same settings."""
    return all(
        child.tags["hash"] == results.lineage(child.tags["role"], round)["hash"]
        for child in experiment.children(run)
        if (round := int(child.tags["round"])) <= results.last
    )


def _has_scores(experiment: Experiment, run: Logged, results: Results) -> bool:
    """Compares the scores, since another release may grade the same replies differently."""
    if not (curve := headline(results.scores, TEST)):
        return True
    logged = experiment.client.get_metric_history(run.id, score_name(curve[0]))
    return all(
        isclose(point.value, curve[point.step].score, abs_tol=1e-9)
        for point in logged
        if point.step <= results.last
    )
