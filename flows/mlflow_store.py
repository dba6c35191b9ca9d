"""Where MLflow keeps the files of a workspace's runs."""

import sqlite3
from contextlib import closing

from coevo.artifacts import ROOT, local_path
from flows.servers import home, tracking_uri
from tasks.stage import LOCAL

ADDRESSES = {
    "experiments": ["artifact_location"],
    "runs": ["artifact_uri"],
    "model_versions": ["source", "storage_location"],
}
ABSOLUTE = f"/{LOCAL}/mlflow-artifacts"  # how the root ends in a database of coevo 0.1


def artifact_root() -> str | None:
    """Returns None for a server or a database that is no file, which has a root of its own."""
    if not tracking_uri().startswith("sqlite:"):
        return None
    folder = local_path(ROOT, tracking_uri())
    return ROOT if folder.parent == home() / LOCAL else folder.as_uri()


def make_portable() -> None:
    """Migrates the absolute paths in the workspace's own database, wherever they lead."""
    if not (database := home() / LOCAL / "mlflow.db").exists():
        return
    with closing(sqlite3.connect(database, timeout=30)) as connection, connection:
        for table, columns in ADDRESSES.items():
            for column in columns:
                connection.execute(
                    f"update {table} set {column} = "
                    f":root || substr({column}, instr({column}, :old) + length(:old)) "
                    f"where {column} like 'file:%' and instr({column}, :old)",
                    {"root": ROOT, "old": ABSOLUTE},
                )
