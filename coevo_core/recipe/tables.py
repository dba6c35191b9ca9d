"""The tables that a stage's recipe reads, and the ledger of what it has changed and recorded."""

import random
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from threading import Lock
from typing import Any

from coevo_core.config.corpus import CorpusSettings
from coevo_core.corpus.library import Library, open_library
from coevo_core.data.overlap import overlapping
from coevo_core.records import Passage, PoolEntry
from coevo_core.scheduler import Key
from coevo_core.tools import Toolbox


@dataclass(frozen=True)
class Row:
    """The rows of a recipe's own tables extend this. The stage fills in their `round`."""

    round: int = field(default=0, kw_only=True)


@dataclass
class Ledger:
    """It holds what a stage has done so far, and is saved with every checkpoint."""

    tables: dict[str, Any] = field(default_factory=dict)
    recorded: dict[str, list[tuple[Key, Any]]] = field(default_factory=lambda: defaultdict(list))
    drawn: dict[str, set[int]] = field(default_factory=dict)  # the rows that this epoch has had
    episodes: int = 0
    tokens: int = 0  # sampled by all roles

    def spend(self, tokens: int) -> None:
        self.tokens += tokens

    def rows(self, table: str) -> list[Any]:
        """Returns the rows that episodes recorded, in the order of their keys."""
        return [row for _, row in sorted(self.recorded[table], key=lambda pair: pair[0])]


class Tables:
    """Each table is an attribute: a list of rows, which is read at its first use."""

    def __init__(
        self,
        stream: Callable[[str], Iterable[Any]],
        open_library: Callable[[], Library],
        kind: Callable[[], str | None] | None = None,
    ) -> None:
        """`kind` tells that of the given questions, in a stage that may not see the pool."""
        self.kind = kind or (lambda: next((entry.kind for entry in self.pool), None))
        self.stream, self._open_library, self.ledger = stream, open_library, Ledger()
        self._opening = Lock()

    @classmethod
    def outside_a_run(cls, settings: Any, **tables: Iterable[Any]) -> "Tables":
        """Holds the given rows, and reads the corpus straight from its documents."""
        return cls(lambda name: tables.get(name, ()), lambda: open_library(settings))

    def __getattr__(self, name: str) -> list[Any]:
        if name.startswith("_"):
            raise AttributeError(name)
        if name not in self.ledger.tables:
            self.ledger.tables[name] = list(self.stream(name))
        return self.ledger.tables[name]

    @cached_property
    def library(self) -> Library:
        return self._open_library()

    @property
    def passages(self) -> list[Passage]:
        """These are the passages that may train."""
        return self.library.trained

    @property
    def given(self) -> list[PoolEntry]:
        return [entry for entry in self.pool if not entry.joined]

    @property
    def counts(self) -> dict[str, float]:
        """These are numbers by name, which pass from round to round with the pool."""
        if "counts" not in self.ledger.tables:
            self.ledger.tables["counts"] = {one.name: one.value for one in self.stream("counts")}
        return self.ledger.tables["counts"]

    def usable(self, name: str) -> list[Any]:
        """Returns the rows that can be items, which for the curriculum are the kept ones."""
        rows = getattr(self, name)
        return [decision for decision in rows if decision.kept] if name == "curriculum" else rows

    def search_tool(self, settings: CorpusSettings, held_out: bool = False) -> Toolbox:
        """Offers a search of the corpus to a model. The corpus is read at the first search."""

        def search(query: str) -> str:
            """Finds the passages that best match a few words."""
            with self._opening:  # tools run in threads
                library = self.library
            found = library.search(query, settings.retrieval.results, held_out)
            return "\n\n".join(passage.text for passage in found) or "Nothing was found."

        return Toolbox((search,), settings.tools.turns, settings.tools.result_tokens)

    def leaks(self, texts: list[str]) -> list[bool]:
        """Says of each question whether it copies a held-out one."""
        found = overlapping(texts, self._held_out)
        return [text in found for text in texts]

    def draw(self, name: str, rows: Sequence[Any], count: int, rng: random.Random) -> list[Any]:
        """Draws in epochs: no row comes again until all the others have come."""
        before = {number for number, row in enumerate(rows) if getattr(row, "drawn", False)}
        drawn, chosen = self.ledger.drawn.setdefault(name, before), list[int]()
        while rows and len(chosen) < count:
            if not (waiting := [number for number in range(len(rows)) if number not in drawn]):
                drawn.clear()
                # A batch that spans two epochs holds a row twice only if it must.
                waiting = sorted(set(range(len(rows))) - set(chosen)) or [*range(len(rows))]
            chosen += (taken := rng.sample(waiting, min(count - len(chosen), len(waiting))))
            drawn.update(taken)
        return [rows[number] for number in chosen]

    @cached_property
    def _held_out(self) -> list[str]:
        return list(self.stream("held_out"))
