"""Results go to standard output, and progress to standard error."""

import csv
import json
import logging
import math
import re
import sys
from collections.abc import Mapping, Sequence
from decimal import Decimal
from itertools import zip_longest
from typing import Any
from unicodedata import combining, east_asian_width

from coevo_core.errors import WARNING

MAX_CELL_WIDTH = 70

Row = Mapping[str, Any]
_CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]")
# A line of a cell ends at a space, unless one word fills it.
_LINE = re.compile(
    rf"(?m)(?:^|(?=\S))(?:.{{0,{MAX_CELL_WIDTH - 1}}}\S(?!\S)|\S{{{MAX_CELL_WIDTH}}})"
)
_FORMULA = re.compile(r"\s*[=+\-@]")


class _Formatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return WARNING * (record.levelno >= logging.WARNING) + record.getMessage()


def log_to_stderr() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter())
    logger = logging.getLogger("coevo")
    logger.handlers, logger.propagate = [handler], False
    logger.setLevel(logging.INFO)


def print_rows(rows: Sequence[Row], format: str, columns: Sequence[str] = ()) -> None:
    """Prints rows in that format, under the `columns` as a header even if there are none."""
    columns = columns or list(rows[0] if rows else ())
    if format == "json":
        print(json.dumps(_plain(rows), indent=2, ensure_ascii=False))
    elif format == "csv":
        writer = csv.writer(sys.stdout)
        writer.writerow(map(_inert, columns))
        writer.writerows([_inert(_text(row[column])) for column in columns] for row in rows)
    else:
        print(table(rows, columns))


def table(rows: Sequence[Row], columns: Sequence[str]) -> str:
    """Lays rows out for a terminal. tabulate would take ten times as long on a large result."""
    header, *body = (
        [_LINE.findall(printable(value)) or [""] for value in values]
        for values in (columns, *([row[column] for column in columns] for row in rows))
    )
    by_column = zip(header, *body, strict=True)
    widths = [max(_width(line) for cell in cells for line in cell) for cells in by_column]
    return "\n".join(
        "  ".join(
            part + " " * (width - _width(part)) for part, width in zip(line, widths, strict=True)
        ).rstrip()
        for cells in (header, [["-" * width] for width in widths], *body)
        for line in zip_longest(*cells, fillvalue="")
    )


def markdown_table(rows: Sequence[Row]) -> str:
    from tabulate import tabulate

    cells = [[*map(printable, row.values())] for row in rows]
    return tabulate(cells, list(rows[0]), "github", disable_numparse=True)


def _width(text: str) -> int:
    return len(text) if text.isascii() else sum(map(_cells, text))


def _cells(letter: str) -> int:
    return 0 if combining(letter) else 2 if east_asian_width(letter) in "WF" else 1


def _plain(value: Any) -> Any:
    """Converts a value to the types that JSON has."""
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, float | Decimal):
        return float(value) if math.isfinite(value) else None
    return value if isinstance(value, str | int | None) else str(value)


def _text(value: Any) -> str:
    if isinstance(value, Mapping | list | tuple | bool):
        return json.dumps(_plain(value), ensure_ascii=False)
    return "" if value is None else str(value)


def printable(value: Any) -> str:
    """Escapes control characters, so that a model's text cannot steer the terminal."""
    text = f"{value:.6g}" if isinstance(value, float) else _text(value)
    return _CONTROL.sub(lambda found: repr(found.group())[1:-1], text)


def _inert(text: str) -> str:
    """Quotes a cell that a spreadsheet would run as a formula."""
    return f"'{text}" if _FORMULA.match(text) and not _is_number(text) else text


def _is_number(text: str) -> bool:
    try:
        return math.isfinite(float(text))
    except ValueError:
        return False
