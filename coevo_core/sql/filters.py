"""Draws conditions from a table's real values, each with one of many ways to say it."""

import random
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from coevo_core.english import indefinite
from coevo_core.sql.scopes import Relation, Scope, Term
from coevo_core.sql.text import literal
from coevo_core.sql.wording import SCALES

COMPARISONS = {
    ">": ("greater than", "above", "more than", "over", "higher than", "larger than"),
    "<": ("less than", "below", "under", "lower than", "smaller than"),
    ">=": ("at least", "no less than"),
    "<=": ("at most", "no more than"),
}
PLACE = re.compile(r"(country|city|town|state|region|location|district|nationality|continent)$")


class Filter(NamedTuple):
    """Its `wording` follows the name of the rows, and quotes each of its `values`."""

    sql: str
    wording: str
    values: tuple[str, ...] = ()


def on_column(term: Term, rng: random.Random) -> Filter:
    if term.has_nulls and rng.random() < 0.2:
        wordings = [f"whose {term.words} is missing", f"with no {term.words}"]
        return Filter(f"{term.sql} IS NULL", rng.choice(wordings))
    one, other = (_rounded(rng.choice(term.values)) for _ in range(2))
    form = _on_text if isinstance(one, str) else _on_number
    sql, wordings, values = form(term, rng, one, other)
    return Filter(f"{term.sql} {sql}", rng.choice(wordings), tuple(map(str, values)))


def on_average(term: Term, scope: Scope, rng: random.Random) -> Filter:
    sign = rng.choice([">", ">", "<"])
    average = rng.choice(["the average", "average", f"the average {term.words}"])
    wordings = _compared(term, sign, average, rng)
    return Filter(
        f"{term.sql} {sign} (SELECT avg({term.sql}) {scope.source})", rng.choice(wordings)
    )


def on_relation(relation: Relation, rng: random.Random) -> Filter:
    """Keeps the rows that have related ones, or those that have none."""
    many, ((key, target),) = relation.many, relation.link.pairs
    is_negated = rng.random() < 0.5
    if rng.random() < (0.3 if is_negated else 0.9):
        inner = on_column(many.draw("tested", rng, joined=False), rng)
        rows = f"SELECT {many.spelled(relation.child, key)} {many.source} WHERE {inner.sql}"
    else:
        inner, rows = Filter("", ""), f"SELECT {key.sql} {Scope(relation.child).source}"
    one, some = (f"{name} {inner.wording}".strip() for name in (many.row, many.rows))
    if is_negated:
        wordings = [f"that have no {some}", f"without any {one}", f"that do not have any {some}"]
        wordings += [f"with no {some}", f"that never had {indefinite(one)}"]
    else:
        wordings = [f"that have {indefinite(one)}", f"with {some}", f"that have any {some}"]
    sql = f"{target.sql} {'NOT ' * is_negated}IN ({rows})"
    return Filter(sql, rng.choice(wordings), inner.values)


Condition = tuple[str, list[str], Sequence[object]]  # its SQL, its wordings and its values


def _on_text(term: Term, rng: random.Random, one: str, other: str) -> Condition:
    mark, chance, name = rng.choice(["", "", "'", '"']), rng.random(), term.words
    said, parts = f"{mark}{one}{mark}", re.findall(r"[^\W_]{3,}", one)
    if chance < 0.15:
        wordings = [f"whose {name} is not {said}", f"that do not have the {name} {said}"]
        wordings += [f"that are not from {said}"] * bool(PLACE.search(name))
        return f"!= {literal(one)}", wordings, [one]
    if chance < 0.27 and one != other:
        both = f"{rng.choice(['', 'either '])}{said} or {mark}{other}{mark}"
        return f"IN ({literal(one)}, {literal(other)})", _equal(term, both), [one, other]
    if chance < 0.37 and len(parts) > 1:
        said = f"{mark}{(part := rng.choice(parts))}{mark}"
        wordings = [f"whose {name} contains {said}", f"with {said} in their {name}"]
        return f"LIKE '%{part}%'", [*wordings, f"whose {name} has the word {said}"], [part]
    return f"= {literal(one)}", _equal(term, said), [one]


def _on_number(term: Term, rng: random.Random, one: float, other: float) -> Condition:
    chance, (low, high) = rng.random(), sorted((one, other))
    if chance < 0.15 and isinstance(one, int):
        return f"= {one}", _equal(term, str(one)), [one]
    if chance < 0.22 and isinstance(one, int) and low < high:
        return f"IN ({low}, {high})", _equal(term, f"{low} or {high}"), [low, high]
    if chance < 0.3 and low < high:
        wordings = _described(term, f"between {low} and {high}")
        return f"BETWEEN {low} AND {high}", wordings, [low, high]
    if abs(one) >= 10 and term.scale != SCALES["year"] and rng.random() < 0.7:
        one = int(float(f"{one:.2g}"))  # as people choose a bound
    sign = rng.choice([">", ">", ">", "<", "<", *COMPARISONS])
    return f"{sign} {one}", _compared(term, sign, str(one), rng), [one]


def _equal(term: Term, value: str) -> list[str]:
    name = term.words
    wordings = [f"whose {name} is {value}", f"with {name} {value}", f"with the {name} {value}"]
    if PLACE.search(name) or (term.scale == SCALES["year"] and not term.is_joined):
        wordings += [f"from {value}", f"in {value}"] * 2
    if name in ("name", "title") and not term.is_joined:
        wordings += [f"named {value}", f"called {value}"]
    if term.is_joined and (owner := re.fullmatch(r"(.+) (?:name|title)", name)):
        wordings += [f"of the {owner[1]} {value}", f"for the {owner[1]} named {value}"]
    return wordings


def _compared(term: Term, sign: str, bound: str, rng: random.Random) -> list[str]:
    comparison = f"{rng.choice(COMPARISONS[sign])} {bound}"
    wordings = _described(term, comparison)
    if term.words.endswith("s") and bound[-1].isdigit():
        wordings += [f"with {comparison} {term.words.removeprefix('number of ')}"] * 2
    if term.scale and sign in "<>":
        word = term.scale.more if sign == ">" else term.scale.less
        wordings += [f"{word} than {bound}", f"that are {word} than {bound}"]
        if term.scale == SCALES["year"]:
            when = f"{'after' if sign == '>' else 'before'} {bound}"
            wordings += [when, *_described(term, when)]
    return wordings


def _described(term: Term, said: str) -> list[str]:
    one = indefinite(term.words)
    return [
        *(f"whose {term.words} is {said}", f"with {term.words} {said}"),
        *(f"with {one} {said}", f"that have {one} {said}"),
    ]


def _rounded(value: Any) -> Any:
    if not isinstance(value, float):
        return value
    return int(value) if value.is_integer() and abs(value) < 2**53 else round(value, 2)
