"""What every format is read into: rows that know their place in the file."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import islice
from typing import Any, NamedTuple

from coevo_core.errors import InputError

MAX_BYTES = 256 * 2**20
MAX_ROWS = 1_000_000


class Row(NamedTuple):
    place: str
    values: Mapping[str, Any]


def check_size(size: int) -> None:
    if size > MAX_BYTES:
        raise InputError(f"its content is larger than the limit of {MAX_BYTES // 2**20} MB")


def limited(rows: Iterable[Row]) -> list[Row]:
    taken = list(islice(rows, MAX_ROWS + 1))
    if len(taken) > MAX_ROWS:
        raise InputError(f"it has more than the limit of {MAX_ROWS:,} rows")
    return taken


def filled(rows: Sequence[Row]) -> list[Row]:
    if odd := next((row for row in rows if not isinstance(row.values, Mapping)), None):
        raise InputError(f"{odd.place}: expected an object with a question and an answer")
    rows = [row for row in rows if any(value not in (None, "") for value in row.values.values())]
    if not rows:
        raise InputError("it has no rows")
    return rows
