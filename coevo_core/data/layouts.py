"""Brings the nested layouts of SQuAD, TRL and verl to one flat row for each question."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from coevo_core.data.rows import Row
from coevo_core.data.values import messages, parsed


def paragraphs(rows: Iterable[Row]) -> Iterator[Row]:
    return _unnested(rows, ("paragraphs",), "paragraph")


def flattened(rows: Iterable[Row]) -> list[Row]:
    return [*map(_opened, _unnested(paragraphs(rows), ("qas", "questions"), "question"))]


def _opened(row: Row) -> Row:
    """Gives verl's `reward_model` a column for each key, and a chat's last reply one of its own."""
    if not isinstance(row.values, Mapping) or row.values.keys().isdisjoint(
        ("reward_model", "messages")
    ):
        return row
    values = dict(row.values)
    if isinstance(inner := parsed(values.get("reward_model")), Mapping):
        del values["reward_model"]
        values |= {f"reward_model.{key}": value for key, value in inner.items()}
    match messages(values.get("messages")):
        case [*asked, {"role": "assistant"} as reply]:
            values = {"completion": [reply], **values, "messages": asked}
    return row._replace(values=values)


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
