"""Puts the names of tables and columns into words, and checks a question that was reworded."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from coevo_core.english import name_in_words
from coevo_core.sql.schema import Column, Table

FEWEST_WORDS = 3
_SQL = re.compile(r"\b(?:SELECT|FROM|WHERE|JOIN|(?:GROUP|ORDER) BY)\b|```|\(\*\)")


class Scale(NamedTuple):
    """These are the words for more and for less of a quantity."""

    more: str
    less: str
    most: str
    least: str


_TIME = Scale("later", "earlier", "latest", "earliest")
_LENGTH = Scale("longer", "shorter", "longest", "shortest")
_SIZE = Scale("larger", "smaller", "largest", "smallest")
_PRICE = Scale("more expensive", "cheaper", "most expensive", "cheapest")
SCALES = {
    "age": Scale("older", "younger", "oldest", "youngest"),
    "height": Scale("taller", "shorter", "tallest", "shortest"),
    "weight": Scale("heavier", "lighter", "heaviest", "lightest"),
    "speed": Scale("faster", "slower", "fastest", "slowest"),
    **dict.fromkeys(("year", "date"), _TIME),
    **dict.fromkeys(("length", "duration"), _LENGTH),
    **dict.fromkeys(("size", "area", "capacity"), _SIZE),
    **dict.fromkeys(("price", "cost"), _PRICE),
}


def words(named: Table | Column) -> str:
    return name_in_words(named.name)


def short_names(column: Column, beside: Sequence[Column]) -> list[str]:
    """Drops the name's first or last word, where the rest could mean no other column."""
    own, others = words(column).split(), [words(one) for one in beside if one != column]
    rests = (" ".join(own[1:]), " ".join(own[:-1])) if own[-1:] != ["id"] else ()
    return [
        rest
        for rest in rests
        if len(rest) > 2 and not re.search(r"^of\b|\bof$|^(num|number|code|first|last)$", rest)
        if not any(rest in other for other in others)
    ]


def scale_of(column: Column, beside: Sequence[Column]) -> Scale | None:
    """Finds words such as "oldest", if they could mean no other column."""

    def scale(one: Column) -> Scale | None:
        return next((SCALES[word] for word in words(one).split() if word in SCALES), None)

    return own if [*map(scale, beside)].count(own := scale(column)) == 1 else None


def fault_of(variation: str, original: str, values: Sequence[str]) -> str | None:
    """Says why a new wording cannot stand for the original, if its text alone shows that."""
    has_values = all(
        re.search(rf"(?<![\w.]){re.escape(value)}(?!\w|\.\d)", variation) for value in values
    )
    faults = {
        "too_short": len(variation.split()) < FEWEST_WORDS,
        "unchanged": re.findall(r"\w+", variation.lower()) == re.findall(r"\w+", original.lower()),
        "has_sql": set(_SQL.findall(variation)) - set(_SQL.findall(original)),
        "lacks_a_value": not has_values,
    }
    return next((name for name, found in faults.items() if found), None)
