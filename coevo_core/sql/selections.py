"""Names a part of a schema: the tables and columns that a query uses, or that a selector lists.

A selection holds TABLE for each of its tables, and TABLE.COLUMN for each of its columns.
"""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

from coevo_core.sql.schema import Column, Schema, Table
from coevo_core.sql.text import names_in

Selection = frozenset[str]


def used_by(query: str, schema: Schema) -> Selection:
    """A column counts for every table of the query that has one of its name."""
    return frozenset(_named(schema.tables, names_in(query)))


def read_selection(text: str, schema: Schema) -> Selection:
    """Reads a line for each table, as `spelled` writes it, and passes over unknown names."""
    lines = (re.split(r"[(:]", line, maxsplit=1) for line in text.splitlines())
    return frozenset(
        name
        for head, *rest in lines
        for table in schema.tables
        if names_in(table.sql) <= (own := names_in(head))
        for name in _named([table], own | names_in("".join(rest)))
    )


def spelled(selection: Collection[str], schema: Schema) -> str:
    tables = (table for table in schema.tables if table.name in selection)
    return "\n".join(
        f"{one.sql}({', '.join(c.sql for c in one.columns if _key(one, c) in selection)})"
        for one in tables
    )


def narrowed(schema: Schema, selection: Collection[str]) -> Schema:
    """Keeps the selection with the keys that join its tables, or all if it is empty."""
    tables = tuple(table for table in schema.tables if table.name in selection)
    kept = {*selection}
    for link in replace(schema, tables=tables).links():
        kept |= {_key(link.child, own) for own, _ in link.pairs}
        kept |= {_key(link.parent, to) for _, to in link.pairs}

    def part_of(table: Table) -> Table:
        columns = tuple(one for one in table.columns if _key(table, one) in kept)
        return replace(table, columns=columns or table.columns[:1])

    return replace(schema, tables=tuple(map(part_of, tables))) if tables else schema


def shortlist(schema: Schema, matching: Sequence[Table], characters: int, typed: bool) -> Schema:
    """Takes the matching tables in order and then those that they join, as many as fit."""
    names = {table.name for table in matching[:2]}
    links = [(link.child, link.parent) for link in schema.links()]
    joined = [to for pair in links for own, to in (pair, pair[::-1]) if own.name in names]
    chosen: list[Table] = []
    for table in dict.fromkeys([*matching[:2], *joined, *matching[2:]] or schema.tables):
        if not chosen or len(replace(schema, tables=(*chosen, table)).text(typed)) <= characters:
            chosen.append(table)
    return schema.only([table.name for table in chosen])


def _named(tables: Sequence[Table], names: Collection[str]) -> Iterator[str]:
    for table in tables:
        if table.name.rpartition(".")[2].lower() in names:
            yield table.name
            yield from (_key(table, one) for one in table.columns if one.name.lower() in names)


def _key(table: Table, column: Column) -> str:
    return f"{table.name}.{column.name}"
