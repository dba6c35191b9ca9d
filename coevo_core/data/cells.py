"""Reads a file's rows by the roles of their columns, and records the cells that nothing read."""

import json
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cache, cached_property
from typing import Any

from coevo_core.conversations import as_question, turns_in
from coevo_core.data import columns
from coevo_core.data.columns import Names, plain
from coevo_core.data.rows import Number, Row, Warn, filled, is_blank
from coevo_core.data.values import cell_text, chat_text, checked_text, parsed
from coevo_core.errors import InputError
from coevo_core.records import CODE, Item

MAX_QUESTION_LENGTH = 1_000_000  # characters, of all that may reach a tokenizer


class Table:
    def __init__(self, rows: Sequence[Row], names: Names) -> None:
        self.names = names
        self.rows = [Cells(self, row, number) for number, row in enumerate(filled(rows), 1)]
        self.header = [*dict.fromkeys(name for one in self.rows for name in one.row.values)]
        self.roles = {role: columns.candidates(role, self.header, names) for role in columns.TIERS}
        self.named = cache(self._named)

    @cached_property
    def ids(self) -> set[str]:
        return {str(cells.get(*self.roles["id"])).strip() for cells in self.rows}

    def has_role(self, column: str) -> bool:
        return any(column in found for found in self.roles.values())

    def items(self, read: Callable[["Cells"], Item], on_error: Warn | None = None) -> list[Item]:
        """Reads every row.

        One that fails is named in the error, or left out if there is `on_error`.
        """
        items, places = [], dict[str, str]()
        for cells in self.rows:
            place = cells.row.place
            cells.read.clear()  # a look at the layout does not count
            try:
                item = _within_limit(read(cells))
                if places.setdefault(item.id, place) != place:
                    raise InputError(f"the id '{item.id}' is also that of {places[item.id]}")
                items.append(item)
            except InputError as error:
                if not on_error:
                    raise InputError(f"{place}: {error}") from None
                on_error(f"{place} is left out: {error}")
        return items

    def unread(self) -> list[str]:
        """Lists the columns that have a filled cell which `items` did not use."""
        left = {
            name
            for cells in self.rows
            for name, value in cells.row.values.items()
            if name not in cells.read and not is_blank(value)
        }
        return [name for name in self.header if name in left]

    def _named(self, *names: str) -> list[str]:
        return [one for name in names for one in self.header if plain(one) == plain(name)]


class Cells:
    def __init__(self, table: Table, row: Row, number: int) -> None:
        self.table, self.row, self._number = table, row, str(number)
        self.read: list[str] = []

    @property
    def id(self) -> str:
        """Returns the row's id, or else its number, which is marked if another row has that id."""
        if given := cell_text(*self.by_role("id")):
            return given
        return f"row {self._number}" if self._number in self.table.ids else self._number

    @property
    def question(self) -> str:
        return self.question_with(*columns.BEFORE_QUESTION)

    @property
    def answer(self) -> Any:
        return self.get(*self.table.roles["answer"])

    def question_with(self, *before: str) -> str:
        """Joins the question to the columns that it needs: those named, and an `input` after it."""
        if not self.table.roles["question"]:
            raise InputError(f"it has no question; {columns.how_to_name('question')}")
        value, column = self.by_role("question")
        if isinstance(value := chat_text(value), list):
            raise InputError(f"'{column}' should be text, or a list of messages")
        if not (asked := checked_text(value, column)):
            raise InputError(f"'{column}' is empty")
        *earlier, (role, last) = turns_in(asked)
        parts = [*self._parts(*before), last, *self._parts(*columns.AFTER_QUESTION)]
        return as_question([*earlier, (role, "\n".join(dict.fromkeys(parts)))])

    def by_role(self, role: str) -> tuple[Any, str]:
        """Returns the value and its column. Two columns that could have one role must agree."""
        found, values = self.table.roles[role], self.row.values
        given = [name for name in found if not is_blank(values.get(name))]
        if given[1:] and len({"".join(str(values[name]).split()) for name in given}) > 1:
            raise InputError(
                f"'{given[0]}' and '{given[1]}' differ, and either could be the {role}; "
                + columns.how_to_name(role)
            )
        self.read += given
        return (values[given[0]], given[0]) if given else (None, (found or [role])[0])

    def get(self, *names: str) -> Any:
        """Returns the first of those cells that is filled."""
        for column in self.table.named(*names):
            if not is_blank(value := self.row.values.get(column)):
                self.read.append(column)
                return value
        return None

    def text(self, *names: str) -> str:
        return as_text(self.get(*names) or "", names[0])

    def listed(self, *names: str) -> list[Any]:
        if not isinstance(value := structured(self.get(*names) or []), list):
            raise InputError(f"'{names[0]}' should be a JSON list")
        return value

    def _parts(self, *names: str) -> list[str]:
        texts = []
        for column in self.table.named(*names):
            value = self.row.values.get(column)
            if self.table.has_role(column) or is_blank(value):
                continue
            if isinstance(value, list | Mapping):
                is_prose = isinstance(value, list) and all(type(one) is str for one in value)
                value = "\n".join(value) if is_prose else _as_json(value)
            texts.append(checked_text(value, column))
            self.read.append(column)
        return texts


def as_text(value: Any, column: str) -> str:
    if not isinstance(value, str):
        raise InputError(f"'{column}' should be text")
    with suppress(UnicodeEncodeError):
        return value.encode().decode().replace("\r\n", "\n")
    raise InputError(f"'{column}' has half a character (a lone surrogate)")


def structured(value: Any) -> Any:
    """Returns the value as `json.loads` would. A spreadsheet's cell holds it as text."""
    return with_numbers(parsed(value))


def with_numbers(value: Any) -> Any:
    if isinstance(value, Number) and not value.endswith("%"):
        with suppress(ValueError):
            return json.loads(value)
        raise InputError("a number has too many digits")
    if isinstance(value, Mapping):
        return {key: with_numbers(inner) for key, inner in value.items()}
    return [*map(with_numbers, value)] if isinstance(value, list) else value


def _as_json(value: Any) -> str:
    return json.dumps(structured(value), ensure_ascii=False, default=str)


def _within_limit(item: Item) -> Item:
    # A program's tests go to the sandbox alone.
    texts = (item.question, item.passage or "", item.solution, item.answer * (item.kind != CODE))
    if (length := sum(map(len, texts))) > MAX_QUESTION_LENGTH:
        raise InputError(
            f"its question and answer have {length:,} characters, "
            f"and the limit is {MAX_QUESTION_LENGTH:,}"
        )
    return item
