"""Decides what type of answer a text is, before anything is compared."""

import re
from functools import lru_cache
from typing import NamedTuple

from coevo_core.grading.algebra import is_algebra
from coevo_core.grading.choices import Choice, could_be_initial, read_choice
from coevo_core.grading.dates import Date, Time, read_date, read_time
from coevo_core.grading.relations import Named, Range, is_relation, read_named, read_range
from coevo_core.grading.structure import Compound, split, split_at
from coevo_core.grading.units import Quantity, read_quantity


class Ratio(NamedTuple):
    terms: list[str]


class Relation(NamedTuple):
    """Holds an equation or an inequality that is neither a named value nor a range."""

    text: str


class Text(NamedTuple):
    text: str


Kind = Date | Time | Choice | Range | Named | Compound | Ratio | Relation | Quantity | Text


@lru_cache(maxsize=2**14)
def classify(text: str) -> Kind:
    """Returns the first type that a normalised answer has. What has none is text."""
    return (
        read_date(text)
        or read_time(text)
        or (None if could_be_initial(text) else read_choice(text))
        or read_range(text)
        or read_named(text)
        or split(text, as_reference=True)
        or read_ratio(text)
        or (Relation(text) if is_relation(text) and is_algebra(text) else read_quantity(text))
        or Text(text)
    )


def read_ratio(text: str) -> Ratio | None:
    terms = split_at(":", text) if ":" in text else []
    are_numbers = all(is_algebra(term) and re.search(r"\d|\\pi", term) for term in terms)
    return Ratio(terms) if len(terms) > 1 and are_numbers else None
