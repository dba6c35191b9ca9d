"""Completes the runs of an earlier release whose round files are gone, from their own metrics."""

import json
from pathlib import PurePosixPath

from coevo_core.data.held_out import AVERAGES, TEST, VALIDATION
from coevo_core.evaluation.verdicts import percent
from flows.mlflow.address import safe_name
from flows.mlflow.descriptions import aliases_note
from flows.mlflow.experiment import OURS, Experiment, Logged
from flows.mlflow.metrics import CHANGE, SCORE, Point, log_new
from flows.mlflow.registry import RegisteredModel

SETS = {TEST: "eval.datasets", VALIDATION: "eval.validation"}


def upgrade_runs(experiment: Experiment, solver: RegisteredModel) -> None:
    for run in reversed(experiment.parents):
        if run.is_active and run.params and not run.facts and not run.own("upgraded"):
            children = {
                int(child.tags["round"]): child
                for child in experiment.children(run)
                if child.is_active and child.tags["role"] == "solver"
            }
            _add_headline(experiment, solver, run, children)
            _choose_best(experiment, solver, run, children)
            experiment.tag(run, {"rounds": str(run.scored), f"{OURS}upgraded": "yes"})


def _add_headline(
    experiment: Experiment, solver: RegisteredModel, run: Logged, children: dict[int, Logged]
) -> None:
    dataset, grading = _widest_set(run, TEST), run.params["eval.grading"]
    name = f"{dataset}/{'lenient_' * (grading == 'lenient')}{safe_name(run.params['eval.metric'])}"
    scores = _history(experiment, run, name)
    figures = {SCORE: scores, CHANGE: _changes(experiment, run, TEST), name: scores}
    points = [Point(key, own.get(step), step) for key, own in figures.items() for step in scores]
    log_new(experiment.client, run.run, points)
    for round in children.keys() & scores.keys():
        log_new(experiment.client, children[round].run, (p for p in points if p.step == round))
        if version := solver.made_by(children[round]):
            score = percent(scores[round])
            solver.tag(version, {"score": score, "scored_on": f"{score} ({name})"})


def _choose_best(
    experiment: Experiment, solver: RegisteredModel, run: Logged, children: dict[int, Logged]
) -> None:
    """Gives `best` back to the newest run that has `latest`, unless another has claimed it."""
    found = {
        round: solver.find({key: child.tags[key] for key in ("round", "hash")})
        for round, child in children.items()
    }
    versions = {round: version for round, version in found.items() if version}
    has_latest = versions and solver.is_latest(versions[max(versions)])
    if run.control == "none" and has_latest and not solver.is_described:
        changes = _changes(experiment, run, VALIDATION)
        best = max(sorted(changes), key=lambda step: round(changes[step], 12), default=None)
        solver.mark_best(versions.get(best or 0))
        solver.describe(aliases_note(best, versions, run.link))


def _widest_set(run: Logged, split: str) -> str:
    names = [PurePosixPath(source).stem for source in json.loads(run.params[SETS[split]])]
    return safe_name(names[0] if len(names) == 1 else AVERAGES[split])


def _changes(experiment: Experiment, run: Logged, split: str) -> dict[int, float]:
    changes = _history(experiment, run, f"{_widest_set(run, split)}/change")
    return {0: 0.0} | changes if changes else {}


def _history(experiment: Experiment, run: Logged, name: str) -> dict[int, float]:
    return {point.step: point.value for point in experiment.client.get_metric_history(run.id, name)}
