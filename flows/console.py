"""Results go to standard output, and progress to standard error."""

import csv
import json
import logging
import math
import re
import sys
from collections.abc import Mapping, Sequence
from decimal import Decimal
from typing import Any

from coevo_core.errors import WARNING

MAX_CELL_WIDTH = 70

Row = Mapping[str, Any]
_CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]")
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
    """`columns` give a header to a result with no rows."""
    columns = columns or list(rows[0] if rows else ())
    if format == "json":
        print(json.dumps(_plain(rows), indent=2, ensure_ascii=False))
    elif format == "csv":
        writer = csv.writer(sys.stdout)
        writer.writerow(map(_inert, columns))
        writer.writerows([_inert(_text(row[column])) for column in columns] for row in rows)
    else:
        print(table(rows, columns))


def table(rows: Sequence[Row], columns: Sequence[str], style: str = "simple") -> str:
    from tabulate import tabulate

    cells = [[_printable(row[column]) for column in columns] for row in rows]
    widths = MAX_CELL_WIDTH if cells and style == "simple" else None
    return tabulate(cells, columns, style, disable_numparse=True, maxcolwidths=widths)


def _plain(value: Any) -> Any:
    """As values that JSON has."""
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


def _printable(value: Any) -> str:
    """Model text must not steer the terminal."""
    text = f"{value:.6g}" if isinstance(value, float) else _text(value)
    return _CONTROL.sub(lambda found: repr(found.group())[1:-1], text)


def _inert(text: str) -> str:
    """A spreadsheet must not run model text as a formula."""
    return f"'{text}" if _FORMULA.match(text) and not _is_number(text) else text


def _is_number(text: str) -> bool:
    try:
        return math.isfinite(float(text))
    except ValueError:
        return False
