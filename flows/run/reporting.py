"""Leaves a current report at the end of a run."""

import os
from importlib.metadata import version

from coevo_core.hashing import digest
from coevo_core.progress import log
from flows.mlflow.outage import known_outage
from flows.results import history
from flows.results.rounds import Results
from flows.results.verdict import Conclusion
from flows.workspace import DVC_LOCK, PARAMS, REPORT, is_current, write_if_changed
from flows.workspace.servers import MLFLOW_DATABASE, home
from tasks.files import AUDITS
from tasks.stage import LOCAL

REPORTED = LOCAL / "reported"


def leave_report(results: Results, conclusion: Conclusion) -> bool:
    """Writes the report and catches MLflow up, and returns whether there is a report."""
    # Others may change what a server holds, but the workspace's own database shows any change.
    if not os.environ.get("MLFLOW_TRACKING_URI") and is_current(REPORTED, _state(conclusion)):
        return True
    try:
        from flows.report.page import render

        write_if_changed(REPORT, render(results, conclusion))
    except Exception as error:
        log.warning(f"{REPORT} was not renewed ({error!r}); `coevo report` tries again")
        _mirror(results, None)
        return False
    _mirror(results, conclusion)
    is_local = not (os.environ.get("MLFLOW_TRACKING_URI") or known_outage())
    write_if_changed(REPORTED, _state(conclusion) if is_local else "")
    return True


def _mirror(results: Results, conclusion: Conclusion | None) -> None:
    from flows.mlflow.mirror import mirror  # it takes longer than all else in a run with no work

    mirror(results, conclusion)


def _state(conclusion: Conclusion) -> str:
    """Hashes what the report and MLflow are made from, and what they now hold."""
    files = [PARAMS, DVC_LOCK, REPORT, *AUDITS.glob("*"), *home().glob(f"{MLFLOW_DATABASE}*")]
    stats = {str(file): file.stat() for file in files if file.exists()}
    said = [conclusion.verdict, conclusion.reasons, conclusion.cautions]
    stamps = {name: (stat.st_mtime_ns, stat.st_size) for name, stat in stats.items()}
    return digest(stamps, said, [run.name for run in history.kept_runs()], version("coevo"))
