"""Reads a catalogue: a table with an entry in each row, or an object from names to descriptions."""

from collections.abc import Iterator, Mapping
from pathlib import Path

from coevo_core.config.corpus import Catalogue
from coevo_core.corpus.formats import TABLES, TEXT_COLUMNS, Content
from coevo_core.data.cells import Cells, Table
from coevo_core.data.columns import ANSWERS_OPTIONAL, Names, candidates, is_header
from coevo_core.data.files import read_file
from coevo_core.data.rows import Row
from coevo_core.data.values import cell_text
from coevo_core.english import name_in_words
from coevo_core.errors import InputError, blaming
from coevo_core.progress import log
from coevo_core.records import Item

NAMES = ("name", "title", "tool", "product")
IDS = ("id", "_id", "sku", "key", *NAMES)
DESCRIPTIONS = ("description", "summary", *TEXT_COLUMNS)


def is_table(path: Path) -> bool:
    return path.is_file() and Path(path.name.lower().removesuffix(".gz")).suffix in TABLES


def entries(settings: Catalogue) -> Iterator[tuple[str, Content]]:
    """Yields each entry's id and its text, which starts with its name if it has one."""
    names: Names = {"question": settings.text_column or DESCRIPTIONS, **ANSWERS_OPTIONAL}
    names = {**names, "id": settings.id_column or IDS}
    with blaming(settings.path):
        table = Table([*_rows(Path(settings.path), names)], names)
        for role, key in (("question", "text_column"), ("id", "id_column")):
            if not candidates(role, table.header, names):
                known = ", ".join(names[role])
                raise InputError(f"no column is called {known}; name yours in corpus.{key}")
        items = table.items(_entry)
    return ((item.id, Content([item.question])) for item in items)


def _rows(path: Path, names: Names) -> Iterator[Row]:
    for row in (rows := read_file(path, names, log.warning)):
        if len(rows) == 1 and isinstance(row.values, Mapping) and not is_header(row.values, names):
            id_, text = names["id"][0], names["question"][0]
            for key, value in row.values.items():
                yield Row(f"item '{key}'", {"name": key, id_: key, text: value})
        elif row.key is not None:
            yield row._replace(values={"key": row.key, **row.values})
        else:
            yield row


def _entry(cells: Cells) -> Item:
    if not (id_ := cell_text(*cells.by_role("id"))):
        raise InputError("it has no id")
    name = cell_text(cells.get(*NAMES), "name")
    name = name if name.split()[1:] else name_in_words(name)
    text = ": ".join(filter(None, (name, cell_text(*cells.by_role("question")))))
    return Item(" ".join(id_.split()), text, "")
