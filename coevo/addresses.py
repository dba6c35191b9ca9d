"""Resolves the `coevo:` addresses of a workspace's files in MLflow, which hold no absolute path."""

from pathlib import Path
from urllib.parse import unquote, urlparse

ROOT = "coevo:/mlflow-artifacts"


def local_path(uri: str, database: str) -> Path:
    """Finds a `coevo:` address from the `sqlite:` address of the database.

    Through the server of `coevo ui`, the database is that of the workspace in the working folder.
    """
    if database.startswith("sqlite:"):
        folder = Path(unquote(database.removeprefix("sqlite:///"))).resolve().parent
    else:
        own = [root / ".coevo" for root in (Path.cwd(), *Path.cwd().parents)]
        folder = next(filter(Path.is_dir, own), own[0])
    return folder / urlparse(uri).path.lstrip("/")
