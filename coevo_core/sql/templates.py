"""Writes a query together with a question that says exactly what the query does."""

import random
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from coevo_core.sql.samples import Filter, Sample
from coevo_core.sql.schema import Column, Link
from coevo_core.sql.wording import listed, plural, words

AGGREGATES = {
    "avg": ("average", "mean"),
    "max": ("maximum", "highest", "largest"),
    "min": ("minimum", "lowest", "smallest"),
    "sum": ("total",),
}
# Each is a method of `Writer`, and is drawn as often as its number says.
FORMS = {
    "list": 4,
    "count": 2,
    "aggregate": 3,
    "distinct": 1,
    "sort": 2,
    "top": 3,
    "group": 2,
    "commonest": 1,
    "having": 1,
    "above_average": 1,
    "join": 2,
    "join_count": 1,
    "unmatched": 1,
}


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


class Writer:
    """Writes one draft. A form raises IndexError if the table lacks the columns that it needs."""

    def __init__(
        self, samples: Mapping[str, Sample], links: Sequence[Link], rng: random.Random
    ) -> None:
        self._samples, self._links, self._rng, self._pick = samples, links, rng, rng.choice
        self._own = rng.choice([*samples.values()])
        self._from, self._rows = f"FROM {self._own.table.sql}", plural(self._own.table)

    def write(self) -> Draft | None:
        (form,) = self._rng.choices([*FORMS], [*FORMS.values()])
        try:
            return getattr(self, f"_{form}")()._replace(form=form)
        except IndexError:
            return None

    def _list(self) -> Draft:
        sql, said, _ = self._columns(plural)
        asking = self._asking(f"the {said} of {self._all}", False)
        return _where(f"SELECT {sql} {self._from}", self._filters(0.8, but=sql), *asking)

    def _count(self) -> Draft:
        query, filters = f"SELECT count(*) {self._from}", self._filters(0.6)
        askings = [
            (f"How many {self._rows} are there", "?"),
            (f"Count the {self._rows}", "."),
            self._asking(f"the number of {self._rows}"),
        ]
        return _where(query, filters, *self._pick(askings))

    def _aggregate(self) -> Draft:
        column = self._pick(self._own.numbers)
        names = self._rng.sample([*AGGREGATES], self._pick([1, 1, 2]))
        sql = ", ".join(f"{name}({column.sql})" for name in names)
        said = listed([self._pick(AGGREGATES[name]) for name in names])
        asking = self._asking(f"the {said} {words(column)} of {self._all}", len(names) == 1)
        return _where(f"SELECT {sql} {self._from}", self._filters(0.4, but=column.sql), *asking)

    def _distinct(self) -> Draft:
        column, word = self._pick(self._own.groups), self._pick(["different", "distinct"])
        if self._rng.random() < 0.5:
            question = f"How many {word} {plural(column)} do the {self._rows} have?"
            return Draft(f"SELECT count(DISTINCT {column.sql}) {self._from}", question)
        query = f"SELECT DISTINCT {column.sql} {self._from}"
        asking = self._asking(f"the {word} {plural(column)} of {self._all}", False)
        return _where(query, self._filters(0.4, but=column.sql), *asking)

    def _sort(self) -> Draft:
        sql, said, width = self._columns(plural)
        key, down = self._pick(self._own.whole(self._own.shown)), self._rng.random() < 0.5
        way = "descending" if down else "ascending"
        order = self._pick([f"in {way} order of {words(key)}", f"sorted by {words(key)}, {way}"])
        question = "".join(self._asking(f"the {said} of {self._all}, {order}", False))
        return _ordered(f"SELECT {sql} {self._from}", key.sql, down, width, question)

    def _top(self) -> Draft:
        count = self._pick([1, 1, 1, 2, 3, 5])
        sql, said, width = self._columns(words if count == 1 else plural)
        key, down = self._pick(self._own.whole(self._own.numbers)), self._rng.random() < 0.6
        rows = words(self._own.table) if count == 1 else f"{count} {self._rows}"
        most = self._pick(AGGREGATES["max" if down else "min"])
        wanted = f"the {said} of the {rows} with the {most} {words(key)}"
        question = "".join(self._asking(wanted, count == width == 1))
        return _ordered(f"SELECT {sql} {self._from}", key.sql, down, width, question, count)

    def _group(self) -> Draft:
        key, sql, said = self._pick(self._own.groups), "count(*)", f"number of {self._rows}"
        if self._rng.random() < 0.4:
            column = self._pick([one for one in self._own.numbers if one != key])
            name = self._pick([*AGGREGATES])
            sql = f"{name}({column.sql})"
            said = f"{self._pick(AGGREGATES[name])} {words(column)} of the {self._rows}"
        questions = [
            f"Show each {words(key)} and the {said} that have it.",
            f"For each {words(key)}, give the {words(key)} and the {said}.",
        ]
        query = f"SELECT {key.sql}, {sql} {self._from} GROUP BY {key.sql}"
        return Draft(query, self._pick(questions))

    def _commonest(self) -> Draft:
        key = self._pick(self._own.whole(self._own.groups))
        questions = [
            f"What is the most common {words(key)} of the {self._rows}?",
            f"Which {words(key)} has the most {self._rows}?",
        ]
        query = f"SELECT {key.sql} {self._from} GROUP BY {key.sql}"
        return _ordered(query, "count(*)", True, 1, self._pick(questions), 1)

    def _having(self) -> Draft:
        key, count = self._pick(self._own.groups), self._pick([2, 2, 3, 4])
        sign, said = self._pick([(">", "more than"), (">=", "at least"), ("<", "fewer than")])
        query = f"SELECT {key.sql} {self._from} GROUP BY {key.sql}"
        question = f"Which {plural(key)} have {said} {count} {self._rows}?"
        return Draft(f"{query} HAVING count(*) {sign} {count}", question, (str(count),), (query,))

    def _above_average(self) -> Draft:
        (sql, said, _), key = self._columns(plural), self._pick(self._own.numbers)
        sign, side = self._pick([(">", "above"), ("<", "below")])
        condition = f"{key.sql} {sign} (SELECT avg({key.sql}) {self._from})"
        filters = [Filter(condition, f"{words(key)} is {side} the average", ())]
        asking = self._asking(f"the {said} of the {self._rows}", False)
        return _where(f"SELECT {sql} {self._from}", filters, *asking)

    def _join(self) -> Draft:
        link, child, parent = self._link()
        own, theirs = self._pick(child.shown), self._pick(parent.shown)
        source = f"FROM {child.table.sql} JOIN {parent.table.sql} ON {link.sql}"
        query, owner = f"SELECT {child.table.sql}.{own.sql}", words(parent.table)
        if self._rng.random() < 0.4:
            question = (
                f"For each {words(child.table)}, show its {words(own)} and the {words(theirs)} of "
                f"its {owner}."
            )
            return Draft(f"{query}, {parent.table.sql}.{theirs.sql} {source}", question)
        wanted = f"the {plural(own)} of the {plural(child.table)} of the {plural(parent.table)}"
        filters = [parent.filter(self._rng, qualified=True)]
        return _where(f"{query} {source}", filters, *self._asking(wanted, False))

    def _join_count(self) -> Draft:
        link, child, parent = self._link()
        query = f"SELECT count(*) FROM {child.table.sql} JOIN {parent.table.sql} ON {link.sql}"
        start = f"How many {plural(child.table)} belong to the {plural(parent.table)}"
        return _where(query, [parent.filter(self._rng, qualified=True)], start, "?")

    def _unmatched(self) -> Draft:
        link, child, parent = self._link()
        own, target = self._pick(link.pairs if len(link.pairs) == 1 else ())
        column = self._pick(parent.shown)
        query = f"SELECT {column.sql} FROM {parent.table.sql}"
        condition = f"{target.sql} NOT IN (SELECT {own.sql} FROM {child.table.sql})"
        rows = f"{plural(parent.table)} that have no {plural(child.table)}"
        question = "".join(self._asking(f"the {plural(column)} of the {rows}", False))
        return Draft(f"{query} WHERE {condition}", question, looser=(query,))

    @property
    def _all(self) -> str:
        return f"{self._pick(['the', 'all'])} {self._rows}"

    def _link(self) -> tuple[Link, Sample, Sample]:
        link = self._pick(self._links)
        return link, self._samples[link.child.name], self._samples[link.parent.name]

    def _columns(self, wording: Callable[[Column], str]) -> tuple[str, str, int]:
        """Draws up to three, and returns them as SQL, in words, and their number."""
        count = self._pick([1, 1, 1, 2, 2, 3])
        columns = [*dict.fromkeys(self._pick(self._own.shown) for _ in range(count))]
        return ", ".join(one.sql for one in columns), listed([*map(wording, columns)]), len(columns)

    def _filters(self, chance: float, but: str = "") -> list[Filter]:
        """A filter on the only column that is asked for would give the answer away."""
        count = self._pick([1, 1, 1, 1, 2]) if self._rng.random() < chance else 0
        return [self._own.filter(self._rng, but=but) for _ in range(count)]

    def _asking(self, wanted: str, is_one: bool = True) -> tuple[str, str]:
        """Returns a request for something, apart from the mark that ends it."""
        what = ("What is" if is_one else "What are", "?")
        verb, mark = self._pick([what, what, ("Show", "."), ("Find", "."), ("Give", ".")])
        return f"{verb} {wanted}", mark


def _where(query: str, filters: Sequence[Filter], start: str, end: str) -> Draft:
    def narrowed(some: Sequence[Filter]) -> str:
        return f"{query} WHERE {' AND '.join(one.sql for one in some)}" if some else query

    question = start + " and".join(f" whose {one.wording}" for one in filters) + end
    values = tuple(value for one in filters for value in one.values)
    looser = (narrowed([*filters[:n], *filters[n + 1 :]]) for n in range(len(filters)))
    return Draft(narrowed(filters), question, values, tuple(looser))


def _ordered(query: str, key: str, down: bool, width: int, question: str, limit: int = 0) -> Draft:
    start, end = (
        f"{query} ORDER BY {key} {'DESC' if down else 'ASC'}",
        f" LIMIT {limit}" * (limit > 0),
    )
    tiebreaks = (
        start + "".join(f", {place + 1} {way}" for place in range(width)) + end
        for way in ("ASC", "DESC")
    )
    return Draft(start + end, question, (str(limit),) * (limit > 1), tiebreaks=tuple(tiebreaks))
