"""A row of a file of code problems or tool requests, whose cells may hold lists and objects."""

import json
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any

from coevo_core.checking.calls import read_json
from coevo_core.datasets import columns
from coevo_core.datasets.columns import Names, plain
from coevo_core.datasets.json_rows import Number
from coevo_core.datasets.rows import Row
from coevo_core.errors import InputError, blaming
from coevo_core.records import Item


class Cells:
    def __init__(self, row: Row, names: Names, number: int) -> None:
        self._cells = {plain(name): value for name, value in row.values.items()}
        self._names, self._number = names, number

    @property
    def id(self) -> str:
        found = self.get(*columns.candidates("id", self._cells, self._names), "task_id")
        return str(self._number if found is None else found)

    @property
    def question(self) -> Any:
        if not (found := self.get(*columns.candidates("question", self._cells, self._names))):
            raise InputError(f"it has no question; {columns.how_to_name('question')}")
        return found

    @property
    def answer(self) -> Any:
        return self.get(*columns.candidates("answer", self._cells, self._names), "golden_answers")

    def get(self, *names: str) -> Any:
        """The first of those cells that is filled."""
        values = (self._cells.get(plain(name)) for name in names)
        return next((value for value in values if value not in (None, "", [], {})), None)

    def text(self, *names: str) -> str:
        return as_text(self.get(*names) or "", names[0])

    def listed(self, *names: str) -> list[Any]:
        if not isinstance(value := structured(self.get(*names) or []), list):
            raise InputError(f"'{names[0]}' should be a JSON list")
        return value


def as_text(value: Any, column: str) -> str:
    if not isinstance(value, str):
        raise InputError(f"'{column}' should be text")
    with suppress(UnicodeEncodeError):
        return value.encode().decode().replace("\r\n", "\n")
    raise InputError(f"'{column}' has half a character (a lone surrogate)")


def structured(value: Any) -> Any:
    """As `json.loads` would give it. A spreadsheet's cell holds it as text."""
    if isinstance(value, str) and value.lstrip().startswith(("[", "{")):
        return read_json(value) or value
    return _with_numbers(value)


def each_row(rows: Sequence[Row], names: Names, read: Callable[[Cells], Item]) -> list[Item]:
    items, places = [], dict[str, str]()
    for number, row in enumerate(rows, 1):
        with blaming(row.place):
            items.append(item := read(Cells(row, names, number)))
            if places.setdefault(item.id, row.place) != row.place:
                raise InputError(f"the id '{item.id}' is also that of {places[item.id]}")
    return items


def _with_numbers(value: Any) -> Any:
    if isinstance(value, Number):
        with suppress(ValueError):
            return json.loads(value)
        raise InputError("a number has too many digits")
    if isinstance(value, Mapping):
        return {key: _with_numbers(inner) for key, inner in value.items()}
    return [*map(_with_numbers, value)] if isinstance(value, list) else value
