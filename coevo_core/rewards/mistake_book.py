"""Code-A1's memory of the tests that programs have failed. It lives in a run's `counts`."""

import json
from collections import defaultdict
from collections.abc import Iterable

from coevo_core.grading.programs import Check


class MistakeBook:
    def __init__(self, counts: dict[str, float], replayed: int) -> None:
        self._replayed = replayed
        self._counts, self._pages = counts, defaultdict(list)
        for name in sorted(counts, key=counts.__getitem__, reverse=True):
            problem, *check = json.loads(name)
            self._pages[problem].append(Check(*check))

    def worst(self, problem: str) -> list[Check]:
        """The tests that were failed most often, as of when the book was opened."""
        return self._pages[problem][: self._replayed]

    def update(
        self, problem: str, passed_again: Iterable[Check], newly_failed: Iterable[Check]
    ) -> None:
        for check, change in (*((c, -1) for c in passed_again), *((c, 1) for c in newly_failed)):
            name = json.dumps([problem, *check])
            self._counts[name] = self._counts.get(name, 0) + change
            if self._counts[name] <= 0:
                del self._counts[name]
