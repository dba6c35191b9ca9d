"""Prefect's and MLflow's own apps behind the gate, as factories for uvicorn."""

import os
from pathlib import Path

from flows.access.credentials import SECRET_FILE
from flows.access.gate import Gate


def prefect() -> Gate:
    os.environ["PREFECT_SERVER_API_AUTH_STRING"] = _secret()
    from prefect.server.api.server import create_app

    return Gate(create_app(final=True), "Prefect")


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
