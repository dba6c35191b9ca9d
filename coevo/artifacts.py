"""MLflow's plugin for `coevo:` addresses, which lead to the files beside its own database.

MLflow would record absolute paths, and those break when a workspace is moved or copied.
"""

from pathlib import Path
from urllib.parse import unquote, urlparse

from mlflow.store.artifact.local_artifact_repo import LocalArtifactRepository

ROOT = "coevo:/mlflow-artifacts"


class WorkspaceArtifacts(LocalArtifactRepository):
    def __init__(
        self, artifact_uri: str, tracking_uri: str | None = None, registry_uri: str | None = None
    ) -> None:
        from mlflow import get_tracking_uri  # MLflow loads its plugins before it has this

        database = registry_uri or tracking_uri or get_tracking_uri()
        super().__init__(local_path(artifact_uri, database).as_uri(), tracking_uri, registry_uri)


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
