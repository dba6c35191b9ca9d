"""Copies the user's database. No engine opens the original, so none can change or lock it."""

import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from coevo_core.errors import InputError, first_line
from coevo_core.sandbox.queries import DUCKDB, DUCKDB_OPTIONS, DUCKDB_SETUP, SQLITE

TRIES = 3
# These hold changes that are committed and not yet in the file, or in it and not yet committed.
_LOGS = ("-wal", "-journal", ".wal")


def engine_of(path: Path) -> str:
    """Tells the engine from the file's first bytes, whatever its name."""
    if not path.is_file():
        raise InputError(f"{path} is not a file")
    try:
        with path.open("rb") as file:
            header = file.read(16)
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}") from None
    if header == b"SQLite format 3\0":
        return SQLITE
    if header[8:12] == b"DUCK":
        return DUCKDB
    raise InputError(
        f"{path} is no SQLite or DuckDB database. Load a dump or a CSV file into one first, and "
        "decrypt an encrypted one."
    )


def logs_of(path: Path) -> list[Path]:
    """Lists the files beside a database that are part of its content."""
    logs = (Path(f"{path.resolve()}{ending}") for ending in _LOGS)
    return [log for log in logs if log.is_file() and log.stat().st_size]


def state_of(path: Path) -> tuple[tuple[Path, int, int], ...]:
    """Returns what changes when a program writes to the database."""
    files = (path.resolve(), *logs_of(path))
    return tuple((file, file.stat().st_size, file.stat().st_mtime_ns) for file in files)


@contextmanager
def private_copy(path: Path) -> Iterator[Path]:
    """Yields one file with all that was committed, in a folder that only this user can open."""
    engine = engine_of(path)
    with TemporaryDirectory(prefix="coevo-sql-") as folder:
        # DuckDB's views may name the database, which is called after its file.
        copy = Path(folder, path.resolve().name)
        if not any(_copied(path, copy.parent) for _ in range(TRIES)):
            raise InputError(f"{path} keeps changing; stop what writes to it, or use a backup")
        with connected(engine, copy) as connection:
            connection.execute("PRAGMA journal_mode = DELETE" if engine == SQLITE else "CHECKPOINT")
        copy.chmod(0o444)  # under root, a cell is another user
        yield copy


@contextmanager
def connected(engine: str, copy: Path, read_only: bool = False) -> Iterator[Any]:
    """Opens a copy in this process, for coevo's own statements alone."""
    import duckdb

    try:
        connection = (
            sqlite3.connect(f"{copy.as_uri()}?mode={'ro' if read_only else 'rw'}", uri=True)
            if engine == SQLITE
            else duckdb.connect(copy, read_only, DUCKDB_OPTIONS)
        )
        with closing(connection):
            if engine == DUCKDB:
                connection.execute(DUCKDB_SETUP)
            yield connection
    except (sqlite3.Error, duckdb.Error) as error:
        raise InputError(f"{engine} cannot read {copy.name}: {first_line(error)}") from None


def _copied(path: Path, folder: Path) -> bool:
    """Says whether the files stayed the same while they were copied."""
    for earlier in folder.iterdir():
        earlier.unlink()
    try:
        state = state_of(path)
        for file, _, _ in state:
            shutil.copyfile(file, folder / file.name)
        return state_of(path) == state
    except FileNotFoundError:
        return False
    except OSError as error:
        raise InputError(
            f"{path} cannot be copied to {folder.parent}, which TMPDIR chooses: {error.strerror}"
        ) from None
