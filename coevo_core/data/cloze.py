"""Makes a test for documents with no questions, by leaving a name or a number out of a sentence."""

import random
import re
from collections.abc import Sequence

from coevo_core.errors import InputError
from coevo_core.records import TEXT, Item, Passage

MOST = 2000  # from the documents that train, and as many from the others
GAP = "____"
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|(?<=[。\uff01\uff1f])|\n")
_NAME_OR_NUMBER = re.compile(r"(?<=[a-z,] )(?:[A-Z]\w+(?: [A-Z]\w+){0,3}|\d+(?:[.,]\d+)*)\b")
_LONG_WORD = re.compile(r"\b\w{6,16}\b")
SHORTEST, LONGEST = 30, 400  # characters in a sentence


def cloze(passages: Sequence[Passage]) -> list[Item]:
    """Makes at most one question from each passage, which depends on that passage alone."""
    items = []
    for held_out in (False, True):
        own = sorted((p for p in passages if p.held_out == held_out), key=lambda p: p.passage_id)
        items += [item for item in map(_item, own[:MOST]) if item]
    if not items:
        raise InputError("the corpus has no sentence to leave a gap in; set eval.datasets")
    return items


def _item(passage: Passage) -> Item | None:
    sentences = [s for s in _SENTENCE_END.split(passage.text) if SHORTEST <= len(s) <= LONGEST]
    for pattern in (_NAME_OR_NUMBER, _LONG_WORD):
        # A word that comes twice would give itself away.
        if gaps := [m for s in sentences for m in pattern.finditer(s) if s.count(m[0]) == 1]:
            gap = random.Random(passage.passage_id).choice(gaps)
            text = f"What fills the gap? {gap.string[: gap.start()]}{GAP}{gap.string[gap.end() :]}"
            return Item(passage.passage_id, text, gap[0], "", TEXT, passage.text, passage.source)
    return None
