"""Reads files that hold nothing but texts: one on each line, or a CSV file of one column."""

import csv
import io
import re
from pathlib import Path

from coevo_core.data.columns import Names, candidates, is_header
from coevo_core.data.delimited import SEPARATORS
from coevo_core.data.grids import HEADER_WITHIN
from coevo_core.data.rows import MAX_ROW_LENGTH, Row, Warn, limited
from coevo_core.errors import InputError


def bare_rows(
    text: str, path: Path, names: Names, warn: Warn, has_header: bool = True
) -> list[Row] | None:
    """Returns a row for each text, or None if the file is a table or holds JSON.

    A first line with a column's usual name is a header. With `has_header`, so is any in a CSV file.
    """
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    if suffix not in (".txt", ".csv", ".tsv"):
        return None
    lines = [(n, line) for n, line in enumerate(re.split(r"\r\n?|\n", text), 1) if line.strip()]
    if not lines or _is_table([line for _, line in lines[:HEADER_WITHIN]], suffix, names):
        return None
    if suffix == ".csv":
        lines = _records(text)
    column = (names.get("question") or ["question"])[0]
    if is_header([first := lines[0][1]], names):
        column, lines = first.strip(), [(n, line) for n, line in lines if line != first]
    elif has_header and suffix != ".txt":
        warn(f"line {lines.pop(0)[0]} is taken for the header of its one column")
    return limited(Row(f"line {n}", {column: line.rstrip("\x1a")}) for n, line in lines)


def _is_table(top: list[str], suffix: str, names: Names) -> bool:
    first, *others = map(_cells, top)
    if re.match(r'\s*(\{\s*"|\[\s*([{"]|$)|\{\s*$)', top[0]):
        return True
    if suffix == ".txt":
        return any(_heads_columns(line, names) for line in top)
    if any(mark in top[0] for mark in SEPARATORS) or (suffix == ".tsv" and is_header(first, names)):
        return True
    return not is_header(first, names) and any(is_header(cells, names) for cells in others)


def _heads_columns(line: str, names: Names) -> bool:
    """Prose has commas too, so a header needs tabs, no spaces, or a column of ids or answers."""
    cells = _cells(line)
    has_more = any(candidates(role, cells, names) for role in ("id", "answer"))
    is_no_prose = "\t" in line or " " not in line.strip() or has_more
    return len(cells) > 1 and is_header(cells, names) and is_no_prose


def _cells(line: str) -> list[str]:
    return [*filter(None, re.split(f"[{SEPARATORS}]", line))]


def _records(text: str) -> list[tuple[int, str]]:
    """With one column, a comma outside quotation marks is part of the text."""
    csv.field_size_limit(MAX_ROW_LENGTH)
    reader = csv.reader(io.StringIO(text, newline=""), strict=True)
    try:
        return [(reader.line_num, ",".join(cells)) for cells in reader if "".join(cells).strip()]
    except csv.Error as error:
        raise InputError(f"line {reader.line_num}: not a line of CSV ({error})") from None
