"""Reads the labels that texts are sorted into, with any descriptions and examples."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple
from unicodedata import normalize

from coevo_core.data.cells import Cells, Table
from coevo_core.data.columns import ANSWERS_OPTIONAL, Names, is_header
from coevo_core.data.files import read_file
from coevo_core.data.rows import Row, Warn
from coevo_core.data.texts import bare_rows
from coevo_core.data.values import checked_text, parsed
from coevo_core.errors import InputError, blaming

MOST_LABELS, LONGEST_LABEL, MOST_EXAMPLES = 500, 80, 8
NAMES = {"question": ["label", "category", "class", "intent", "name"], **ANSWERS_OPTIONAL}


class Label(NamedTuple):
    name: str
    description: str = ""
    examples: tuple[str, ...] = ()


def label_key(name: str) -> str:
    """Returns a label in one Unicode form and one letter case, with underscores as spaces."""
    return " ".join(normalize("NFKC", name).casefold().replace("_", " ").split()) or name


def checked_labels(labels: Iterable[Label]) -> list[Label]:
    found: dict[str, Label] = {}
    for label in labels:
        name = label.name
        if not (0 < len(name) <= LONGEST_LABEL and " ".join(name.split()).isprintable()):
            raise InputError(f"a label has 1 to {LONGEST_LABEL} characters, unlike {name[:90]!r}")
        if twin := found.get(label_key(name)):
            raise InputError(f"the labels {twin.name!r} and {name!r} count as the same")
        if len(label.examples) > MOST_EXAMPLES:
            raise InputError(
                f"{name!r} has more than the limit of {MOST_EXAMPLES} examples, which all stand in "
                "the prompt. To train on many labelled texts, use --recipe sft."
            )
        found[label_key(name)] = label._replace(name=" ".join(name.split()))
    if not 2 <= len(found) <= MOST_LABELS:
        raise InputError(f"give 2 to {MOST_LABELS} labels, and not {len(found):,}")
    return [*found.values()]


def read_labels(path: Path, warn: Warn) -> list[Label]:
    """A label may have several rows, as when each holds one example."""
    merged: dict[str, Label] = {}
    with blaming(path):
        for cells in Table([*_rows(path, warn)], NAMES).rows:
            with blaming(cells.row.place):
                name, description, examples = _label(cells)
            old = merged.get(name, Label(name))
            merged[name] = Label(name, old.description or description, old.examples + examples)
        return checked_labels(merged.values())


def _described_lines(text: str, path: Path, names: Names, warn: Warn) -> list[Row] | None:
    """A colon or a tab parts a label from its description."""

    def described(row: Row) -> Row:
        name, *rest = re.split(r":\s|\t", "".join(row.values.values()), maxsplit=1)
        return Row(row.place, {"label": name, "description": "".join(rest)})

    lines = bare_rows(text, path, names, warn, has_header=False)
    return lines and [*map(described, lines)]


def _rows(path: Path, warn: Warn) -> Iterator[Row]:
    for row in (rows := read_file(path, NAMES, warn, _described_lines)):
        match row.values:
            case {"labels": list(names)}:
                yield from (Row(row.place, {"label": name}) for name in names)
            case dict(meanings) if len(rows) == 1 and not is_header(meanings, NAMES):
                yield from (
                    Row(row.place, {"label": k, "description": v}) for k, v in meanings.items()
                )
            case dict():
                yield row
            case name:
                yield Row(row.place, {"label": name})


def _label(cells: Cells) -> Label:
    if not (name := checked_text(*cells.by_role("question"))):
        raise InputError("it has no label; the columns are label, description and examples")
    description = checked_text(cells.get("description", "definition", "meaning"), "description")
    listed = parsed(cells.get("examples", "example", "text") or [])
    examples = (
        checked_text(one, "examples") for one in (listed if isinstance(listed, list) else [listed])
    )
    name = normalize("NFC", name)
    return Label(name, " ".join(description.split()), tuple(filter(None, examples)))
