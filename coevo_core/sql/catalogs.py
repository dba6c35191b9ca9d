"""Reads the tables, columns and keys of a database from its engine's own catalog."""

import re
import sqlite3
from collections.abc import Iterator
from contextlib import suppress
from functools import cache, partial
from itertools import groupby
from pathlib import Path
from typing import Any

from coevo_core.sandbox.queries import SQLITE
from coevo_core.sql.copies import connected, engine_of, private_copy
from coevo_core.sql.schema import Column, ForeignKey, Schema, Table
from coevo_core.sql.text import quoted

_SQLITE_TABLES = r"""
    SELECT name, type, sql FROM sqlite_master
    WHERE type IN ('table', 'view') AND name NOT LIKE 'sqlite\_%' ESCAPE '\' ORDER BY rowid
"""
_SQLITE_COLUMNS = "SELECT name, type, pk, hidden FROM pragma_table_xinfo(?) ORDER BY cid"
_SQLITE_KEYS = 'SELECT id, "table", "from", "to" FROM pragma_foreign_key_list(?) ORDER BY id, seq'
_SQLITE_PRIMARY = "SELECT name FROM pragma_table_info(?) WHERE pk ORDER BY pk"
# A search index keeps its data in tables with these endings.
_SHADOW = r"_(?:data|idx|content|docsize|config|segments|segdir|stat|node|parent|rowid)"
_DUCKDB_COLUMNS = """
    SELECT schema_name, table_name, column_name, data_type, is_generated
    FROM duckdb_columns() WHERE NOT internal ORDER BY schema_name, table_name, column_index
"""
_DUCKDB_VIEWS = "SELECT schema_name, view_name, sql FROM duckdb_views() WHERE NOT internal"
_DUCKDB_KEYS = """
    SELECT schema_name, table_name, constraint_column_names, referenced_table,
        referenced_column_names
    FROM duckdb_constraints() WHERE constraint_type IN ('PRIMARY KEY', 'FOREIGN KEY')
    ORDER BY constraint_index
"""


def read_schema(path: Path) -> Schema:
    engine = engine_of(path)
    with private_copy(path) as copy, connected(engine, copy, read_only=True) as connection:
        spell = cache(partial(_spelled, connection))
        read = _sqlite_tables if engine == SQLITE else _duckdb_tables
        return Schema(engine, tuple(read(connection, spell)))


def _sqlite_tables(connection: sqlite3.Connection, spell: Any) -> Iterator[Table]:
    listed = connection.execute(_SQLITE_TABLES).fetchall()
    virtual = [name for name, _, sql in listed if sql.upper().startswith("CREATE VIRTUAL")]
    for name, kind, sql in listed:
        if any(re.fullmatch(f"{re.escape(one)}(?:{_SHADOW})?", name) for one in virtual):
            continue
        try:
            found = connection.execute(_SQLITE_COLUMNS, [name]).fetchall()
        except sqlite3.OperationalError:
            continue  # a view of a table that has been dropped
        columns = (
            Column(own, spell(own), of, bool(key), bool(made)) for own, of, key, made in found
        )
        keys = tuple(_sqlite_keys(connection, name))
        yield Table(name, spell(name), tuple(columns), keys, sql if kind == "view" else None)


def _sqlite_keys(connection: sqlite3.Connection, table: str) -> Iterator[ForeignKey]:
    rows = connection.execute(_SQLITE_KEYS, [table]).fetchall()
    for (_, parent), pairs in groupby(rows, key=lambda row: row[:2]):
        _, _, columns, targets = zip(*pairs, strict=True)
        if None in targets:
            targets = tuple(name for (name,) in connection.execute(_SQLITE_PRIMARY, [parent]))
        if len(targets) == len(columns):
            yield ForeignKey(columns, parent, targets)


def _duckdb_tables(connection: Any, spell: Any) -> Iterator[Table]:
    columns, views, constraints = (
        connection.execute(sql).fetchall() for sql in (_DUCKDB_COLUMNS, _DUCKDB_VIEWS, _DUCKDB_KEYS)
    )
    definitions = {(schema, name): sql for schema, name, sql in views}
    for (schema, name), rows in groupby(columns, key=lambda row: row[:2]):
        within = [] if schema == "main" else [schema]
        keys = [row[2:] for row in constraints if row[:2] == (schema, name)]
        primary = {column for own, parent, _ in keys if not parent for column in own}
        yield Table(
            ".".join([*within, name]),
            ".".join(map(spell, [*within, name])),
            tuple(Column(own, spell(own), of, own in primary, made) for *_, own, of, made in rows),
            tuple(
                ForeignKey(tuple(own), ".".join([*within, parent]), tuple(targets))
                for own, parent, targets in keys
                if parent
            ),
            definitions.get((schema, name)),
        )


def _spelled(connection: Any, name: str) -> str:
    """Quotes a name unless the engine reads it bare, which spares us its list of keywords."""
    import duckdb

    if re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name):
        table = f"WITH {quoted(name)} AS (SELECT 'x' AS {quoted(name)})"
        with suppress(sqlite3.Error, duckdb.Error):
            probe = f"{table} SELECT {name}, max({name}.{name}) FROM {name} GROUP BY {name}"
            if connection.execute(probe).fetchall() == [("x", "x")]:
                return name
    return quoted(name)
