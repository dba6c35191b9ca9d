"""Finds where MLflow keeps the files of a workspace's or a sweep's runs."""

import sqlite3
from contextlib import closing
from pathlib import Path

from mlflow.utils.file_utils import local_file_uri_to_path

from coevo.addresses import ROOT, local_path
from flows.workspace.servers import tracking_uri
from tasks.stage import LOCAL

ADDRESSES = {
    "experiments": ["artifact_location"],
    "runs": ["artifact_uri"],
    "model_versions": ["source", "storage_location"],
}
ABSOLUTE = f"/{LOCAL}/mlflow-artifacts"  # how the root ends in a database of coevo 0.1


def artifact_root() -> str | None:
    """Gives the root of the runs' files, or None if the server or database has its own."""
    if not tracking_uri().startswith("sqlite:"):
        return None
    folder = local_path(ROOT, tracking_uri())
    return ROOT if folder.parent.name == LOCAL.name else folder.as_uri()


def local_folder(location: str) -> Path | None:
    """Finds the folder of an artifact address, if it is on this machine."""
    if location.startswith("file:"):
        return Path(local_file_uri_to_path(location))
    return local_path(location, tracking_uri()) if location.startswith(ROOT) else None


def make_portable() -> None:
    """Migrates the absolute paths in coevo's own database."""
    database = local_path(ROOT, tracking_uri()).with_name("mlflow.db")
    if artifact_root() != ROOT or not database.exists():
        return
    with closing(sqlite3.connect(database, timeout=30)) as connection, connection:
        connection.create_function("portable", 1, _portable)
        for table, columns in ADDRESSES.items():
            for column in columns:
                connection.execute(
                    f"update {table} set {column} = portable({column}) where {column} like 'file:%'"
                )


def _portable(uri: str) -> str:
    """Rewrites an address as a `coevo:` one, if its files lie beside the database."""
    _, marker, rest = uri.partition(ABSOLUTE)
    run = "".join(Path(rest).parts[:2])
    is_beside = not run or local_path(ROOT + run, tracking_uri()).exists()
    return ROOT + rest if marker and is_beside else uri
