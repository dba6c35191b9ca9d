"""The store of what an agent has learned: skills, lessons, tools, descriptions and prompts."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from coevo_core.grading.questions import text_key
from coevo_core.recipe.tables import Row

STORE = "store"
SKILL, LESSON, TOOL, DESCRIPTION, PROMPT = "skill", "lesson", "tool", "description", "prompt"


@dataclass(frozen=True)
class Entry(Row):
    """An entry is never deleted. One that is no longer used says why it was `dropped`.

    It is found by its text, and by the `topic` that it was learned on. `links` weighs other ids.
    """

    entry_id: str
    kind: str
    text: str
    origin: str
    added_in: int
    changed_in: int
    name: str = ""
    topic: str = ""
    uses: int = 0
    successes: float = 0.0
    links: dict[str, float] = field(default_factory=dict)
    dropped: str | None = None

    @property
    def score(self) -> float:
        """Estimates its rate of success, from a half when it is new."""
        return (self.successes + 1) / (self.uses + 2)


def words_in(text: str) -> Counter[str]:
    return Counter(re.findall(r"\w+", text.casefold()))


def likeness(one: str, other: str) -> float:
    """Gives the cosine of their counts of words, which needs no model."""
    first, second = words_in(one), words_in(other)
    size = math.hypot(*first.values()) * math.hypot(*second.values())
    return sum(count * second[word] for word, count in first.items()) / (size or 1)


def jaccard(one: Iterable[str], other: Iterable[str]) -> float:
    first, second = set(one), set(other)
    return len(first & second) / (len(first | second) or 1)


@dataclass(frozen=True)
class Store:
    """It changes the `rows` in place, so use it between episodes, and not within them."""

    rows: list[Entry]
    round: int

    def __iter__(self) -> Iterator[Entry]:
        """Yields the entries that are in use, the oldest first."""
        return (entry for entry in self.rows if not entry.dropped)

    def nearest(self, query: str, count: int, *kinds: str) -> list[Entry]:
        """Ranks by likeness to the query times the score, so that a poor entry gives way."""
        found = (one for one in self if not kinds or one.kind in kinds)

        def worth(one: Entry) -> tuple[float, float]:
            return likeness(query, f"{one.topic} {one.text}") * one.score, one.score

        return sorted(found, key=worth, reverse=True)[:count]

    def add(self, kind: str, text: str, origin: str, **columns: Any) -> Entry:
        """Returns the entry that already has this text, if there is one, even a dropped one."""
        same = (
            one for one in self.rows if one.kind == kind and one.name == columns.get("name", "")
        )
        if known := next((one for one in same if _key(one.text, kind) == _key(text, kind)), None):
            return known
        id_ = f"{kind}-{len(self.rows) + 1}"
        self.rows.append(Entry(id_, kind, text, origin, self.round, self.round, **columns))
        return self.rows[-1]

    def current(self, entry: Entry) -> Entry:
        return self.rows[_place(entry)]

    def change(self, entry: Entry, **columns: Any) -> Entry:
        """Only a new text, or a change of whether it is dropped, counts for `changed_in`."""
        old = self.current(entry)
        new = replace(old, **columns)
        if (new.text, new.dropped) != (old.text, old.dropped):
            new = replace(new, changed_in=self.round)
        self.rows[_place(entry)] = new
        return new

    def credit(self, entries: Iterable[Entry], success: float) -> None:
        for entry in map(self.current, entries):
            self.change(entry, uses=entry.uses + 1, successes=entry.successes + success)

    def drop(self, entry: Entry, reason: str) -> None:
        self.change(entry, dropped=reason)

    def forget(self, least: float) -> None:
        for entry in [one for one in self if one.score < least]:
            self.drop(entry, "seldom_helped")

    def trim(self, size: int) -> None:
        """Drops the lowest scores, and of equal ones the oldest."""
        for entry in sorted(self, key=lambda one: one.score)[:-size]:
            self.drop(entry, "store_full")


def _place(entry: Entry) -> int:
    return int(entry.entry_id.rpartition("-")[2]) - 1


def _key(text: str, kind: str) -> str:
    return text_key(text) if kind in (SKILL, LESSON) else text
