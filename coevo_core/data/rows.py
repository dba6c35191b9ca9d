"""Defines what every format is read into: rows that know their place in the file."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from coevo_core.errors import InputError

MAX_BYTES = 256 * 2**20
MAX_ROWS = 1_000_000
MAX_ROW_LENGTH = 10_000_000  # characters, with room for a book or a program's tests

Warn = Callable[[str], None]


class Number(str):
    """Keeps the spelling of a value that its file marks as a number."""


class Yearless(str):
    """Marks a date that is shown with no year, which is what Excel makes of a typed 1/2 or 3-4."""


class Row(NamedTuple):
    """Holds a row's values.

    One with a `separator` is a spreadsheet's, in which lists and numbers are only typed text.
    One from an object of objects has the `key` that it stood under.
    """

    place: str
    values: Mapping[str, Any]
    separator: str | None = None
    key: str | None = None


def check_size(size: int) -> None:
    if size > MAX_BYTES:
        raise InputError(f"its content is larger than the limit of {MAX_BYTES // 2**20} MB")


def too_long(place: str) -> InputError:
    return InputError(f"{place} is longer than the limit of {MAX_ROW_LENGTH:,} characters in a row")


def limited(rows: Iterable[Row]) -> list[Row]:
    taken: list[Row] = []
    for row in rows:
        if len(taken) == MAX_ROWS:
            raise InputError(f"it has more than the limit of {MAX_ROWS:,} rows")
        if _length(row.values) > MAX_ROW_LENGTH:
            raise too_long(row.place)
        taken.append(row)
    return taken


def is_blank(value: Any) -> bool:
    if isinstance(value, str):
        return not value.strip()
    return value in (None, [], {}) or value != value  # pandas writes NaN for an empty cell


def filled(rows: Sequence[Row]) -> list[Row]:
    if odd := next((row for row in rows if not isinstance(row.values, Mapping)), None):
        raise InputError(f"{odd.place}: expected an object with a question and an answer")
    rows = [row for row in rows if not all(map(is_blank, row.values.values()))]
    if not rows:
        raise InputError("it has no rows")
    return rows


def _length(value: Any) -> int:
    if isinstance(value, str | bytes):
        return len(value)
    if isinstance(value, dict):
        return sum(map(len, value)) + sum(map(_length, value.values()))
    return sum(map(_length, value)) if isinstance(value, list | tuple) else 1
