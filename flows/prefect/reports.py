"""Keeps each run's report where the workspace's Prefect server can show it."""

import os
import shutil
from contextlib import suppress

from flows.access.credentials import REPORTS
from flows.prefect.server import PREFECT_ADDRESS, PREFECT_REPORTS
from flows.workspace import REPORT
from flows.workspace.servers import HOST, MLFLOW_PAGE, mlflow_link


def link_to_report(run: str) -> str | None:
    """Links to the report on the workspace's own server, or else to MLflow's copy."""
    own = f"{PREFECT_ADDRESS.read_text()}/api" if PREFECT_ADDRESS.exists() else None
    if os.environ.get("PREFECT_API_URL", "").rstrip("/").replace("localhost", HOST) == own:
        with suppress(OSError):  # a copy that cannot be made must not fail a finished run
            PREFECT_REPORTS.mkdir(exist_ok=True)
            shutil.copyfile(REPORT, PREFECT_REPORTS / f"{run}.html")
            return f"{REPORTS}{run}.html"  # with no host, it works on any port and in a tunnel
    return f"{mlflow_link()}/artifacts/{REPORT}" if MLFLOW_PAGE.exists() else None
