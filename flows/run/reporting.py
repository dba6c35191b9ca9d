"""Leaves a current report at the end of a run."""

from coevo_core.progress import log
from flows.results.rounds import Results
from flows.results.verdict import Conclusion
from flows.workspace import REPORT, write_if_changed


def leave_report(results: Results, conclusion: Conclusion) -> bool:
    """Writes the report and catches MLflow up, and returns whether there is a report."""
    from flows.mlflow.mirror import mirror

    try:
        from flows.report.page import render

        write_if_changed(REPORT, render(results, conclusion))
    except Exception as error:
        log.warning(f"{REPORT} was not renewed ({error!r}); `coevo report` tries again")
        mirror(results)
        return False
    mirror(results, conclusion)
    return True
