"""Loads questions from a built-in name, a file or the Hugging Face Hub."""

import re
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Protocol, TypeVar

from coevo_core.config.sets import BENCHMARKS, BUILT_IN, CLOZE, SUITES
from coevo_core.data.benchmarks import benchmark_items
from coevo_core.data.call_items import TRUTH, answer_files, call_item
from coevo_core.data.catalog import WRITTEN
from coevo_core.data.cells import Cells, Table, structured
from coevo_core.data.choices import choice_columns
from coevo_core.data.code_items import code_item
from coevo_core.data.columns import (
    CODE_MARKS,
    RUBRIC_MARKS,
    RULE_MARKS,
    TOOL_MARKS,
    Names,
    has_any,
    is_header,
    missing_column,
    required,
)
from coevo_core.data.files import SUFFIXES, read_file
from coevo_core.data.items import answer_reader
from coevo_core.data.layouts import flattened
from coevo_core.data.open_items import instruction_item, rubric_item
from coevo_core.data.reading_items import is_reading, reading_item
from coevo_core.data.rows import Row, Warn, limited
from coevo_core.data.texts import bare_rows
from coevo_core.errors import InputError, blaming, suggest
from coevo_core.hashing import digest
from coevo_core.progress import log
from coevo_core.records import HeldOut, Item

MAX_WARNINGS = 5
MAX_NAMED = 50  # columns in one warning
Asked = TypeVar("Asked", Item, HeldOut)
_HUB_NAME = re.compile(r"(\w[\w.-]*/\w[\w.-]*)(?::([^:]*))?(?::([^:]+))?")


def is_file(source: str) -> bool:
    """Says whether a source is a file, which yields to a built-in name and wins over the hub."""
    return source not in BUILT_IN and (source.lower().endswith(SUFFIXES) or Path(source).exists())


def _check_name(source: str) -> None:
    if not (source in BUILT_IN or is_file(source) or _HUB_NAME.fullmatch(source)):
        raise InputError(
            f"unknown data set '{source}': no file, no OWNER/NAME on the hub and no built-in name. "
            + suggest(source, BUILT_IN)
        )


class Loader(Protocol):
    def __call__(self, source: str, names: Names, *, quiet: bool = False) -> list[Item]: ...


def load_items(
    source: str,
    names: Names,
    *,
    quiet: bool = False,
    read: Callable[[Cells], Item] | None = None,
    tools: Sequence[object] = (),
) -> list[Item]:
    """With no `read` for a row, the columns tell what kind of question it holds.

    With `tools`, every row is a request, and they are the menu of any that has none.
    """
    _check_name(source)
    if source in SUITES:
        members = ", ".join(member.name for member in SUITES[source])
        raise InputError(f"'{source}' is a suite of several sets: {members}")
    if source == CLOZE:
        raise InputError(f"{CLOZE} is made from a corpus; a run puts it in the table held_out")
    if source in WRITTEN:
        return WRITTEN[source]()
    warnings: list[str] = []
    warn = warnings.append
    with blaming(source):
        if benchmark := BENCHMARKS.get(source):
            items = benchmark_items(benchmark, _hub_rows(benchmark.hub), warn)
            items = sample(items, benchmark.size if benchmark.subset else None)
        else:
            rows = _file_rows(Path(source), names, warn) if is_file(source) else _hub_rows(source)
            table = Table(flattened(rows), names)
            if read and not is_header(table.header, names):
                raise missing_column(table.header, names)
            if tools:
                read = partial(call_item, _accepted_calls(source, warn), menu=tools)
            items = table.items(read or _reader(source, table, warn))
            warnings[:0] = _left_out(table.unread())
    if quiet:
        return items
    warnings = [*dict.fromkeys(warnings)]
    for warning in warnings[:MAX_WARNINGS]:
        log.warning(f"{source}: {warning}")
    if more := warnings[MAX_WARNINGS:]:
        log.warning(f"{source}: and {len(more)} more such warnings")
    return items


def sample(items: Sequence[Asked], limit: int | None) -> list[Asked]:
    """Takes a fixed pseudo-random subset, since many sets are sorted by difficulty."""
    ranked = sorted(range(len(items)), key=lambda index: digest(items[index].question))
    return [items[index] for index in sorted(ranked[:limit])]


def files_of(source: str) -> list[Path]:
    return [Path(source), *answer_files(Path(source))] if is_file(source) else []


def _file_rows(path: Path, names: Names, warn: Warn) -> list[Row]:
    """Questions that need no answers may also come one to a line."""
    return read_file(path, names, warn, None if "answer" in required(names) else bare_rows)


def _left_out(columns: Sequence[str]) -> list[str]:
    named = ", ".join(f"'{name[:40]}'" for name in columns[:MAX_NAMED])
    more = f" and {len(columns) - MAX_NAMED:,} more" * (len(columns) > MAX_NAMED)
    hint = "To show a column with the question, call it 'background'"
    return [f"left out of the questions and answers: {named}{more}. {hint}"] if columns else []


def _reader(source: str, table: Table, warn: Warn) -> Callable[[Cells], Item]:
    """Picks the reader for the kind of question that the columns show."""
    first = table.rows[0]
    if has_any(table.header, CODE_MARKS):
        return code_item
    if has_any(table.header, RULE_MARKS):
        return instruction_item
    if has_any(table.header, RUBRIC_MARKS) and first.answer is None:
        return rubric_item
    if isinstance(structured(first.get(*TOOL_MARKS)), list):
        return partial(call_item, _accepted_calls(source, warn))
    is_text = is_reading(first) or (table.names.get("answers") == ["text"] and first.answer)
    if is_text and not (table.roles["choices"] or choice_columns(table)):
        return reading_item
    return answer_reader(table, warn)


def _accepted_calls(source: str, warn: Warn) -> dict[str, Cells]:
    answers: dict[str, Cells] = {}
    for path in files_of(source)[1:]:
        with blaming(path.name):
            rows = read_file(path, {"question": ["id"], "answer": [TRUTH]}, warn)
            answers |= {cells.id: cells for cells in Table(rows, {}).rows}
    return answers


def _hub_rows(source: str) -> list[Row]:
    import datasets

    name, config, split = (*source.split(":"), "", "")[:3]
    datasets.disable_progress_bars()
    try:
        splits = datasets.load_dataset(name, config or None)
    except Exception as error:
        # The hub's client raises many unrelated types.
        cause = " ".join(str(error).split())[:300]
        raise InputError(
            f"the Hugging Face Hub did not serve '{name}'. Check the name, your connection and "
            f"HF_TOKEN, or download the set and name its file. ({cause})"
        ) from None
    split = split or (next(iter(splits)) if len(splits) == 1 else "test")
    if split not in splits:
        raise InputError(f"name one of its splits ({', '.join(splits)}), as {name}:{config}:SPLIT")
    return limited(Row(f"row {number}", row) for number, row in enumerate(splits[split], 1))
