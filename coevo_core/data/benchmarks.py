"""Reads a built-in benchmark. Users cannot mend its rows, so its known flaws are mended here."""

import re
from collections.abc import Callable, Sequence
from typing import Any

from coevo_core.config.sets import Benchmark
from coevo_core.data.cells import Table
from coevo_core.data.escapes import with_backslashes
from coevo_core.data.items import answer_reader
from coevo_core.data.rows import Row, filled
from coevo_core.errors import InputError
from coevo_core.records import Item

_BARE_BOX = re.compile(r"\\boxed (\d+)(?=\$)")  # in MATH's training solutions


def benchmark_items(
    benchmark: Benchmark, rows: Sequence[Row], warn: Callable[[str], None]
) -> list[Item]:
    """Leaves out a broken row with a warning, and refuses a set whose layout has changed."""
    roles = {"question": benchmark.question, "answer": benchmark.answer}
    roles |= {"choices": benchmark.choices} if benchmark.choices else {}
    changed = f"{benchmark.hub} has changed on the hub; download it and name its file"
    header = filled(rows)[0].values
    if missing := [column for column in roles.values() if column not in header]:
        raise InputError(f"it has no column '{missing[0]}' among {', '.join(header)}. {changed}")
    kept = (*roles.values(), "context", "solution")
    mended = [Row(row.place, {key: _mended(row.values.get(key)) for key in kept}) for row in rows]
    table = Table(mended, {role: [column] for role, column in roles.items()})
    errors: list[str] = []
    items = table.items(answer_reader(table, warn), errors.append)
    if len(errors) > len(items):
        raise InputError(f"most of its rows cannot be read ({errors[0]}). {changed}")
    for error in errors:
        warn(error)
    return items


def _mended(value: Any) -> Any:
    if isinstance(value, list):
        return [*map(_mended, value)]
    if not isinstance(value, str):
        return value
    # In MMLU-Pro, \bullet or \theta often starts with the control character that it spells.
    return _BARE_BOX.sub(r"\\boxed{\1}", with_backslashes(value))
