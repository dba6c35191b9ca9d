"""Mirrors the files in MLflow. Mirroring twice adds nothing, so it can always be replayed."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock

from coevo_core.errors import InputError
from coevo_core.progress import log
from flows import workspace
from flows.mlflow.client import LONG, Client
from flows.mlflow.experiment import Experiment
from flows.mlflow.matching import find_run
from flows.mlflow.outage import despite_outage
from flows.mlflow.rounds import Rounds
from flows.mlflow.run import MirroredRun, is_up_to_date
from flows.mlflow.status import close_others
from flows.pipeline import Pipeline
from flows.results import history
from flows.results.identity import Identity, kept_identity, present_identity
from flows.results.rounds import Results
from flows.results.timings import FINISHED, close_abandoned, invocations_of
from flows.results.verdict import Conclusion
from flows.workspace.servers import home
from tasks.stage import LOCAL


def mirror(results: Results, reported: Conclusion | None = None, insist: bool = True) -> None:
    """Logs the present run and any kept one that MLflow lacks.

    `reported` is the conclusion of a report that has just been written, which is logged too.
    """
    despite_outage(lambda: _mirror(_present(results), reported), insist)


def announce(results: Results) -> None:
    """Shows only that the run exists, and its status."""

    def update() -> None:
        run = MirroredRun(experiment := Experiment(Client()), _present(results))
        run.show_state()
        close_others(experiment, run.logged)
        experiment.rename_runs()

    despite_outage(update, insist=False)


def catch_up() -> None:
    """Mirrors what has run, and makes no run of settings that have only been written down."""
    despite_outage(_catch_up, insist=True)


def open_experiment() -> str:
    """Catches up, and returns the id of this folder's experiment, or nothing in an outage."""
    found = ""

    def update() -> None:
        nonlocal found
        found = Experiment(Client()).id
        if not (workspace.SWEEP.exists() or workspace.is_busy()):
            _catch_up()

    despite_outage(update, insist=True)
    return found


def _catch_up() -> None:
    workspace.enter()  # so that a user's recipe imports in the process that outlives DVC
    present = _present(Results(Pipeline(workspace.Params.read())))
    own = [one.status for one in invocations_of(present.plan)]
    has_run = present.results.is_complete or own[-1:] not in ([], [FINISHED])
    _mirror(present, with_present=has_run)


def _present(results: Results) -> Identity:
    close_abandoned()
    return present_identity(results)


def _mirror(
    present: Identity, reported: Conclusion | None = None, with_present: bool = True
) -> None:
    """Logs all figures and statuses before any file, so a failing upload holds none up."""
    with _alone(client := Client()):
        experiment, kept = Experiment(client), list(_kept_identities())
        controls = [one for one in (*kept, present) if one.results.settings.control != "none"]
        runs = []
        for identity in kept:
            if _is_behind(experiment, identity, present, controls):
                runs.append(run := MirroredRun(experiment, identity, controls))
                run.log_figures()
        if own := with_present and MirroredRun(experiment, present, controls):
            runs.append(own)
            own.log_figures(reported)
        close_others(experiment, own.logged if own else None)
        experiment.rename_runs()
        rounds = Rounds(experiment)
        for run in runs:
            run.log_files(rounds, with_report=bool(reported) and run is own)
        experiment.rename_runs()
        rounds.settle()


def _is_behind(
    experiment: Experiment, kept: Identity, present: Identity, controls: Sequence[Identity]
) -> bool:
    """Tells whether MLflow lacks part of a kept run that was neither deleted nor continued."""
    if not (run := find_run(experiment, kept)):
        return True
    if not run.is_active or run.scored > kept.results.last or is_up_to_date(run, kept, controls):
        return False
    return run != find_run(experiment, present)


@contextmanager
def _alone(client: Client) -> Iterator[None]:
    """Takes a lock, because two commands that mirrored at once would each add what is missing."""
    (home() / LOCAL).mkdir(exist_ok=True)
    lock, seconds = FileLock(home() / LOCAL / "mlflow-lock"), LONG * client.patience
    if workspace.is_held(lock):
        log.info(f"waiting up to {seconds} seconds for another command that updates MLflow")
    with lock.acquire(seconds):
        yield


def _kept_identities() -> Iterator[Identity]:
    for run in history.kept_runs() if home() == Path.cwd() else ():
        with suppress(InputError):  # its recipe is gone
            if run.results.last >= 0 and not run.results.lacks_files:
                yield kept_identity(run.results, run.lock)
