"""Runs read-only SQL over the tables of all rounds."""

import io
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import MISSING, fields
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq
from pyarrow.fs import LocalFileSystem

from coevo_core.errors import InputError
from coevo_core.records import Audit
from flows.pipeline import Node
from tasks.files import AUDITS, TABLES, Table
from tasks.parquet import schema_of

VIEWS: dict[str, type[Any]] = {table.view: table.record for table in TABLES} | {"audits": Audit}
# Arrow reads the files, so DuckDB needs no access to the disk or the network.
SEALED: dict[str, Any] = {
    "enable_external_access": False,
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "python_enable_replacements": False,
    "lock_configuration": True,
}
# An audit outlives the run whose questions it checked.
OWN_AUDITS = "from audits semi join curriculum using (round, question_id, text, label)"


class Tables:
    """Offers the tables that these stages have written, and the audits of their questions."""

    def __init__(self, nodes: Iterable[Node], place: Callable[[Path], Path] = Path) -> None:
        self._database = duckdb.connect(config=SEALED)
        self._datasets: dict[str, ds.Dataset] = {}
        written = [
            (file, place(file.path(node.round)))
            for node in nodes
            for file in node.stage.outputs
            if isinstance(file, Table)
        ]
        # In DVC's cache, two tables with the same rows are one file.
        files = [(table.view, path) for table, path in written if path.exists()]
        files += [("audits", path) for path in sorted(AUDITS.glob("*.parquet"))]
        for view, record in (VIEWS | {table.view: table.record for table, _ in written}).items():
            own = [str(Path.cwd() / path) for name, path in files if name == view]
            self._datasets[view] = _dataset(own, record)
            self._database.register(view, self._datasets[view])
        self._database.register("audits", self._database.sql(OWN_AUDITS).to_arrow_table())

    def pick(self, view: str, column: str, values: Sequence[str]) -> None:
        """Offers the view's rows that hold one of those values as the view `picked`.

        Arrow's threads would read a whole table ahead of a query that wants only a few rows.
        """
        wanted = ds.field(column).isin(pa.array(values, pa.string()))
        rows = self._datasets[view].to_table(filter=wanted, use_threads=False, batch_readahead=0)
        self._database.register("picked", rows)

    def select(self, sql: str, *values: object) -> tuple[list[str], list[dict[str, Any]]]:
        """Returns the columns and the rows of a query."""
        with self._result(sql, values) as (columns, result):
            return columns, [dict(zip(columns, row, strict=True)) for row in result.fetchall()]

    def rows(self, sql: str, *values: object) -> list[dict[str, Any]]:
        return self.select(sql, *values)[1]

    def parquet(self, sql: str) -> bytes:
        with self._result(sql, ()) as (columns, result):
            pq.write_table(result.to_arrow_table().rename_columns(columns), file := io.BytesIO())
            return file.getvalue()

    @contextmanager
    def _result(self, sql: str, values: Sequence[object]) -> Iterator[tuple[list[str], Any]]:
        try:
            statements = self._database.extract_statements(sql)
            if [statement.type for statement in statements] != [duckdb.StatementType.SELECT]:
                raise InputError("a query is one SELECT statement; the tables are read-only")
            result = self._database.execute(sql, values)
            yield _distinct([column[0] for column in result.description]), result
        except (duckdb.Error, pa.ArrowException) as error:
            raise InputError(str(error)) from None


def _dataset(paths: Sequence[str], record: type[Any]) -> ds.Dataset:
    """Joins the files, in which a column that an earlier coevo lacked reads as its default."""
    partitions = []
    for path in paths:
        known = ds.scalar(True)
        with suppress(OSError, pa.ArrowException):  # only a query that reads the file should fail
            stored = pq.read_schema(path).names
            for field in fields(record):
                if field.name not in stored and field.default not in (None, MISSING):
                    known &= ds.field(field.name) == field.default
        partitions.append(known)
    unbuffered = ds.ParquetFileFormat(pre_buffer=False)  # or it keeps all that it reads of a file
    return ds.FileSystemDataset.from_paths(
        paths, schema_of(record), unbuffered, LocalFileSystem(), partitions
    )


def _distinct(names: list[str]) -> list[str]:
    """Numbers the names that a join repeats, which a JSON object cannot."""
    columns: list[str] = []
    for name in names:
        column, copy = name, 0
        while column in columns:
            copy += 1
            column = f"{name}_{copy}"
        columns.append(column)
    return columns
