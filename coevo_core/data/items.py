"""Turns rows into questions with short answers, or with choices."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from coevo_core.data import columns
from coevo_core.data.cells import Cells, Table
from coevo_core.data.choices import (
    LABEL,
    LETTERS,
    Choices,
    Readings,
    choice_columns,
    choices_in,
    usual_ways,
)
from coevo_core.data.columns import plain
from coevo_core.data.decimals import DECIMAL, Style
from coevo_core.data.rows import Warn
from coevo_core.data.values import chat_text, checked_text, parsed
from coevo_core.errors import InputError
from coevo_core.grading.accepted import any_of
from coevo_core.grading.answers import MAX_ANSWER_LENGTH, solution_answer
from coevo_core.grading.notation import normalise
from coevo_core.records import Item

CHOOSE = "Answer with the letter of the right choice."
_NO_NUMBER = re.compile(r"-?(?:Infinity|[iI]nf)|NaN|nan|<NA>")  # as programs print a failed sum


def answer_reader(table: Table, warn: Warn) -> Callable[[Cells], Item]:
    """Returns a reader of rows, which learns from the plain answers how to read the others."""
    if not columns.is_header(table.header, table.names):
        raise columns.missing_column(table.header, table.names)
    needs_answer = "answer" in columns.required(table.names)
    run, separator = choice_columns(table), table.rows[0].row.separator
    usual = usual_ways(_readings(table, run)) if run or table.roles["choices"] else set()
    typed = (cells.answer.strip() for cells in table.rows if type(cells.answer) is str)
    single = partial(_typed, Style.of(typed, separator), warn) if separator else reference

    def read(cells: Cells) -> Item:
        question, choices = cells.question, choices_in(cells, run)
        value, column = cells.by_role("answer")
        value = chat_text(value)
        if choices:
            question = with_choices(question, choices.texts)
        if value is None and not needs_answer:
            answer = ""
        elif choices:
            ways = {LABEL} if plain(column) in ("answerletter", "answerkey") else usual
            answer = choices.letter(_chosen(value, column, choices), ways)
        else:
            answer = _accepted(_listed(value, column) if separator else value, column, single, warn)
        return Item(cells.id, question, answer, _solution(cells, value, answer))

    return read


def with_choices(question: str, choices: Sequence[str]) -> str:
    listed = "\n".join(f"{c}. {text}" for c, text in zip(LETTERS, choices, strict=False) if text)
    return f"{question}\n\n{listed}\n\n{CHOOSE}"


def reference(value: Any, column: str) -> str:
    """Finds the final answer in a cell, which may hold a whole worked solution."""
    if isinstance(value, list) and len(value) == 1:
        (value,) = value
    text = checked_text(value, column)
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
    return any_of([answer])


def _readings(table: Table, run: Sequence[str]) -> Iterator[Readings]:
    for cells in table.rows:
        with suppress(InputError):  # which the row's own turn reports
            if choices := choices_in(cells, run):
                yield choices.readings(_chosen(chat_text(cells.answer), "", choices))


def _chosen(value: Any, column: str, choices: Choices) -> str:
    """The text of a choice stands as it is, even if it looks like a list or a failed formula."""
    if isinstance(value, str) and value.strip() in choices.texts:
        return value.strip()
    return reference(_listed(value, column), column)


def _solution(cells: Cells, written: Any, answer: str) -> str:
    """Finds the working, in a column of its own or around the final answer."""
    own = [cells.row.values.get(column) for column in cells.table.named("solution")]
    is_worked = isinstance(written, str) and ("####" in written or "\\boxed" in written)
    texts = (text.strip() for text in [*own, *[written] * is_worked] if isinstance(text, str))
    return next((text for text in texts if text and text != answer), "")


def _listed(value: Any, column: str) -> Any:
    """A typed `['4']` is a list, as pandas writes one, but `[1, 2]` is an interval."""
    if isinstance(listed := parsed(value), list) and listed:
        is_quoted = all(type(one) is str for one in listed)
        is_single = len(listed) == 1 and not isinstance(listed[0], list)
        if is_quoted or is_single or _is_plural(column):
            return listed
    return value


def _typed(style: Style, warn: Warn, value: Any, column: str) -> str:
    """Reads an answer that a spreadsheet holds as text."""
    answer = reference(value, column)
    if _NO_NUMBER.fullmatch(answer) and answer == str(value).strip():
        raise InputError(
            f"'{column}' is {answer}, as a failed sum is; "
            f"if it is meant, write ∞ or \\text{{{answer}}}"
        )
    # A worked solution is LaTeX, with decimal points unless the file shows commas.
    if type(value) is not str or not (answer == value.strip() or style.has_decimal_commas):
        return answer
    if (respelled := style.read(answer)) != answer:
        warn(f"numbers in '{column}' are read with a decimal comma, so 1.234,5 is 1234.5")
    return respelled


def _accepted(value: Any, column: str, single: Callable[[Any, str], str], warn: Warn) -> str:
    """A list holds accepted answers, unless it may as well be the parts of one."""
    match value:
        case {"text": inner} | {"target": inner}:
            return _accepted(inner, column, single, warn)
        case [_, *_] if not any(isinstance(one, list) for one in value):
            answers = [*dict.fromkeys(_accepted(one, column, single, warn) for one in value)]
        case _:
            return single(value, column)
    if len(answers) > 1 and not _is_plural(column):
        if len({float(one) for one in answers if DECIMAL.fullmatch(one)}) > 1:
            raise InputError(
                f"'{column}' holds several values. If each is right alone, call the column "
                f"'answers'; if all are needed, write them as one text: {', '.join(answers)[:60]}"
            )
        warn(f"a list in '{column}' is read as accepted answers, of which any one is right")
    return any_of(answers)


def _is_plural(column: str) -> bool:
    return plain(column).endswith("s")
