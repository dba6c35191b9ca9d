"""Reads questions on a text, with short answers, as SQuAD and its relatives lay them out."""

from typing import Any

from coevo_core.data import columns
from coevo_core.data.cells import Cells, as_text
from coevo_core.data.values import chat_text, checked_text, parsed
from coevo_core.errors import InputError
from coevo_core.records import TEXT, Item

TITLES = ("title", "article", "source", "url")
PASSAGES = ("context", "passage")
_BEFORE_QUESTION = [name for name in columns.BEFORE_QUESTION if name not in (*PASSAGES, *TITLES)]


def is_reading(cells: Cells) -> bool:
    return bool(cells.get("golden_answers") or (cells.get(*PASSAGES) and cells.get("title")))


def reading_item(cells: Cells) -> Item:
    answers = dict.fromkeys(" ".join(text.split()) for text in _wordings(chat_text(cells.answer)))
    if not any(answers):
        raise InputError(f"it has no answer; {columns.how_to_name('answer')}")
    title = cells.get("document", *TITLES)
    return Item(
        cells.id,
        cells.question_with(*_BEFORE_QUESTION),
        "\n".join(filter(None, answers)),
        kind=TEXT,
        passage=cells.text(*PASSAGES).strip() or None,
        document=None if title is None else as_text(str(title), "title").strip(),
    )


def _wordings(value: Any) -> list[str]:
    match parsed(value):
        case {"text": inner} | {"target": inner}:
            return _wordings(inner)
        case list(several):
            return [text for one in several for text in _wordings(one)]
    return [checked_text(value, "answer")]
