"""Records as Parquet. The schema comes from the record's fields, never from the rows."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import fields
from inspect import formatannotation
from itertools import islice
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, TypeVar, Union, get_args, get_origin, get_type_hints

import pyarrow as pa
import pyarrow.parquet as pq

from coevo_core.errors import InputError, RunError

R = TypeVar("R")
ROW_GROUP = 4096  # rows that are in memory at once

ARROW_TYPES: dict[object, pa.DataType] = {
    str: pa.string(),
    int: pa.int64(),
    float: pa.float64(),
    bool: pa.bool_(),
    dict[str, float]: pa.map_(pa.string(), pa.float64()),
    list[str]: pa.list_(pa.string()),
    list[float]: pa.list_(pa.float64()),
}
_UNIONS = (UnionType, Union)


def schema_of(record: type[Any]) -> pa.Schema:
    columns, hints = [], get_type_hints(record)
    for name in (field.name for field in fields(record)):
        kinds = {*get_args(hints[name])} if get_origin(hints[name]) in _UNIONS else {hints[name]}
        kind, *others = kinds - {NoneType} or {NoneType}
        if others or kind not in ARROW_TYPES:
            raise InputError(
                f"{record.__name__}.{name} cannot be a column. Its type must be one of "
                f"{', '.join(map(formatannotation, ARROW_TYPES))}, with or without None."
            )
        columns.append(pa.field(name, ARROW_TYPES[kind], nullable=NoneType in kinds))
    return pa.schema(columns)


def write_rows(path: Path, record: type[R], rows: Iterable[R], metadata: Mapping[str, str]) -> None:
    schema, waiting = schema_of(record).with_metadata(metadata), iter(rows)
    with pq.ParquetWriter(path, schema, compression="zstd") as writer:
        while group := [vars(row) for row in islice(waiting, ROW_GROUP)]:
            writer.write_table(pa.Table.from_pylist(group, schema))


def stage_of(path: Path) -> str:
    """Names the stage that wrote the file."""
    return str((pq.read_schema(path).metadata or {}).get(b"stage", b"").decode())


def read_rows(path: Path, record: type[R]) -> Iterator[R]:
    try:
        with pq.ParquetFile(path, pre_buffer=False) as file:
            for batch in file.iter_batches(ROW_GROUP):
                yield from (record(**row) for row in batch.to_pylist(maps_as_pydicts="strict"))
    except (OSError, pa.ArrowException) as error:
        raise RunError(f"{path} is unreadable ({error}); `coevo run` rebuilds it") from None
