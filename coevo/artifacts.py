"""This MLflow plugin leads `coevo:` addresses to the files beside MLflow's own database.

MLflow would record absolute paths, and those break when a workspace is moved or copied. Only
MLflow may import this module: imported first, it would be half made when MLflow looks for it.
"""

from mlflow.store.artifact.local_artifact_repo import LocalArtifactRepository

from coevo.addresses import local_path


class WorkspaceArtifacts(LocalArtifactRepository):
    def __init__(
        self, artifact_uri: str, tracking_uri: str | None = None, registry_uri: str | None = None
    ) -> None:
        from mlflow import get_tracking_uri  # MLflow loads its plugins before it has this

        database = registry_uri or tracking_uri or get_tracking_uri()
        super().__init__(local_path(artifact_uri, database).as_uri(), tracking_uri, registry_uri)
