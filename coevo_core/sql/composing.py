"""Holds the parts that the templates share. Each comes as SQL together with its words."""

import random
from collections.abc import Callable, Sequence
from typing import NamedTuple

from coevo_core.english import listed, plural
from coevo_core.sql.filters import Filter, on_average, on_column, on_relation
from coevo_core.sql.scopes import Kind, Reach, Relation, Scope, Term

AGGREGATES = {
    "avg": ("average", "average", "mean"),
    "max": ("maximum", "maximum", "highest", "largest"),
    "min": ("minimum", "minimum", "lowest", "smallest"),
    "sum": ("total", "total", "sum of the"),
}
EXTREMES = {
    True: ("highest", "largest", "greatest", "maximum"),
    False: ("lowest", "smallest", "minimum"),
}
VERBS = ("Show", "Find", "List", "Give", "Give me", "Return", "Tell me")
JOINED = 0.4  # of the drafts start from a table with its parent


class Draft(NamedTuple):
    """A rewording must keep its `values`. Each query in `looser` lacks one of its filters.

    The queries in `tiebreaks` settle any ties of its order in opposite ways.
    """

    query: str
    question: str
    values: tuple[str, ...] = ()
    looser: tuple[str, ...] = ()
    tiebreaks: tuple[str, ...] = ()
    form: str = ""


class Composer:
    """Gathers one draft's columns and filters. It raises IndexError if the table lacks a part."""

    def __init__(self, reach: Reach, rng: random.Random) -> None:
        self._reach, self._rng, self._pick = reach, rng, rng.choice
        scopes = reach.joins if reach.joins and self._by(JOINED) else reach.tables
        (self._scope,) = rng.choices(scopes, [min(one.own.facts, 4) + 0.2 for one in scopes])
        self._terms, self._filters = list[Term](), list[Filter]()

    def _owner(self) -> tuple[Relation, str]:
        """Turns to a table whose rows each have many of another, and returns its GROUP BY."""
        relation = self._pick(self._reach.relations)
        self._scope = Scope(relation.owner, relation.child, relation.link, has_many=True)
        ((_, key),) = relation.link.pairs
        return relation, f" GROUP BY {self._scope.spelled(relation.owner, key)}"

    def _measure(self, relation: Relation) -> tuple[str, str]:
        if relation.many.joined or not relation.child.numbers or self._by(0.65):
            return "count(*)", f"number of {relation.many.rows}"
        return self._aggregates(1, joined=True)

    def _term(self, kind: Kind, joined: bool | None = None) -> Term:
        self._terms.append(self._scope.draw(kind, self._rng, joined))
        return self._terms[-1]

    def _whole(self, key: Term) -> Term:
        """Refuses to sort on a NULL, which an engine puts first or last."""
        if key.has_nulls:
            raise IndexError
        return key

    def _columns(
        self, number: Callable[[str], str] = plural, kind: Kind = "shown"
    ) -> tuple[str, str]:
        """Draws up to three, and returns them as SQL and in words."""
        more = [self._term("shown") for _ in range(self._pick([0, 0, 0, 0, 1, 1, 2]))]
        terms = {term.sql: term.words for term in (self._term(kind), *more)}
        number = number if self._by(0.65) else str
        return ", ".join(terms), listed([*map(number, terms.values())])

    def _aggregates(self, count: int, joined: bool | None = None) -> tuple[str, str]:
        names = self._rng.sample([*AGGREGATES], count)
        terms = [self._term("numbers", joined) for _ in range(count if self._by(0.25) else 1)]
        said = [self._pick(AGGREGATES[name]) for name in names]
        sql = ", ".join(f"{name}({terms[n % len(terms)].sql})" for n, name in enumerate(names))
        if len(terms) == 1:
            return sql, f"{listed(said)} {terms[0].words}"
        return sql, listed([f"{how} {term.words}" for how, term in zip(said, terms, strict=True)])

    def _rows(self, chance: float) -> str:
        """Draws filters with that chance, and names the rows that pass them."""
        count = self._pick([1, 1, 1, 1, 1, 2]) * self._by(chance)
        self._filters = [self._filter() for _ in range(count)]
        return f"{self._scope.rows} {' and '.join(one.wording for one in self._filters)}".strip()

    def _filter(self) -> Filter:
        scope, asked = self._scope, {term.sql for term in self._terms}
        relations = [one for one in self._reach.relations if one.owner is scope.own]
        if relations and not scope.joined and self._by(0.35):
            return on_relation(self._pick(relations), self._rng)
        if not scope.joined and self._by(0.18):
            return on_average(self._term("numbers"), scope, self._rng)
        term = self._term("tested")
        if asked == {term.sql}:  # it would give the answer away
            raise IndexError
        return on_column(term, self._rng)

    def _bound(self, signs: Sequence[str] = (">", ">", ">=", ">=", "<")) -> Filter:
        sign = self._pick(signs)
        count = self._pick([1, 1, 2, 3]) + (sign != ">")
        number = self._pick([str(count), ("one", "two", "three", "four")[count - 1]])
        wordings = {
            ">": [f"more than {number}"],
            ">=": [f"at least {number}", f"{number} or more"],
            "<": [f"fewer than {number}", f"less than {number}"],
        }
        return Filter(f"count(*) {sign} {count}", self._pick(wordings[sign]), (number,))

    def _extreme(self, row: str, key: Term, down: bool) -> str:
        if key.scale and row == self._scope.row and self._by(0.5):
            return f"{key.scale.most if down else key.scale.least} {row}"
        most = self._pick([*EXTREMES[down], *[self._most(down)] * key.words.endswith("s")])
        wordings = [f"with the {most} {key.words}", f"whose {key.words} is the {EXTREMES[down][0]}"]
        return f"{row} {self._pick([wordings[0], *wordings])}"

    def _most(self, down: bool) -> str:
        counted = f"{self._pick(EXTREMES[down])} number of"
        return self._pick(["most" if down else self._pick(["fewest", "least"])] * 2 + [counted])

    def _is_name(self, sql: str) -> bool:
        own = self._scope.own
        return len(own.names) == 1 and sql == self._scope.spelled(own, own.names[0])

    def _is_plain(self, term: Term) -> bool:
        """Says whether the column needs no table beside it to be understood."""
        tables = (one.own.table for one in self._reach.tables)
        return not self._filters and sum(bool(one.column(term.sql)) for one in tables) == 1

    def _of(self, said: str, rows: str) -> str:
        link = self._pick(["of the", "of", "of all", "of all the", "for all", "for the"])
        if " " not in said and self._by(0.12):
            compound = rows.replace(self._scope.rows, f"{self._scope.row} {said}", 1)
            return f"{self._pick(['the', 'all'])} {compound}"
        return f"the {said} {link} {rows}"

    def _asked(self, wanted: str, is_one: bool = False) -> str:
        what = f"What {'is' if is_one else 'are'} {wanted}?"
        return what if self._by(0.45) else f"{self._pick(VERBS)} {wanted}."

    def _by(self, chance: float) -> bool:
        return self._rng.random() < chance

    def _draft(self, selected: str, question: str, rest: str = "") -> Draft:
        def query(some: Sequence[Filter]) -> str:
            where = f" WHERE {' AND '.join(one.sql for one in some)}" if some else ""
            return f"SELECT {selected} {self._scope.source}{where}{rest}"

        own = self._filters
        looser = tuple(query([*own[:n], *own[n + 1 :]]) for n in range(len(own)))
        return Draft(query(own), question, tuple(v for one in own for v in one.values), looser)


def ordered(draft: Draft, key: str, down: bool, limit: int = 0) -> Draft:
    """Adds ORDER BY, and the queries that show whether a tie could change the rows."""
    order, end = f" ORDER BY {key} {'DESC' if down else 'ASC'}", f" LIMIT {limit}" * (limit > 0)
    places = range(1, draft.query.partition(" FROM ")[0].count(", ") + 2)
    ties = ("".join(f", {place} {way}" for place in places) for way in ("ASC", "DESC"))
    return draft._replace(
        query=draft.query + order + end,
        values=draft.values + (str(limit),) * (limit > 1),
        tiebreaks=tuple(draft.query + order + tie + end for tie in ties),
    )


def having(draft: Draft, bound: Filter) -> Draft:
    query, values = f"{draft.query} HAVING {bound.sql}", draft.values + bound.values
    return draft._replace(query=query, values=values, looser=(draft.query,))
