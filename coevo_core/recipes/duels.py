"""Code-A1's duels: a program meets a tester's suites, and the mistake book's tests."""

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
from coevo_core.rewards.mistake_book import MistakeBook
from coevo_core.sampling.policy import Reply
from coevo_core.sandbox.comparing import agree
from coevo_core.sandbox.runner import Program, run_programs

LOADS = Check("call", "0", "0")


@dataclass(frozen=True)
class Suite:
    """Its sound `tests`, how many it got wrong, and which of the sound ones the program passes."""

    reply: Reply
    tests: Sequence[Check]
    slips: int
    passes: Sequence[bool] = ()


class Duel(NamedTuple):
    task: PoolEntry
    program: Reply
    loads: bool
    book_passes: Sequence[bool]
    suites: Sequence[Suite]


def fight(
    sandbox: SandboxSettings,
    book: MistakeBook,
    task: PoolEntry,
    coded: Sequence[Reply],
    tested: Sequence[Sequence[Reply]],
) -> list[Duel]:
    old, duels = book.worst(task.question_id), []
    for program, replies in zip(coded, tested, strict=True):
        source, suites = (
            completed(task.text, read_program(program.text)),
            _suites(sandbox, task, replies),
        )
        trials = [(source, checks) for checks in ([LOADS], old, *(s.tests for s in suites))]
        (loads,), book_passes, *passes = map(passed, programs.run_checks(sandbox, trials))
        suites = [replace(suite, passes=own) for suite, own in zip(suites, passes, strict=True)]
        duels.append(Duel(task, program, loads, book_passes, suites))
    loaded = [duel for duel in duels if duel.loads]
    book.update(
        task.question_id,
        (check for duel in loaded for check in compress(old, duel.book_passes)),
        (
            check
            for duel in loaded
            for s in duel.suites
            for check in compress(s.tests, map(not_, s.passes))
        ),
    )
    return duels


def _suites(sandbox: SandboxSettings, task: PoolEntry, replies: Sequence[Reply]) -> list[Suite]:
    """The reference's values replace the tester's. A call that fails or repeats is dropped."""
    function, reference = (
        programs.checks_in(task.label)[0].function,
        completed(task.text, task.solution),
    )
    claims = [programs.read_assertions(find_program(r.text) or "", function) for r in replies]
    calls = list(dict.fromkeys(check.given for own in claims for check in own))
    runs = run_programs(sandbox, [Program(reference or "", call) for call in calls])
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
