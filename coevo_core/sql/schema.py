"""Describes a database's tables, and narrows them to those that the user lets a model see."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from coevo_core.errors import InputError, suggest

MOST_SUGGESTED = 30


class Column(NamedTuple):
    """`sql` is its name as a query must spell it."""

    name: str
    sql: str
    type: str
    is_primary: bool = False
    is_generated: bool = False


class ForeignKey(NamedTuple):
    columns: tuple[str, ...]
    table: str
    targets: tuple[str, ...]


@dataclass(frozen=True)
class Table:
    """A view is a table with a `definition`."""

    name: str
    sql: str
    columns: tuple[Column, ...]
    keys: tuple[ForeignKey, ...] = ()
    definition: str | None = None

    def column(self, name: str) -> Column | None:
        return next((one for one in self.columns if one.name.lower() == name.lower()), None)


class Link(NamedTuple):
    """Each pair has a column of the child, and the column of the parent that it refers to."""

    child: Table
    parent: Table
    pairs: tuple[tuple[Column, Column], ...]

    @property
    def sql(self) -> str:
        child, parent = self.child.sql, self.parent.sql
        return " AND ".join(f"{child}.{own.sql} = {parent}.{to.sql}" for own, to in self.pairs)


@dataclass(frozen=True)
class Schema:
    engine: str
    tables: tuple[Table, ...]

    def links(self) -> Iterator[Link]:
        """Yields the foreign keys of which both ends are here."""
        by_name = {table.name.lower(): table for table in self.tables}
        for child in self.tables:
            for key in child.keys:
                if parent := by_name.get(key.table.lower()):
                    ends = zip(key.columns, key.targets, strict=True)
                    found = ((child.column(own), parent.column(to)) for own, to in ends)
                    pairs = tuple((own, to) for own, to in found if own and to)
                    if len(pairs) == len(key.columns):
                        yield Link(child, parent, pairs)

    def text(self, with_types: bool) -> str:
        """Lists a table on each line, and then the joins."""

        def spelled(column: Column) -> str:
            return f"{column.sql} {column.type}".strip() if with_types else column.sql

        lines = [f"{one.sql}({', '.join(map(spelled, one.columns))})" for one in self.tables]
        joins = [link.sql for link in self.links()]
        return "\n".join([*lines, *["Joins:"] * bool(joins), *joins])

    def only(self, names: Sequence[str]) -> "Schema":
        """Keeps those tables, or all of them if none is named."""
        wanted = {name.lower() for name in names}
        _require_known("table", names, [table.name for table in self.tables])
        kept = (table for table in self.tables if not wanted or table.name.lower() in wanted)
        return replace(self, tables=tuple(kept))

    def without(self, names: Sequence[str]) -> "Schema":
        """Leaves out columns, each named as TABLE.COLUMN or as COLUMN for all tables that have it.

        What may repeat their values goes too: their table's generated columns and its views.
        """
        pairs = [(table, column) for table in self.tables for column in table.columns]
        known = [f"{table.name}.{one.name}" for table, one in pairs] + [c.name for _, c in pairs]
        _require_known("column", names, known)
        unwanted = {name.lower() for name in names}

        def narrowed(table: Table) -> Table:
            kept = [
                one
                for one in table.columns
                if not {one.name.lower(), f"{table.name}.{one.name}".lower()} & unwanted
            ]
            if len(kept) == len(table.columns):
                return table
            return replace(table, columns=tuple(one for one in kept if not one.is_generated))

        tables = [*map(narrowed, self.tables)]
        private = [new for new, old in zip(tables, self.tables, strict=True) if new is not old]
        for source in private:  # it grows, since a view may read another
            views = [one for one in tables if one.name != source.name and _may_read(one, source)]
            tables = [one for one in tables if one not in views]
            private += views
        return replace(self, tables=tuple(table for table in tables if table.columns))


def _may_read(view: Table, table: Table) -> bool:
    """Looks for the table's name in the definition, where any quote in it may be doubled."""
    name, definition = (
        re.sub("[\"'`]", "", text)
        for text in (table.name.rpartition(".")[2], view.definition or "")
    )
    return bool(view.definition) and name.lower() in definition.lower()


def _require_known(kind: str, names: Sequence[str], known: Sequence[str]) -> None:
    spellings = [*dict.fromkeys(name.lower() for name in known)]
    for name in names:
        if name.lower() not in spellings:
            hint = suggest(name, spellings)
            is_short = len(spellings) <= MOST_SUGGESTED or hint.startswith("Did")
            raise InputError(f"the database has no {kind} '{name}'." + f" {hint}" * is_short)
