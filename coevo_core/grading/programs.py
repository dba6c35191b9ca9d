"""Checks a program by running it. A wrong answer, a crash and a time-out stay apart."""

import ast
import json
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Literal, NamedTuple

from coevo_core.config.sandbox import SandboxSettings
from coevo_core.grading.python_text import literal, parsed, plain_call, unparsed
from coevo_core.sandbox.comparing import agree
from coevo_core.sandbox.runner import Execution, Program, run_programs

WRONG = "its answer is wrong"


class Check(NamedTuple):
    """States one thing that a program must do.

    kind    given               expected
    call    an expression       its value, as a literal
    script  standard input      standard output
    tests   a function's name   Python that calls it as `candidate`, and raises if it is wrong

    Any lines before a call's last are its set-up, which runs after the program.
    """

    kind: Literal["call", "script", "tests"]
    given: str
    expected: str

    @property
    def function(self) -> str | None:
        return None if self.kind == "script" else self.given.split("\n")[-1].partition("(")[0]


def as_label(checks: Iterable[Check]) -> str:
    return json.dumps(list(checks))


def checks_in(label: str | None) -> list[Check]:
    return [Check(*fields) for fields in json.loads(label or "[]")]


def read_assertions(source: str, function: str | None = None) -> list[Check]:
    """Reads the lines `assert f(literals) == literal`. One that is cut short spoils no other."""
    trees = (
        [whole] if (whole := parsed(source)) else map(parsed, map(str.strip, source.split("\n")))
    )
    found = []
    for node in (node for tree in trees if tree for node in tree.body):
        match node:
            case ast.Assert(ast.Compare(left, [ast.Eq()], [right])):
                call, value = plain_call(unparsed(left) or "", function), unparsed(right)
                if call and value and literal(value):
                    found.append(Check("call", call, value))
    return found


def completed(question: str, program: str | None) -> str | None:
    """Puts the question before the program if it is itself Python, such as a stub."""
    if program is None or "from __future__" in program or not parsed(question):
        return program
    return f"{question}\n{program}"


def plain_text(run: Execution) -> str | None:
    """Returns a run's value as a literal, if it finished with one that reads back the same."""
    with suppress(ValueError, RecursionError):  # too many digits, or too deep
        if run.ending == "finished" and literal(text := repr(run.value)) == (run.value,):
            return text
    return None


def run_checks(
    settings: SandboxSettings, trials: Iterable[tuple[str | None, Sequence[Check]]]
) -> list[list[Execution]]:
    """Runs each program on each of its checks. Only a run that passes ends as `finished`."""
    trials = list(trials)
    distinct = {(source, check): None for source, checks in trials if source for check in checks}
    runs = run_programs(settings, [_as_program(*pair) for pair in distinct])
    judged = {pair: _judged(run, pair[1]) for pair, run in zip(distinct, runs, strict=True)}
    absent = Execution("crashed", error="there is no program")
    return [[judged[s, check] if s else absent for check in checks] for s, checks in trials]


def passed(runs: Iterable[Execution]) -> list[bool]:
    return [run.ending == "finished" for run in runs]


def first_fault(runs: Iterable[Execution]) -> Execution | None:
    return next((run for run in runs if run.ending != "finished"), None)


def _as_program(source: str, check: Check) -> Program:
    if check.kind == "script":
        return Program(source, stdin=check.given)
    if check.kind == "tests":
        return Program(source, check.given, check.expected)
    *setup, call = check.given.split("\n")
    return Program("\n".join([source, *setup]), call)


def _judged(run: Execution, check: Check) -> Execution:
    if run.ending != "finished" or check.kind == "tests":
        return run
    if check.kind == "script":
        is_right = run.output.split() == check.expected.split()
    else:
        is_right = any(agree(run.value, value) for value in literal(check.expected) or ())
    return run if is_right else replace(run, ending="failed", error=WRONG)
