"""Keeps a server's secret, and hands it to the user's own browser and processes."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import quote, urlsplit

LOOPBACK = ("127.0.0.1", "localhost")
APPS = "flows.access.apps"
SIGN_IN = "/sign-in"
REPORTS = "/reports/"
REPORTS_FOLDER = "COEVO_REPORTS_FOLDER"  # the variable that names it to Prefect's server
SECRET_FILE = "COEVO_SECRET_FILE"  # the variable that names it to a server


def new_secret() -> str:
    """Makes one for each start, since an open page sends the last to the port's next owner."""
    return os.environ.get("PREFECT_SERVER_API_AUTH_STRING") or secrets.token_urlsafe(24)


@contextmanager
def kept(secret: str, path: Path) -> Iterator[None]:
    """Keeps the secret in a file that only this user can read, while its server runs."""
    path.unlink(missing_ok=True)
    with open(path, "x", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        file.write(secret)
    try:
        yield
    finally:
        path.unlink(missing_ok=True)


def secret_of(address: str) -> str:
    """Returns the secret of the server at this address, if this user's coevo runs it."""
    with suppress(ValueError):  # it is no address
        if (url := urlsplit(address)).hostname in LOOPBACK:
            return next(_secrets_on(url.port), "")
    return ""


def prefect_credentials(api: str) -> dict[str, str]:
    return {"PREFECT_API_AUTH_STRING": secret} if (secret := secret_of(api)) else {}


def mlflow_credentials(uri: str) -> dict[str, str]:
    if secret := secret_of(uri):
        return {"MLFLOW_TRACKING_USERNAME": "coevo", "MLFLOW_TRACKING_PASSWORD": secret}
    return {}


def sign_in_link(address: str, mlflow: str = "", experiment: str = "") -> str:
    """Makes a link with the secret after the #, where no log sees it.

    Prefect's link signs in to `mlflow` too.

    MLflow's link leads on to the runs of the `experiment`, in the view that coevo saved there.
    """
    if not (secret := secret_of(address)):
        view = "workflowType=machine_learning&viewStateShareKey=coevo"
        return f"{address}/#/experiments/{experiment}/runs?{view}" if experiment else address
    also = f"?mlflow={urlsplit(mlflow).port}" if secret_of(mlflow) == secret else ""
    options = f"?experiment={experiment}" if experiment else also
    return f"{address}{SIGN_IN}{options}#{quote(secret, safe='')}"


def _secrets_on(port: int | None) -> Iterator[str]:
    """Reads the secret through the server's process, since a port may be anyone's."""
    import psutil

    for process in psutil.process_iter():
        with suppress(psutil.Error, OSError, KeyError):
            words = process.cmdline() if process.uids().real == os.getuid() else []
            if f"--port={port}" in words and any(word.startswith(APPS) for word in words):
                yield Path(process.environ()[SECRET_FILE]).read_text()
