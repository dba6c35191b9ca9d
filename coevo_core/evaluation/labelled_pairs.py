"""Reads pairs of replies, each with a label that says which of the two is better."""

import json
from dataclasses import replace

from coevo_core.config.schema import Settings
from coevo_core.data.cells import Cells
from coevo_core.data.sources import sample
from coevo_core.data.values import cell_text, chat_text, checked_text
from coevo_core.errors import InputError
from coevo_core.judging.preferences import Pair
from coevo_core.progress import log
from coevo_core.records import Item
from coevo_core.task.chat import WANTED, Chat

LABELS = ("label", "winner", "preferred", "better")
_STEMS = ("output", "response", "reply", "answer")
SIDES = [[f"{stem}_{end}" for stem in _STEMS for end in ends] for ends in ("1a", "2b")]
_WINNERS = {
    name: side
    for side, ends in enumerate(("1a", "2b"))
    for name in (*ends, *SIDES[side], f"model_{ends[1]}")
}


class _PairRows(Chat):
    """A row has `chosen` and `rejected`, or else two replies and the label of the better one."""

    columns = {**Chat.columns, "answer": ("chosen", *LABELS, *WANTED)}

    def item(self, cells: Cells, needs_answer: bool) -> Item:
        if not all(cells.table.named(*names) for names in SIDES):
            if not cells.table.named("rejected"):
                raise InputError(
                    "a pair needs the columns chosen and rejected, or output_1, output_2 and label"
                )
            if not self.rejected_reply((item := super().item(cells, True)).answer):
                raise InputError("'rejected' is empty")
            return item
        replies = [checked_text(chat_text(cells.get(*names)), names[0]) for names in SIDES]
        label, item = cell_text(*cells.by_role("answer")), Item(cells.id, cells.question, "")
        if (winner := label.casefold().replace(" ", "_").removesuffix(".0")).startswith("tie"):
            return item
        if winner not in _WINNERS:
            raise InputError(f"its label is '{label[:40]}', and should be 1 or 2, A or B, or tie")
        return replace(item, answer=json.dumps(replies[:: 1 - 2 * _WINNERS[winner]]))


def load_pairs(source: str, settings: Settings, limit: int | None = None) -> list[Pair]:
    """Returns each with its better reply as `one`. A tie is left out."""
    items = _PairRows(settings).load(source, {})
    if not (decided := [item for item in items if item.answer]):
        raise InputError(f"{source}: every pair is a tie")
    if ties := len(items) - len(decided):
        log.warning(f"{source}: {ties:,} of {len(items):,} pairs are ties, and are left out")
    return [Pair(item.question, *json.loads(item.answer)) for item in sample(decided, limit)]
