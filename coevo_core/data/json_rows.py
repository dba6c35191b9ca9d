"""Reads JSON and JSON Lines alike with `json`, which lets numbers keep their spelling.

DuckDB, pandas and Arrow turn 1.50 into 1.5, and round or refuse a long integer.
"""

import json
import re
from collections.abc import Callable, Collection, Iterator
from itertools import islice
from typing import Any

from coevo_core.data.rows import MAX_ROWS, Number, Row, limited
from coevo_core.errors import InputError, blaming
from coevo_core.grading.calls import MOST_LEVELS, is_shallow

_VALUE_START = re.compile(r"[^\s\ufeff\x1a]")


def json_rows(text: str, is_row: Callable[[Collection[str]], bool]) -> list[Row]:
    """Reads the rows.

    `is_row` tells by its keys whether a file's only object is a row, or holds the rows.
    """
    rows = [*islice(json_values(text), MAX_ROWS + 1)]
    inner = _unwrapped(rows[0].values, is_row) if len(rows) == 1 else None
    return limited(rows if inner is None else inner)


def json_values(text: str) -> Iterator[Row]:
    decoder = json.JSONDecoder(parse_float=Number, parse_int=Number, object_pairs_hook=_object)
    position, counted, line = 0, 0, 1
    while start := _VALUE_START.search(text, position):
        line += text.count("\n", counted, start.start())
        counted = start.start()
        try:
            with blaming(f"line {line}"):
                value, position = decoder.raw_decode(text, counted)
            if not is_shallow(value):
                raise RecursionError
        except json.JSONDecodeError as error:
            begun = f" in the value that starts on line {line}" if error.lineno > line else ""
            hint = "; in JSON, LaTeX needs a double backslash" * ("escape" in error.msg)
            raise InputError(f"line {error.lineno}: not JSON{begun}: {error.msg}{hint}") from None
        except RecursionError:
            raise InputError(
                f"line {line}: nested past the limit of {MOST_LEVELS} levels"
            ) from None
        yield Row(f"line {line}", value)


def _unwrapped(document: Any, is_row: Callable[[Collection[str]], bool]) -> list[Row] | None:
    """Returns the rows of one array, of one object around an array, or of an object of objects."""
    if isinstance(document, dict):
        if is_row(document) and not _objects(list(document.values())):
            return None
        lists = [rows for rows in document.values() if isinstance(rows, list) and _objects(rows)]
        if len(lists) > 1:
            raise InputError("it holds several lists of rows; save the one you want on its own")
        if lists:
            document = lists[0]
        elif _objects(list(document.values())):
            return _keyed(document)
    if isinstance(document, list):
        return [Row(f"item {number}", row) for number, row in enumerate(document, 1)]
    return None


def _keyed(document: dict[str, dict[str, Any]]) -> list[Row]:
    numbers = list(next(iter(document.values())))
    if all(map(str.isdecimal, numbers)):  # by column, as pandas writes a table
        numbers = list(dict.fromkeys(number for column in document.values() for number in column))
        document = {n: {name: cells.get(n) for name, cells in document.items()} for n in numbers}
    return [Row(f"item '{key}'", row, key=key) for key, row in document.items()]


def _objects(values: list[Any]) -> bool:
    return bool(values) and all(isinstance(value, dict) for value in values)


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for key, value in pairs:
        if values.setdefault(key, value) is not value and values[key] != value:
            raise InputError(f"the key '{key}' has two values")
    return values
