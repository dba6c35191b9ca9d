"""These factories give uvicorn Prefect's and MLflow's own apps, each behind the gate."""

import os
from pathlib import Path
from typing import Any

from flows.access.credentials import REPORTS, REPORTS_FOLDER, SECRET_FILE
from flows.access.gate import App, Gate
from flows.access.reports import Reports


def prefect() -> App:
    os.environ["PREFECT_SERVER_API_AUTH_STRING"] = _secret()
    from prefect.server.api.server import create_app

    pages = Gate(create_app(final=True), "Prefect")
    # A plain link cannot send the password that Prefect's pages store, so the browser keeps one.
    reports = Gate(Reports(Path(os.environ[REPORTS_FOLDER])), "Prefect", _secret())

    async def either(scope: Any, receive: Any, send: Any) -> None:
        is_report = scope["type"] == "http" and scope["path"].startswith(REPORTS)
        await (reports if is_report else pages)(scope, receive, send)

    return either


def mlflow() -> Gate:
    """Sets up what `mlflow server` would, since that command takes no middleware."""
    from mlflow.server import constants
    from mlflow.server.fastapi_app import app
    from mlflow.server.handlers import initialize_backend_stores

    store, artifacts = os.environ.pop("MLFLOW_BACKEND_STORE_URI"), "mlflow-artifacts:/"
    os.environ.update(
        {
            constants.BACKEND_STORE_URI_ENV_VAR: store,
            constants.REGISTRY_STORE_URI_ENV_VAR: store,
            constants.ARTIFACT_ROOT_ENV_VAR: artifacts,
            constants.ARTIFACTS_DESTINATION_ENV_VAR: "mlartifacts",
            constants.SERVE_ARTIFACTS_ENV_VAR: "true",
        }
    )
    initialize_backend_stores(store, store, artifacts)
    return Gate(app, "MLflow", _secret())


def _secret() -> str:
    return Path(os.environ[SECRET_FILE]).read_text()
