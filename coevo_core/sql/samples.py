"""Takes real values from a table, and makes filters of them."""

import random
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any, NamedTuple

from coevo_core.progress import log
from coevo_core.sandbox.queries import OPAQUE
from coevo_core.sql.runner import Runner
from coevo_core.sql.schema import Column, Schema, Table
from coevo_core.sql.text import literal
from coevo_core.sql.wording import words

ROWS = 200
WIDEST = 50  # columns of a table that are sampled, so that its rows fit the sandbox's channel
COMPARISONS = {
    ">": ("greater than", "above", "more than", "over"),
    "<": ("less than", "below", "under"),
    ">=": ("at least",),
    "<=": ("at most",),
}


class Filter(NamedTuple):
    """Its `wording` follows "whose", and quotes each of its `values`."""

    sql: str
    wording: str
    values: tuple[str, ...]


@dataclass(frozen=True)
class Sample:
    """It has the values of a table's first rows, by column."""

    table: Table
    values: dict[Column, Sequence[Any]]

    @cached_property
    def texts(self) -> list[Column]:
        return self._only(str)

    @cached_property
    def numbers(self) -> list[Column]:
        """Lists the quantities, which leaves out the numbers that only identify a row."""
        keys = {name.lower() for key in self.table.keys for name in key.columns}
        return [
            one
            for one in self._only(int, float)
            if not (one.is_primary or one.name.lower() in keys or re.search(r"\bid$", words(one)))
        ]

    @cached_property
    def shown(self) -> list[Column]:
        """Lists the columns to ask for, with texts twice as they are asked for more often."""
        return [*self.texts, *self.texts, *self.numbers] or [*self.values]

    @cached_property
    def groups(self) -> list[Column]:
        """Lists the columns in which values repeat."""
        own = (*self.texts, *self.numbers)
        return [one for one in own if 1 < len({*self.known(one)}) < len(self.known(one))]

    def whole(self, columns: Sequence[Column]) -> list[Column]:
        """Keeps those with no NULL, which an engine would sort as the least or the greatest."""
        return [one for one in columns if None not in self.values[one]]

    def known(self, column: Column) -> list[Any]:
        return [value for value in self.values[column] if value not in (None, OPAQUE)]

    def filter(self, rng: random.Random, qualified: bool = False, but: str = "") -> Filter:
        """Draws a condition on any column `but` that one, or raises IndexError with none left."""
        offered = [*self.texts, *self.numbers] or self._only(int)
        column = rng.choice([one for one in offered if one.sql != but])
        name, said = f"{self.table.sql}." * qualified + column.sql, words(column)
        if None in self.values[column] and rng.random() < 0.2:
            return Filter(f"{name} IS NULL", f"{said} is missing", ())
        one, other = (_rounded(rng.choice(self.known(column))) for _ in range(2))
        form = _on_text if isinstance(one, str) else _on_number
        sql, wording, values = form(rng, one, other)
        return Filter(f"{name} {sql}", f"{said} {wording}", tuple(map(str, values)))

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


def _on_text(rng: random.Random, one: str, other: str) -> tuple[str, str, Sequence[object]]:
    mark, chance = rng.choice(["", "'", '"']), rng.random()
    said, parts = f"{mark}{one}{mark}", re.findall(r"[^\W_]{3,}", one)
    if chance < 0.15:
        return f"!= {literal(one)}", f"is not {said}", [one]
    if chance < 0.25 and one != other:
        wording = f"is {said} or {mark}{other}{mark}"
        return f"IN ({literal(one)}, {literal(other)})", wording, [one, other]
    if chance < 0.35 and len(parts) > 1:
        part = rng.choice(parts)
        return f"LIKE '%{part}%'", f"contains {mark}{part}{mark}", [part]
    return f"= {literal(one)}", f"is {said}", [one]


def _on_number(rng: random.Random, one: float, other: float) -> tuple[str, str, Sequence[object]]:
    chance, (low, high) = rng.random(), sorted((one, other))
    if chance < 0.2 and isinstance(one, int):
        return f"= {one}", f"is {one}", [one]
    if chance < 0.3 and low < high:
        return f"BETWEEN {low} AND {high}", f"is between {low} and {high}", [low, high]
    sign = rng.choice([">", "<", *COMPARISONS])
    return f"{sign} {one}", f"is {rng.choice(COMPARISONS[sign])} {one}", [one]


def _rounded(value: Any) -> Any:
    if not isinstance(value, float):
        return value
    return int(value) if value.is_integer() and abs(value) < 2**53 else round(value, 2)
