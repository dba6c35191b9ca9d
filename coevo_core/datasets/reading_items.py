"""Questions on a text, with short answers in words, as SQuAD and its relatives lay them out."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from coevo_core.datasets import columns
from coevo_core.datasets.cells import Cells, as_text, structured
from coevo_core.datasets.rows import Row
from coevo_core.errors import InputError
from coevo_core.records import TEXT, Item

TITLES = ("title", "article", "source", "url")
NESTED = ("qas", "questions")


def paragraphs(rows: Iterable[Row]) -> Iterator[Row]:
    return _unnested(rows, ("paragraphs",), "paragraph")


def flattened(rows: Sequence[Row]) -> list[Row]:
    """A row for each question, where a file lists them under articles or passages."""
    return [*_unnested(paragraphs(rows), NESTED, "question")]


def is_reading(cells: Cells) -> bool:
    return bool(
        cells.get("golden_answers") or (cells.get("context", "passage") and cells.get("title"))
    )


def reading_item(cells: Cells) -> Item:
    answers = dict.fromkeys(" ".join(text.split()) for text in _wordings(cells.answer))
    if not any(answers):
        raise InputError(f"it has no answer; {columns.how_to_name('answer')}")
    title = cells.get("document", *TITLES)
    return Item(
        cells.id,
        as_text(cells.question, "question").strip(),
        "\n".join(filter(None, answers)),
        kind=TEXT,
        passage=cells.text("context", "passage").strip() or None,
        document=None if title is None else as_text(str(title), "title").strip(),
    )


def _wordings(value: Any) -> list[str]:
    match structured(value) if isinstance(value, str) and value[:1] in "[{" else value:
        case {"text": inner}:
            return _wordings(inner)
        case list(several):
            return [text for one in several for text in _wordings(one)]
        case None:
            return []
        case bool() | int() | float() as plain:
            return [str(plain)]
        case other:
            return [as_text(other, "answer")]


def _unnested(rows: Iterable[Row], keys: Sequence[str], name: str) -> Iterator[Row]:
    for row in rows:
        outer = dict(row.values) if isinstance(row.values, Mapping) else {}
        key = next((key for key in keys if isinstance(outer.get(key), list)), None)
        if key is None:
            yield row
            continue
        for number, inner in enumerate(outer.pop(key), 1):
            own = inner if isinstance(inner, Mapping) else {key: inner}
            shared = {k: v for k, v in outer.items() if k != "id"}
            yield Row(f"{row.place}, {name} {number}", {**shared, **own})
