"""Says what a question about one table can reach, and how a query and a person name each part."""

import random
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import permutations
from typing import Any, Literal, NamedTuple

from coevo_core.english import plural, singular
from coevo_core.sql.samples import Sample
from coevo_core.sql.schema import Column, Link, Schema
from coevo_core.sql.wording import Scale, scale_of, short_names, words

Kind = Literal["shown", "names", "tested", "numbers", "groups"]  # each is a list of a `Sample`


class Term(NamedTuple):
    """It is a column as the query spells it, and in the question's words."""

    sql: str
    words: str
    values: list[Any]
    has_nulls: bool
    scale: Scale | None
    is_joined: bool


@dataclass(frozen=True)
class Scope:
    """It holds the rows of one table, and may have the columns of another joined to them.

    If each row `has_many` of those, their columns are drawn only on request.
    """

    own: Sample
    joined: Sample | None = None
    link: Link | None = None
    has_many: bool = False

    @property
    def row(self) -> str:
        return singular(words(self.own.table))

    @property
    def rows(self) -> str:
        return plural(words(self.own.table))

    @property
    def source(self) -> str:
        join = (
            f" JOIN {self.joined.table.sql} ON {self.link.sql}" if self.joined and self.link else ""
        )
        return f"FROM {self.own.table.sql}{join}"

    def draw(self, kind: Kind, rng: random.Random, joined: bool | None = None) -> Term:
        """Draws a column from that side or from either, or raises IndexError if there is none."""
        is_joined = (not self.has_many and rng.random() < 0.5) if joined is None else joined
        sample = self.joined if self.joined and is_joined else self.own
        column = rng.choice(getattr(sample, kind))
        beside, is_joined = sample.table.columns, sample is not self.own
        name = rng.choice([words(column)] * 4 + short_names(column, beside))
        owner = singular(words(sample.table))
        is_clear = not any(name in words(one) for one in self.own.table.columns)
        if is_joined and owner not in name and not (is_clear and rng.random() < 0.6):
            name = f"{owner} {name}"
        values = sample.known(column), None in sample.values[column]
        return Term(
            self.spelled(sample, column), name, *values, scale_of(column, beside), is_joined
        )

    def spelled(self, sample: Sample, column: Column) -> str:
        """Names the table only where it must, so that a model can leave the join until later."""
        tables = [one.table for one in (self.own, self.joined) if one]
        is_shared = sum(bool(table.column(column.name)) for table in tables) > 1
        return f"{sample.table.sql}." * is_shared + column.sql


class Relation(NamedTuple):
    """Each row of `owner` has many of `many`, which the `child` table's `link` leads to.

    Where the child only pairs two tables, `many` is the other one with the child joined to it.
    """

    owner: Sample
    link: Link
    child: Sample
    many: Scope


class Reach(NamedTuple):
    """Lists a database's tables, each of them joined to a parent, and the ways back."""

    tables: list[Scope]
    joins: list[Scope]
    relations: list[Relation]


def reach_of(schema: Schema, samples: Mapping[str, Sample]) -> Reach:
    # With two keys between the same tables, or one to its own, the wording would be ambiguous.
    ends = Counter((one.child.name, one.parent.name) for one in schema.links())
    joins = [
        Scope(samples[one.child.name], samples[one.parent.name], one)
        for one in schema.links()
        if ends[one.child.name, one.parent.name] == 1
        and len({one.child.name, one.parent.name} & samples.keys()) == 2
    ]
    return Reach([*map(Scope, samples.values())], joins, [*_relations(joins)])


def _relations(joins: list[Scope]) -> Iterator[Relation]:
    ways = [(one.own, one.joined, one.link) for one in joins if one.joined and one.link]
    ways = [(child, parent, link) for child, parent, link in ways if len(link.pairs) == 1]
    for child, parent, link in ways:
        if child.facts:
            yield Relation(parent, link, child, Scope(child))
    keys = Counter(child.table for child, *_ in ways)
    for (child, parent, link), (same, far, onward) in permutations(ways, 2):
        if child is same and keys[child.table] == 2:
            pairs = [
                *zip(
                    *(child.values.get(one.pairs[0][0], ()) for one in (link, onward)), strict=False
                )
            ]
            if len({*pairs}) == len(pairs):
                yield Relation(parent, link, child, Scope(far, child, onward))
