"""Gives MLflow's names and addresses in forms that are safe to show."""

import os
import re
from urllib.parse import unquote

from flows.workspace.servers import USER_INFO, home, public_uri, tracking_uri


def safe_name(name: str) -> str:
    return re.sub(r"[^\w.\-]+", "_", name.replace("@", "_at_"), flags=re.ASCII)


def experiment_name() -> str:
    return safe_name(home().name)


def is_embedded() -> bool:
    return tracking_uri().startswith("sqlite:")


def without_passwords(text: str) -> str:
    """Removes the password from any address, and MLflow's own wherever it is quoted."""
    text = USER_INFO.sub("", text.replace(tracking_uri(), public_uri()))
    in_uri = "".join(USER_INFO.findall(tracking_uri())).removesuffix("@").partition(":")[2]
    for secret in {in_uri, unquote(in_uri), os.environ.get("MLFLOW_TRACKING_PASSWORD", "")} - {""}:
        text = re.sub(rf"(?<!\w){re.escape(secret)}(?!\w)", "***", text)
    return text
