"""Gives each role that a round trained its child run, its logged model and its version."""

from collections import defaultdict
from functools import cache
from typing import Any

from coevo_core.data.held_out import TEST, VALIDATION
from coevo_core.evaluation.scores import headline
from coevo_core.evaluation.verdicts import in_points, metric_in_words, percent
from coevo_core.hashing import digest
from coevo_core.records import ENCODER, Score
from flows.mlflow import metrics
from flows.mlflow.descriptions import aliases_note, use_note
from flows.mlflow.experiment import PARENT, Experiment, Logged
from flows.mlflow.models import LoggedModels
from flows.mlflow.registry import IDENTIFYING, RegisteredModel
from flows.mlflow.upgrade import upgrade_runs
from flows.results.identity import Identity
from flows.results.rounds import Results
from flows.results.timings import FINISHED, busy, invocations, training_spans

FOR_CONTROLS = "These are the models of control runs. They are for comparison, not for use."


class Rounds:
    def __init__(self, experiment: Experiment) -> None:
        self._experiment, self._invocations = experiment, invocations()
        self._models, self._registered = LoggedModels(experiment), cache(self._open)

    def log(self, run: Logged, identity: Identity) -> str:
        """Logs all the run's rounds, and returns the words that say how to load its model."""
        results = identity.results
        versions: dict[str, dict[int, Any]] = defaultdict(dict)
        for round in range(1, results.last + 1):
            for role in results.pipeline.weights(round):
                child = self._child(run, results, role, round)
                if round not in results.rolled_back:  # or `@latest` would load it
                    versions[role][round] = self._version(results, child)
        best, solvers = results.best, versions["solver"]
        # A run takes the aliases with its first new weights, or as the present run once it is done.
        is_real = run.control == "none"
        if is_real and results.is_complete and not identity.is_kept:
            for role, own in versions.items():
                for last in sorted(own)[-1:]:
                    own[last] = self._registered(role, False).make_latest(own[last])
        if not solvers:
            return ""
        model, newest = self._registered("solver", False), solvers[max(solvers)]
        # A kept run may share its weights with a later one that had a validation set.
        may_choose = not identity.is_kept or model.is_new(newest) or not model.is_described
        if is_real and may_choose and model.is_latest(newest):
            model.mark_best(solvers.get(best or 0))
            if encoders := versions.get(ENCODER):
                self._registered(ENCODER, False).mark_best(encoders.get(best or 0))
            model.describe(aliases_note(best, solvers, run.link))
        return use_note(best, solvers, is_real)

    def settle(self) -> None:
        """Brings all versions up to date, whichever run they are of."""
        children = (run for run in self._experiment.runs.values() if PARENT in run.tags)
        roles = sorted({"solver", *(child.tags["role"] for child in children)})
        for role in roles:
            self._registered(role, False).pass_over_unfit()
        upgrade_runs(self._experiment, self._registered("solver", False))
        for role in roles:
            self._registered(role, True).describe(FOR_CONTROLS)
            for is_control in (False, True):
                self._registered(role, is_control).describe_versions()

    def _open(self, role: str, is_control: bool) -> RegisteredModel:
        name = f"{self._experiment.name}-{role}" + "-control" * is_control
        return RegisteredModel(self._experiment, name)

    def _child(self, run: Logged, results: Results, role: str, round: int) -> Logged:
        experiment, tags = self._experiment, results.lineage(role, round)
        spans = training_spans(tags["hash"], self._invocations)
        same = (one for one in experiment.children(run) if tags.items() <= one.tags.items())
        if not (child := next((one for one in same if one.is_active), None)):
            tags |= {PARENT: run.id} | ({"control": run.control} if run.control != "none" else {})
            start = spans[0].start if spans else run.run.info.start_time
            child = experiment.create(digest(tags), f"round {round} train_{role}", start, tags)
        if child.run.info.status != FINISHED:
            points = metrics.training_points(results, role, round)
            metrics.log_new(experiment.client, child.run, points)
            end = child.run.info.start_time + busy(spans)
            experiment.client.set_terminated(child.id, FINISHED, end)
        return child

    def _version(self, results: Results, child: Logged) -> Any:
        """Finds or registers the version that has these weights under these prompts."""
        role, round, base = child.tags["role"], int(child.tags["round"]), results.base
        card = results.origin(role, round)
        is_control = results.settings.control != "none"
        asked = results.settings.model_dump(include={"recipe", "prompts", role})
        if role == "solver" and ENCODER in results.recipe.roles:  # its version holds that too
            asked[ENCODER] = results.origin(ENCODER, round)["hash"]
        tags = results.lineage(role, round) | {
            "prompts": digest(asked),
            "base_model": card.get("base_model", base.name),  # an encoder has its own
            "base_revision": card["base"] if "base_model" in card else base.revision,
        }
        tags |= {"control": results.settings.control} if is_control else {}
        model = self._models.ensure(
            results, child, digest(role, is_control, *(tags[key] for key in IDENTIFYING))
        )
        scores = [
            row for row in results.scores if row.round == round and role in ("solver", ENCODER)
        ]
        self._models.score(model, child, [*metrics.score_points(scores)])
        registered = self._registered(role, is_control)
        # An earlier release kept controls with the real models, and hashed the prompts otherwise.
        for place in (registered, self._registered(role, False)):
            if version := place.made_by(child):
                place.tag(version, _score_tags(scores))
                break
        else:
            version = registered.find(tags) or registered.add(
                model.artifact_location, child.id, model.model_id, _score_tags(scores) | tags
            )
        self._models.link(model, version)
        return version


def _score_tags(scores: list[Score]) -> dict[str, str]:
    tags: dict[str, str] = {}
    for test in headline(scores, TEST):
        measure = f"{percent(test.score)} {metric_in_words(test)} on {test.dataset}"
        tags |= {"score": percent(test.score), "scored_on": measure, "change": in_points(test)}
    for validation in headline(scores, VALIDATION):
        tags["validation"] = percent(validation.score)
    return tags
