"""Reads CSV and TSV with `csv`. The separator is the one that shows a header.

DuckDB goes by the shape of the data instead: it drops the rows above a ragged one, and takes a
decimal comma for the separator. pandas shifts the columns if rows have a cell too many.
"""

import csv
import io
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from coevo_core.data.columns import Names
from coevo_core.data.grids import Line, top, under_header, with_header
from coevo_core.data.rows import MAX_ROW_LENGTH, Row, Warn, too_long
from coevo_core.errors import InputError

SEPARATORS = ",;\t|"


def delimited_rows(text: str, names: Names, warn: Warn) -> Iterator[Row]:
    csv.field_size_limit(MAX_ROW_LENGTH)
    tops = {mark: top(_lines(text, delimiter=mark)) for mark in SEPARATORS}
    separator = with_header(tops, names)[0]
    # In a TSV file that no spreadsheet wrote, a quotation mark is just a character.
    is_bare = separator == "\t" and not _is_well_quoted(text, separator)
    quoting = csv.QUOTE_NONE if is_bare else csv.QUOTE_MINIMAL
    lines = _lines(text, delimiter=separator, quoting=quoting, strict=True)
    return under_header(lines, names, warn, separator)


def _is_well_quoted(text: str, separator: str) -> bool:
    with suppress(InputError):
        return all(_lines(text, delimiter=separator, strict=True))
    return False


def _lines(text: str, strict: bool = False, **dialect: Any) -> Iterator[Line]:
    file = io.StringIO(text.rstrip("\x1a"), newline="")
    reader, start = csv.reader(file, skipinitialspace=True, strict=strict, **dialect), 1
    try:
        for cells in reader:
            if any(map(str.strip, cells)):
                yield f"line {start}", cells
            start = reader.line_num + 1
    except csv.Error as error:
        if not strict:  # a look at the top, perhaps with the wrong separator
            return
        if "field limit" in str(error):
            raise too_long(f"line {start}") from None
        raise InputError(
            f"line {start}: a quotation mark is unclosed or misplaced ({error})"
        ) from None
