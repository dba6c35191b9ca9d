"""Keeps the user's checker in a child process, which is started again after a hang or a crash."""

import os
import sys
from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import ExitStack
from functools import cached_property
from socket import socket, socketpair
from typing import NamedTuple

from coevo_core.checkers import calling
from coevo_core.checkers.calling import Case, Scores
from coevo_core.children import python_child
from coevo_core.errors import RunError
from coevo_core.sandbox.channel import BrokenChannelError, receive, send
from coevo_core.scheduler import Turn, batched

FEWEST_TO_JUDGE = 4  # replies, below which a batch says too little about the checker
MOST_HANGS = 3  # in a row, or a checker that never returns would take hours to show it
STANDARD_ERROR = 2


class Outcome(NamedTuple):
    """With no `scores` and no `error`, the checker returned None."""

    scores: Scores
    error: str | None = None


class CheckerProcess:
    def __init__(self, name: str, seconds: float) -> None:
        self._name, self._seconds = name, seconds
        self._channel: socket | None = None
        self._child = ExitStack()
        self._has_scored = False  # in this batch

    async def check(self, case: Case) -> Outcome:
        """Scores a case of one reply, and stops the run if most of the batch's fail."""
        # A function that takes a group must get all of it at once.
        turn = Turn.CHECKER if self._takes_groups else Turn.EARLY
        return await batched(self._reviewed, await batched(self._score, case, turn))

    def _score(self, cases: Sequence[Case]) -> list[Outcome]:
        places = defaultdict(list)
        for place, case in enumerate(cases):
            places[case.question, repr(case.row)].append(place)
        found, hangs = dict[int, Outcome](), 0
        for group in places.values():
            for call in [group] if self._takes_groups else [[place] for place in group]:
                replies = [cases[place].replies[0] for place in call]
                outcomes = self._ask(cases[call[0]]._replace(replies=replies))
                found |= zip(call, outcomes, strict=True)
                hangs = 0 if self._channel else hangs + 1
                self._has_scored |= any(one.scores for one in outcomes)
                if hangs >= MOST_HANGS and not self._has_scored:
                    self._require_most([*found.values()], fewest=0)
        return [found[place] for place in range(len(cases))]

    def _reviewed(self, outcomes: list[Outcome]) -> list[Outcome]:
        self._has_scored = False
        self._require_most(outcomes)
        return outcomes

    def close(self) -> None:
        self._channel = None
        self._child.close()

    @cached_property
    def _takes_groups(self) -> bool:
        return any(map(calling.takes_batches, calling.functions_of(self._name)))

    def _ask(self, case: Case) -> list[Outcome]:
        channel = self._channel or self._start()
        channel.settimeout(self._seconds * len(case.replies))
        try:
            send(channel, "case", tuple(case))
            kind, said = receive(channel)
        except (TimeoutError, BrokenChannelError) as error:
            self.close()
            is_slow = isinstance(error, TimeoutError)
            cause = f"it took over {self._seconds:g} s (checker.seconds)" if is_slow else None
            return [Outcome({}, cause or "its process died")] * len(case.replies)
        return (
            [*map(Outcome, said)] if kind == "scores" else [Outcome({}, said)] * len(case.replies)
        )

    def _start(self) -> socket:
        ours, theirs = socketpair()
        with theirs:
            # What the checker prints must not mix with a command's own output.
            options = {"pass_fds": [theirs.fileno()], "stdout": STANDARD_ERROR}
            child = python_child(calling.__name__, [str(theirs.fileno())], grace=1, **options)
            self._child.enter_context(child)
        self._channel = self._child.enter_context(ours)
        try:
            send(ours, self._name, [*map(os.fspath, sys.path)])
            receive(ours)
        except BrokenChannelError:
            raise RunError(f"the checker {self._name} does not start in a new process") from None
        return ours

    def _require_most(self, outcomes: Sequence[Outcome], fewest: int = FEWEST_TO_JUDGE) -> None:
        """A checker may pass over a reply with None, but not over every one."""
        errors, total = Counter(one.error for one in outcomes if one.error), len(outcomes)
        if total >= fewest and errors.total() > total / 2:
            raise RunError(
                f"the checker {self._name} failed on {errors.total():,} of {total:,} replies. "
                f"The commonest cause: {errors.most_common(1)[0][0]}"
            )
        if total >= 4 * FEWEST_TO_JUDGE and not any(one.scores for one in outcomes):
            raise RunError(f"the checker {self._name} gave no score to any of {total:,} replies")
