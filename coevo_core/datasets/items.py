"""Turns rows into questions with answers. A row that cannot be one is named, never skipped."""

import json
import math
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from decimal import Decimal
from string import ascii_uppercase
from typing import Any

from coevo_core.checking.answers import MAX_ANSWER_LENGTH, solution_answer
from coevo_core.checking.choices import read_choice
from coevo_core.checking.notation import normalise
from coevo_core.datasets import columns
from coevo_core.datasets.columns import Names, plain
from coevo_core.datasets.rows import Row, filled
from coevo_core.errors import InputError
from coevo_core.records import Item

CHOOSE = "Answer with the letter of the right choice."
LETTERS = ascii_uppercase[:10]
# What is left of \frac, \boxed, \times or \right when JSON reads its backslash as an escape.
_LOST_BACKSLASH = re.compile(r"[\b\f][a-z]|\t(?:imes|ext[{b]|heta)|\right")


def to_items(
    rows: Sequence[Row], names: Names, on_fault: Callable[[str], None] | None = None
) -> list[Item]:
    """`on_fault` is for published sets, whose broken rows the user cannot mend."""
    rows = filled(rows)
    header = list({plain(name): name for row in rows for name in row.values}.values())
    if not columns.is_header(header, names):
        raise columns.missing_column(header, names)
    found = {role: columns.candidates(role, header, names) for role in columns.TIERS}
    if on_fault:
        found["id"] = []
    items, places = [], dict[str, str]()
    for number, row in enumerate(rows, 1):
        try:
            item = _item(row, found, str(number), "answer" in columns.required(names))
            if places.setdefault(item.id, row.place) != row.place:
                raise InputError(f"the id '{item.id}' is also that of {places[item.id]}")
            items.append(item)
        except InputError as error:
            if not on_fault:
                raise InputError(f"{row.place}: {error}") from None
            on_fault(f"{row.place} is left out: {error}")
    return items


def with_choices(question: str, choices: Sequence[str]) -> str:
    listed = "\n".join(f"{c}. {text}" for c, text in zip(LETTERS, choices, strict=False))
    return f"{question}\n\n{listed}\n\n{CHOOSE}"


def reference(value: Any, column: str) -> str:
    """The final answer in a cell, which may hold a whole worked solution."""
    if isinstance(value, list) and len(value) == 1:
        (value,) = value
    text = _text(value, column)
    answer = re.split(r"(?:^|\s)####", text)[-1].strip()
    if "\\boxed" in text:
        answer = solution_answer(text) or ""
    if len(answer) > MAX_ANSWER_LENGTH:
        raise InputError(
            f"'{column}' has over {MAX_ANSWER_LENGTH} characters, and no \\boxed{{}} or #### "
            "marks the final answer in it"
        )
    if not normalise(answer):
        raise InputError(f"'{column}' holds no answer")
    return answer


def _item(row: Row, found: Mapping[str, list[str]], number: str, needs_answer: bool) -> Item:
    cells = {plain(name): value for name, value in row.values.items()}

    def cell(role: str) -> tuple[Any, str]:
        """Two columns that could have one role must agree."""
        given = [name for name in found[role] if cells.get(plain(name)) not in (None, "")]
        if len({"".join(str(cells[plain(name)]).split()) for name in given}) > 1:
            raise InputError(
                f"'{given[0]}' and '{given[1]}' differ, and either could be the {role}; "
                + columns.how_to_name(role)
            )
        name = (given or found[role] or [role])[0]
        return cells.get(plain(name)) if given else None, name

    def required(role: str) -> str:
        value, name = cell(role)
        if not (text := _text(value, name)):
            raise InputError(f"'{name}' is empty")
        return text

    question = f"{_text(*cell('context'))}\n{required('question')}".strip()
    written, column = cell("answer")
    answer = reference(written, column) if needs_answer or written is not None else ""
    workings = (text for text in (cells.get("solution"), written) if isinstance(text, str))
    solution = next((text.strip() for text in workings if text.strip() != answer), "")
    lettered = [cells[key] for c in LETTERS.lower() for key in (c, f"option{c}") if key in cells]
    if choices := _choices(*cell("choices")) or (read_choice(answer) and _choices(lettered, "A")):
        question, answer = with_choices(question, choices), answer and _letter(answer, choices)
    return Item(required("id") if found["id"] else number, question, answer, solution)


def _choices(value: Any, column: str) -> list[str]:
    if isinstance(value, str):
        with suppress(ValueError, RecursionError):
            value = json.loads(value, parse_float=str)
    if isinstance(value, Mapping):
        value = value.get("text", list(value.values()))
    if not isinstance(value, list | None) or len(value or ()) > len(LETTERS):
        raise InputError(f"'{column}' should be a JSON list of up to {len(LETTERS)} choices")
    texts = [_text(choice, column) for choice in value or ()]
    while texts and not texts[-1]:
        texts.pop()
    labels = [re.match(rf"\(?{c}[).:]\s*", text) for c, text in zip(LETTERS, texts, strict=False)]
    return [label.string[label.end() :] for label in labels if label] if all(labels) else texts


def _letter(answer: str, choices: list[str]) -> str:
    letter, _ = read_choice(normalise(answer).upper()) or ("", "")
    if letter and letter in LETTERS[: len(choices)]:
        return letter
    if choices.count(answer) != 1 or answer in map(str, range(len(choices) + 1)):
        raise InputError(
            f"the answer '{answer}' is not clearly one of the choices; give its letter"
        )
    return LETTERS[choices.index(answer)]


def _text(value: Any, column: str) -> str:
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    if isinstance(value, bool):
        return str(value).lower()
    if not isinstance(value, str | int | float | Decimal):
        kind = (
            "several values" if isinstance(value, list | Mapping) else f"a {type(value).__name__}"
        )
        raise InputError(f"'{column}' holds {kind}, not text or a number")
    text = str(value)
    if lost := _LOST_BACKSLASH.search(text):
        raise InputError(f"'{column}' has {lost[0]!r}; in JSON, LaTeX needs a double backslash")
    if re.search("[\ud800-\udfff]", text):
        raise InputError(f"'{column}' has half a character (a lone surrogate)")
    return re.sub(r"\r\n?", "\n", text).strip()
