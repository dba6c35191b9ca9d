"""Runs one SQL query in a cell, and sums up its rows so that they need not leave it."""

import hashlib
import math
import random
import sqlite3
from collections.abc import Iterator, Mapping
from decimal import Decimal
from itertools import islice
from pathlib import Path
from typing import Any

SQLITE, DUCKDB = "SQLite", "DuckDB"
PLACES, DIGITS = 6, 12  # of a number, when rows are compared
LONGEST_VALUE = 40  # characters of a text in a sampled row
OPAQUE = b""  # stands for a sampled value that no question could quote
DUCKDB_OPTIONS: dict[str, Any] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "python_enable_replacements": False,
    "threads": 1,  # so that rows come in one order, and sums round alike
}
# The order matters: each of the last two forbids the settings before it.
DUCKDB_SETUP = """
    SELECT setseed(0);
    SET temp_directory = '';
    SET enable_external_access = false;
    SET lock_configuration = true
"""
_READING = {
    sqlite3.SQLITE_SELECT,
    sqlite3.SQLITE_READ,
    sqlite3.SQLITE_FUNCTION,
    sqlite3.SQLITE_RECURSIVE,
}
_REFUSED_FUNCTIONS = {"load_extension", "fts3_tokenizer"}


class QueryError(Exception):
    """The query is not allowed, or it has passed a limit."""


def summary(
    engine: str, path: str, query: str, most_rows: int, sampled: int, megabytes: int
) -> tuple[Any, ...]:
    """Returns the fields of a `Result`, with the first `sampled` rows."""
    cursor = (_sqlite if engine == SQLITE else _duckdb)(path, query, megabytes)
    hashes, sample, is_blank = list[bytes](), list[tuple[object, ...]](), True
    for row in islice(_rows(cursor), most_rows + 1):
        hashes.append(hashlib.sha256(ascii(_compared(row)).encode()).digest())
        is_lone_zero = len(hashes) == 1 and row == (0,)
        is_blank = is_blank and (is_lone_zero or all(value is None for value in row))
        if len(sample) < sampled:
            sample.append(tuple(map(_quotable, row)))
    if len(hashes) > most_rows:
        raise QueryError(f"it returns over {most_rows:,} rows")
    bag, sequence = (hashlib.sha256(b"".join(own)).hexdigest() for own in (sorted(hashes), hashes))
    return len(hashes), bag, sequence, is_blank, sample


def _sqlite(path: str, query: str, megabytes: int) -> sqlite3.Cursor:
    connection = sqlite3.connect(f"{Path(path).as_uri()}?mode=ro&immutable=1", uri=True)
    connection.text_factory = lambda text: text.decode(errors="surrogateescape")
    connection.execute("PRAGMA temp_store = MEMORY")
    connection.execute(f"PRAGMA hard_heap_limit = {megabytes << 20}")
    # A cell's generator always starts alike, and SQLite's own does not.
    connection.create_function("random", 0, lambda: random.getrandbits(64) - 2**63)
    connection.create_function("randomblob", 1, random.randbytes)
    connection.set_authorizer(_authorise)
    cursor = connection.execute(query)
    if cursor.description is None:
        raise QueryError("only one SELECT is allowed")
    return cursor


def _authorise(action: int, table: str | None, name: str | None, *_: object) -> int:
    # SQLite asks this as it sets up a function such as json_each, and then writes nothing.
    if (action, table) == (sqlite3.SQLITE_UPDATE, "sqlite_master"):
        return sqlite3.SQLITE_IGNORE
    is_refused = action == sqlite3.SQLITE_FUNCTION and name in _REFUSED_FUNCTIONS
    return sqlite3.SQLITE_OK if action in _READING and not is_refused else sqlite3.SQLITE_DENY


def _duckdb(path: str, query: str, megabytes: int) -> Any:
    import duckdb

    options = DUCKDB_OPTIONS | {"memory_limit": f"{megabytes // 2}MB"}
    connection = duckdb.connect(path, read_only=True, config=options)
    connection.execute(DUCKDB_SETUP)
    if [one.type for one in connection.extract_statements(query)] != [duckdb.StatementType.SELECT]:
        raise QueryError("only one SELECT is allowed")
    return connection.execute(query)


def _rows(cursor: Any) -> Iterator[tuple[object, ...]]:
    while some := cursor.fetchmany(64):
        yield from some


def _compared(value: object) -> object:
    """Spells equal values alike, such as 2, 2.0 and 2.0000001."""
    match value:
        case int():
            return int(value)
        case float() | Decimal() if math.isfinite(value):
            rounded = float(f"{round(float(value), PLACES):.{DIGITS}g}")
            if value == int(value):
                return int(value)
            return int(rounded) if rounded.is_integer() else rounded
        case list() | tuple():
            return [*map(_compared, value)]
        case Mapping():
            return [_compared(pair) for pair in value.items()]
        case None | bytes():
            return value
    return str(value)


def _quotable(value: object) -> object:
    match value:
        case bool() | bytes() | list() | tuple() | Mapping():
            return OPAQUE
        case None | int():
            return value
        case float() | Decimal():
            return float(value) if math.isfinite(value) else OPAQUE
    text = str(value)
    is_plain = text.isprintable() and text == text.strip() and 0 < len(text) <= LONGEST_VALUE
    return text if is_plain else OPAQUE
