"""Opens a question file. Its content tells its format, because file names often do not."""

import gzip
import io
import re
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path

from coevo_core.data.columns import Names, is_header
from coevo_core.data.delimited import delimited_rows
from coevo_core.data.json_rows import json_rows
from coevo_core.data.rows import MAX_BYTES, Row, Warn, check_size, limited
from coevo_core.data.workbooks import workbook_rows
from coevo_core.errors import InputError
from coevo_core.text import decode

SUFFIXES = (".jsonl", ".ndjson", ".json", ".csv", ".tsv", ".txt", ".xlsx", ".parquet", ".gz")
_JSON_START = re.compile(r'\s*(\{\s*["\'}]|\[\s*[\[{\]"])')

BareReader = Callable[[str, Path, Names, Warn], list[Row] | None]


def read_bytes(path: Path) -> bytes:
    """Reads a file within the limit of size, and unpacks it if it is gzip."""
    try:
        check_size(path.stat().st_size)
        raw = path.read_bytes()
        if raw.startswith(b"\x1f\x8b"):
            raw = gzip.GzipFile(fileobj=io.BytesIO(raw)).read(MAX_BYTES + 1)
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"cannot be read: {getattr(error, 'strerror', None) or error}") from None
    check_size(len(raw))
    return raw


def read_file(path: Path, names: Names, warn: Warn, bare: BareReader | None = None) -> list[Row]:
    rows, guess = parse_rows(read_bytes(path), path, names, warn, bare)
    if guess:
        warn(f"it is not UTF-8, and is read as {guess}; if a letter looks wrong, save it as UTF-8")
    return rows


def parse_rows(
    raw: bytes, path: Path, names: Names, warn: Warn, bare: BareReader | None = None
) -> tuple[list[Row], str | None]:
    """Returns the rows, and their encoding if it was guessed. `bare` has the first try at text."""
    if raw.startswith(b"PAR1"):
        return limited(_parquet_rows(raw)), None
    if raw.startswith(b"PK\x03\x04"):
        return limited(workbook_rows(raw, names, warn)), None
    if raw.startswith(b"\xd0\xcf\x11\xe0"):
        raise InputError("this is an old or encrypted Excel file; save it as xlsx or CSV")
    text, guess = decode(raw)
    if bare and (rows := bare(text, path, names, warn)) is not None:
        return rows, guess
    if {".json", ".jsonl"} & {*map(str.lower, path.suffixes)} or _JSON_START.match(text):
        return json_rows(text, lambda keys: is_header(keys, names)), guess
    return limited(delimited_rows(text, names, warn)), guess


def _parquet_rows(raw: bytes) -> Iterator[Row]:
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        size = number = 0
        for batch in pq.ParquetFile(io.BytesIO(raw)).iter_batches(batch_size=1024):
            check_size(size := size + batch.nbytes)
            # As text, a single-precision 0.1 stays 0.1.
            columns = [c.cast(pa.string()) if c.type == pa.float32() else c for c in batch.columns]
            for values in pa.table(columns, batch.schema.names).to_pylist():
                yield Row(f"row {(number := number + 1)}", values)
    except (pa.ArrowException, OSError, ValueError) as error:
        raise InputError(f"not a readable Parquet file: {error}") from None
