"""Leaves a current report at the end of a run."""

import os

from coevo_core.hashing import digest
from coevo_core.progress import log
from flows.mlflow.outage import known_outage
from flows.results.rounds import Results
from flows.results.verdict import Conclusion
from flows.workspace import DVC_LOCK, REPORT, is_current, write_if_changed
from flows.workspace.servers import MLFLOW_DATABASE, home
from tasks.stage import LOCAL

MIRRORED = LOCAL / "mirrored"


def leave_report(results: Results, conclusion: Conclusion) -> bool:
    """Writes the report and catches MLflow up, and returns whether there is a report."""
    try:
        from flows.report.page import render

        write_if_changed(REPORT, render(results, conclusion))
    except Exception as error:
        log.warning(f"{REPORT} was not renewed ({error!r}); `coevo report` tries again")
        _mirror(results, None)
        return False
    # Others may change what a server holds, but the workspace's own database shows any change.
    if os.environ.get("MLFLOW_TRACKING_URI"):
        _mirror(results, conclusion)
    elif not is_current(MIRRORED, _state()):
        _mirror(results, conclusion)
        write_if_changed(MIRRORED, "" if known_outage() else _state())
    return True


def _mirror(results: Results, conclusion: Conclusion | None) -> None:
    from flows.mlflow.mirror import mirror  # it takes longer than all else in a run with no work

    mirror(results, conclusion)


def _state() -> str:
    files = sorted(home().glob(f"{MLFLOW_DATABASE}*"))
    database = [(str(file), file.stat().st_mtime_ns, file.stat().st_size) for file in files]
    return digest(database, REPORT.read_text(encoding="utf-8"), DVC_LOCK.read_text())
