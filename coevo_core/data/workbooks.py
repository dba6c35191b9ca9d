"""Reads xlsx with openpyxl, with each cell as the text that its author meant.

pandas drops a cell's format, which alone tells 25% from 0.25, and a typed 1/2 from a date.
"""

import io
import re
import warnings
import zipfile
from collections import defaultdict
from collections.abc import Iterator
from datetime import date, datetime, time, timedelta
from typing import Any

from coevo_core.data.columns import Names
from coevo_core.data.grids import Line, top, under_header, with_header
from coevo_core.data.rows import Number, Row, Warn, Yearless, check_size
from coevo_core.errors import InputError
from coevo_core.superscripts import subscript, superscript

_LITERAL = re.compile(r'"[^"]*"|[\\_*].|\[[^]]*\]')  # the parts of a number format that only show


def check_unpacked_size(raw: bytes) -> None:
    check_size(sum(part.file_size for part in zipfile.ZipFile(io.BytesIO(raw)).infolist()))


def workbook_rows(raw: bytes, names: Names, warn: Warn) -> Iterator[Row]:
    from openpyxl import load_workbook

    try:
        check_unpacked_size(raw)
        with warnings.catch_warnings(action="ignore"):  # about styles that it cannot read
            book = load_workbook(io.BytesIO(raw), data_only=True, rich_text=True)
        sheets = {sheet.title: [*_lines(sheet)] for sheet in book.worksheets}
    except InputError:
        raise
    except Exception as error:
        # A damaged workbook fails in the zip reader, the XML parser or openpyxl itself.
        raise InputError(f"not a readable xlsx workbook: {error}") from None
    titles = with_header({title: top(lines) for title, lines in sheets.items()}, names)
    if len(titles) > 1:
        raise InputError(f"the sheets {', '.join(titles)} all hold questions; keep one to a file")
    for title in sheets:
        if title != titles[0] and sheets[title]:
            warn(f"the sheet '{title}' does not have the columns that are sought, and is not read")
    return under_header(sheets[titles[0]], names, warn)


def _lines(sheet: Any) -> Iterator[Line]:
    rows = defaultdict[int, dict[int, str]](dict)
    # `iter_rows` would make every cell up to the furthest one that has a style.
    for (row, column), cell in sheet._cells.items():
        if (text := _shown(cell)).strip():
            rows[row][column] = text
    # A cell that is merged downwards, such as a story beside its questions, holds for each row.
    for merged in sheet.merged_cells.ranges:
        text = rows.get(merged.min_row, {}).get(merged.min_col, "")
        for row in range(merged.min_row + 1, merged.max_row + 1):
            if row in rows:
                rows[row][merged.min_col] = text
    for number, cells in sorted(rows.items()):
        yield f"row {number}", [cells.get(column, "") for column in range(1, max(cells) + 1)]


def _shown(cell: Any) -> str:
    match value := cell.value:
        case None:
            return ""
        case bool():
            return str(value).lower()
        case int() | float():
            # A percent sign scales the number, unless it is quoted.
            scale = 100 if "%" in _LITERAL.sub("", cell.number_format) else 1
            return Number(f"{value * scale:.15g}" + "%" * ("%" in cell.number_format))
        case list():
            return "".join(map(_run, value))
        case date() | time() | timedelta():
            return _moment(value, _LITERAL.sub("", cell.number_format).lower())
    return str(value)


def _run(run: Any) -> str:
    if isinstance(run, str):
        return run
    spell = {"superscript": superscript, "subscript": subscript}.get(run.font.vertAlign, str)
    return "" if run.font.strike else spell(run.text)


def _moment(value: date | time | timedelta, number_format: str) -> str:
    if isinstance(value, date):
        day = value.strftime("%Y-%m-%d")
        if isinstance(value, datetime) and "h" in number_format:
            return f"{day} {_moment(value.time(), number_format)}"
        return day if "y" in number_format else Yearless(day)
    if isinstance(value, time):
        value = timedelta(hours=value.hour, minutes=value.minute, seconds=value.second)
    minutes, seconds = divmod(round(value.total_seconds()), 60)
    if "s" in number_format and number_format.startswith("m"):
        return f"{minutes}:{seconds:02}"
    return f"{minutes // 60}:{minutes % 60:02}" + f":{seconds:02}" * ("s" in number_format)
