"""Code-A1's duels: a program meets a tester's suites, and the tests of the mistake book."""

import json
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import compress
from operator import not_
from typing import NamedTuple

from coevo_core.config.sandbox import SandboxSettings
from coevo_core.grading import programs
from coevo_core.grading.code_blocks import find_program, read_program
from coevo_core.grading.programs import Check, completed, passed
from coevo_core.grading.python_text import literal
from coevo_core.records import PoolEntry
from coevo_core.sampling.reply import Reply
from coevo_core.sandbox.comparing import agree
from coevo_core.sandbox.runner import Program
from coevo_core.scheduler import gather
from coevo_core.task.code import LOADS, execute, run_checks


@dataclass(frozen=True)
class Suite:
    """It has sound `tests` and wrong `slips`. `passes` says which sound ones the program passes."""

    reply: Reply
    tests: Sequence[Check]
    slips: int
    passes: Sequence[bool] = ()


class Duel(NamedTuple):
    program: Reply
    loads: bool
    book_passes: Sequence[bool]
    suites: Sequence[Suite]


class MistakeBook:
    """It remembers the tests that programs have failed, in a run's `counts`."""

    def __init__(self, counts: dict[str, float], replayed: int) -> None:
        self._replayed = replayed
        self._counts, self._pages = counts, defaultdict(list)
        for name in sorted(counts, key=counts.__getitem__, reverse=True):
            problem, *check = json.loads(name)
            self._pages[problem].append(Check(*check))

    def worst(self, problem: str) -> list[Check]:
        """Lists the tests that were failed most often, as of when the book was opened."""
        return self._pages[problem][: self._replayed]

    def update(self, problem: str, duels: Sequence[Duel]) -> None:
        """A test loses a count when it is passed again, and gains one when it is newly failed."""
        loaded = [duel for duel in duels if duel.loads]
        changes = [
            (c, -1) for duel in loaded for c in compress(self.worst(problem), duel.book_passes)
        ]
        suites = (suite for duel in loaded for suite in duel.suites)
        changes += [(c, 1) for one in suites for c in compress(one.tests, map(not_, one.passes))]
        for check, change in changes:
            name = json.dumps([problem, *check])
            self._counts[name] = self._counts.get(name, 0) + change
            if self._counts[name] <= 0:
                del self._counts[name]


async def fight(
    sandbox: SandboxSettings,
    problem: PoolEntry,
    old: Sequence[Check],
    program: Reply,
    tests: Sequence[Reply],
) -> Duel:
    source, suites = (
        completed(problem.text, read_program(program.text)),
        await _suites(sandbox, problem, tests),
    )
    trials = ([LOADS], old, *(suite.tests for suite in suites))
    runs = await gather(run_checks(sandbox, source, checks) for checks in trials)
    (loads,), book_passes, *passes = map(passed, runs)
    suites = [replace(suite, passes=own) for suite, own in zip(suites, passes, strict=True)]
    return Duel(program, loads, book_passes, suites)


async def _suites(
    sandbox: SandboxSettings, problem: PoolEntry, replies: Sequence[Reply]
) -> list[Suite]:
    """The reference's values replace the tester's. A call that fails or repeats is dropped."""
    function, reference = (
        programs.checks_in(problem.label)[0].function,
        completed(problem.text, problem.solution),
    )
    claims = [programs.read_assertions(find_program(r.text) or "", function) for r in replies]
    calls = list(dict.fromkeys(check.given for own in claims for check in own))
    runs = await execute(sandbox, [Program(reference or "", call) for call in calls])
    truths = dict(zip(calls, map(programs.plain_text, runs), strict=True))
    suites = []
    for reply, own in zip(replies, claims, strict=True):
        claimed = {check.given: check.expected for check in reversed(own)}
        tests = [
            Check("call", call, truth)
            for call in dict.fromkeys(c.given for c in own)
            if (truth := truths[call])
        ]
        right = sum(agree(literal(claimed[c.given]), literal(c.expected)) for c in tests)
        suites.append(Suite(reply, tests, slips=len(own) - right))
    return suites
