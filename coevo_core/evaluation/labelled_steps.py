"""Reads worked solutions, each with the place of its first wrong step."""

import json
import re
from typing import NamedTuple

from coevo_core.data.cells import Cells, as_text
from coevo_core.data.columns import ANSWERS_OPTIONAL
from coevo_core.data.sources import load_items, sample
from coevo_core.data.values import cell_text
from coevo_core.errors import InputError
from coevo_core.records import Item

PLACES = ("mistake_index", "first_mistake", "label")
MOST_STEPS = 200


class Worked(NamedTuple):
    """`mistake` counts from 0, and is None for a sound solution."""

    question: str
    steps: list[str]
    mistake: int | None


def load_worked(source: str, limit: int | None = None) -> list[Worked]:
    items = sample(load_items(source, ANSWERS_OPTIONAL, quiet=True, read=_item), limit)
    solutions = [Worked(item.question, *json.loads(item.answer)) for item in items]
    if all(one.mistake is None for one in solutions):
        raise InputError(f"{source}: no row names a wrong step, in a column {' or '.join(PLACES)}")
    if all(one.mistake == 0 for one in solutions):
        raise InputError(f"{source}: every row is wrong from its first step, so none is sound")
    return solutions


def _item(cells: Cells) -> Item:
    steps = [as_text(step, "steps").strip() for step in cells.listed("steps")]
    if not (all(steps) and 0 < len(steps) <= MOST_STEPS):
        raise InputError(f"'steps' should list from 1 to {MOST_STEPS} texts, and no empty one")
    place = cell_text(cells.get(*PLACES), PLACES[0]).removesuffix(".0") or "-1"
    if not (re.fullmatch(r"-1|[0-9]{1,9}", place) and int(place) < len(steps)):
        raise InputError(
            f"its wrong step is '{place[:40]}', and should be from 0 to {len(steps) - 1}, "
            "or else -1 or empty"
        )
    mistake = None if place == "-1" else int(place)
    return Item(cells.id, cells.question, json.dumps([steps, mistake]))
