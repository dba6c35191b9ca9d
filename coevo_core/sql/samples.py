"""Takes real values from each table, and sorts its columns by what can be asked of them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

from coevo_core.progress import log
from coevo_core.sandbox.queries import OPAQUE
from coevo_core.sql.runner import Runner
from coevo_core.sql.schema import Column, Schema, Table
from coevo_core.sql.wording import words

ROWS = 200
WIDEST = 50  # columns of a table that are sampled, so that its rows fit the sandbox's channel


@dataclass(frozen=True)
class Sample:
    """It has the values of a table's first rows, by column."""

    table: Table
    values: dict[Column, Sequence[Any]]

    @cached_property
    def texts(self) -> list[Column]:
        return [one for one in self._only(str) if one not in self.ids]

    @cached_property
    def ids(self) -> list[Column]:
        """Lists the foreign keys, and the numbers that only identify a row."""
        keys = {name.lower() for key in self.table.keys for name in key.columns}
        numbered = [c for c in self._only(int) if c.is_primary or re.search(r"\bid$", words(c))]
        return [c for c in self._only(int, float, str) if c in numbered or c.name.lower() in keys]

    @cached_property
    def numbers(self) -> list[Column]:
        return [one for one in self._only(int, float) if one not in self.ids]

    @cached_property
    def names(self) -> list[Column]:
        """Lists the columns by which a person would know a row."""
        return [one for one in self.texts if re.search(r"(name|title)$", words(one))] or self.texts

    @cached_property
    def shown(self) -> list[Column]:
        """Lists the columns to ask for, each as often as people are likely to."""
        often = [*self.names, *self.texts, *self.numbers] * 3
        return [*often, *self.texts, *self.ids] or [*self.values]

    @cached_property
    def tested(self) -> list[Column]:
        """Lists the columns to filter on."""
        return [*self.texts, *self.numbers, *self.numbers, *self.groups] or self.ids

    @cached_property
    def groups(self) -> list[Column]:
        """Lists the columns in which values repeat."""
        own = [*self.texts, *self.texts, *self.numbers] * 2 + self.ids
        return [one for one in own if 1 < len({*self.known(one)}) < len(self.known(one))]

    @property
    def facts(self) -> int:
        """Counts the columns that say something. A table that only pairs two others has none."""
        return len(self.texts) + len(self.numbers)

    def known(self, column: Column) -> list[Any]:
        return [value for value in self.values[column] if value not in (None, OPAQUE)]

    def _only(self, *types: type) -> list[Column]:
        found = {one: {type(value) for value in self.known(one)} for one in self.values}
        return [one for one, own in found.items() if own and own <= {*types}]


def samples_of(schema: Schema, runner: Runner) -> dict[str, Sample]:
    """Samples each table by its name, but for those that are empty or cannot be read in time."""
    columns = {one.sql: ", ".join(c.sql for c in one.columns[:WIDEST]) for one in schema.tables}
    queries = [f"SELECT {own} FROM {table} LIMIT {ROWS}" for table, own in columns.items()]
    results = [*zip(schema.tables, runner.run(queries, ROWS, ROWS), strict=True)]
    if unread := ", ".join(repr(table.name) for table, result in results if result.problem):
        _warn_of(unread)
    return {
        table.name: Sample(
            table, dict(zip(table.columns, zip(*result.sample, strict=True), strict=False))
        )
        for table, result in results
        if result.rows
    }


@cache  # once for each database
def _warn_of(unread: str) -> None:
    log.warning(f"no query is practised on {unread:.200}, which the sandbox could not read")
