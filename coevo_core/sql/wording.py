"""Puts the names of tables and columns into words, and checks a question that was reworded."""

import re
from collections.abc import Sequence

from coevo_core.sql.schema import Column, Table

FEWEST_WORDS = 3
_SQL = re.compile(r"\b(?:SELECT|FROM|WHERE|JOIN|(?:GROUP|ORDER) BY)\b|```|\(\*\)")


def words(named: Table | Column) -> str:
    """Turns a name such as `UnitPrice` or `unit_price` into "unit price"."""
    spaced = re.sub(r"(?<=[a-z0-9])(?=[A-Z])", " ", named.name)
    return " ".join(re.sub(r"[_.]", " ", spaced).lower().split()) or named.name


def plural(named: Table | Column) -> str:
    """Guesses an English plural, and leaves a name that already looks like one."""
    text = words(named)
    if re.search(r"(?:ss|us|x|ch|sh)$", text):
        return f"{text}es"
    if re.search(r"[^aeiou]y$", text):
        return f"{text[:-1]}ies"
    return text if re.search(r"(?:s|people|children|data|[^a-z])$", text) else f"{text}s"


def listed(parts: Sequence[str]) -> str:
    return f"{', '.join(parts[:-1])} and {parts[-1]}" if len(parts) > 1 else parts[0]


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
