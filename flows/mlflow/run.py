"""Writes one run of the workspace, the present or a kept one, to its run in MLflow."""

from collections.abc import Sequence

from mlflow.entities import Param

from coevo_core.hashing import digest
from flows.mlflow import metrics
from flows.mlflow.attachments import attach
from flows.mlflow.descriptions import ALARMS, USE, VERDICT, alarms_note, verdict_note
from flows.mlflow.experiment import OURS, Experiment, Logged
from flows.mlflow.matching import find_run
from flows.mlflow.rounds import Rounds
from flows.mlflow.status import show_state, state_of
from flows.results.identity import Identity
from flows.results.timings import invocations_of, now
from flows.results.verdict import Conclusion, conclude
from flows.workspace.servers import MLFLOW_PAGE


class MirroredRun:
    """Finds or makes the run. `controls` are the workspace's, which bear on its verdict."""

    def __init__(
        self, experiment: Experiment, identity: Identity, controls: Sequence[Identity] = ()
    ) -> None:
        self._experiment, self._identity, self._controls = experiment, identity, controls
        self._results = identity.results
        self._id = (find_run(experiment, identity) or self._create()).id
        self._record_identity()

        if not identity.is_kept:
            self._drop_false_starts()
            MLFLOW_PAGE.write_text(f"#/experiments/{experiment.id}/runs/{self._id}")

    @property
    def logged(self) -> Logged:
        return self._experiment.runs[self._id]

    def show_state(self) -> None:
        own = invocations_of(*self.logged.plans)
        show_state(self._experiment, self.logged, state_of(self._identity, own), own)

    def log_figures(self, reported: Conclusion | None = None) -> None:
        """Logs the metrics and the verdict, and a `reported` one stands until results change."""
        results, basis = self._results, _basis(self._identity, self._controls)
        if self._has_results and (self.logged.own("described") != basis or reported):
            metrics.log_new(self._experiment.client, self.logged.run, metrics.run_points(results))
            conclusion = reported or conclude(results)
            self._experiment.describe(
                self._experiment.refresh(self._id),
                {VERDICT: verdict_note(conclusion), ALARMS: alarms_note(results, conclusion)},
                {
                    "verdict": conclusion.verdict,
                    "rounds": str(results.last),
                    f"{OURS}described": basis,
                },
            )
        self.show_state()

    def log_files(self, rounds: Rounds, with_report: bool) -> None:
        if self._results.last < self.logged.scored:
            return
        attach(self._experiment, self.logged, self._identity, with_report)
        use = rounds.log(self.logged, self._identity)
        done = {f"{OURS}mirrored": _basis(self._identity, self._controls)}
        self._experiment.describe(self._experiment.refresh(self._id), {USE: use}, done)

    @property
    def _has_results(self) -> bool:
        """Tells whether there are results to add, as there are not while it redoes rounds."""
        return self._results.last >= max(self.logged.scored, 0)

    def _create(self) -> Logged:
        plan, recipe = self._identity.plan, self._results.settings.recipe
        start = next((one.start for one in invocations_of(plan)), now())
        return self._experiment.create(digest(plan), recipe, start, {f"{OURS}plans": plan})

    def _record_identity(self) -> None:
        run, identity = self.logged, self._identity
        if new := [Param(*pair) for pair in identity.params.items() if pair[0] not in run.params]:
            self._experiment.client.log_batch(run.id, params=new)
            run = self._experiment.refresh(run.id)
        own = identity.facts | {
            "plans": " ".join(dict.fromkeys([*run.plans, identity.plan])).strip(),
            # An earlier release did not record how many rounds its files were of.
            "attached": run.own("attached") or f"{run.scored} of {run.scored}",
        }
        self._experiment.tag(run, {OURS + key: value for key, value in own.items()})

    def _drop_false_starts(self) -> None:
        """Deletes an empty run that was made before its data showed it to be this one."""
        for other in self._experiment.parents:
            is_empty = other.is_active and other.scored < 0 and other.id != self._id
            if is_empty and self._identity.plan in other.plans:
                self._experiment.client.delete_run(other.id)
                self._experiment.refresh(other.id)


def is_up_to_date(run: Logged, identity: Identity, controls: Sequence[Identity]) -> bool:
    return run.own("mirrored") == _basis(identity, controls)


def _basis(identity: Identity, controls: Sequence[Identity]) -> str:
    """Hashes all that a run's description rests on."""
    results = identity.results
    beside = sorted({(one.plan, one.results.last) for one in controls})
    return digest(
        repr([results.scores, results.alarms, results.gates, results.stop_reason]),
        results.last >= results.settings.rounds or results.settings.rounds,
        beside if results.settings.control == "none" else [],
    )
