"""Absolute Zero's puzzles. Running a program gives a puzzle its truth, and checks its answers."""

import ast
from collections.abc import Sequence
from typing import NamedTuple

from coevo_core.config.sandbox import SandboxSettings
from coevo_core.grading import programs
from coevo_core.grading.code_blocks import fenced, read_program
from coevo_core.grading.programs import Check, as_label, checks_in
from coevo_core.grading.python_text import literal, parsed, plain_call
from coevo_core.grading.questions import Parsed
from coevo_core.recipes.execution.puzzle_prompts import (
    ABDUCTION,
    ANSWER_LABELS,
    DEDUCTION,
    INDUCTION,
    puzzle,
)
from coevo_core.records import PoolEntry
from coevo_core.sandbox.comparing import agree
from coevo_core.sandbox.runner import Execution, Program
from coevo_core.task.code import execute, run_checks

# What makes a result unrepeatable. The sandbox, not this list, is what keeps a program harmless.
BANNED = frozenset(
    {"logging", "random", "secrets", "uuid", "multiprocessing", "subprocess", "threading"}
    | {"datetime", "time", "calendar", "hashlib", "hmac", "os", "sys", "pathlib", "exit", "quit"}
)


class Proposal(NamedTuple):
    kind: str
    program: str | None
    calls: Sequence[str | None]  # None for an input that is not plain
    hint: str = ""

    @classmethod
    def read(cls, kind: str, text: str, program: str | None, inputs: int) -> "Proposal":
        """For induction the program is given, and the reply has that many inputs."""
        given = _last(text, "input") or ""
        if kind != INDUCTION:
            return cls(kind, _last(text, "python"), [_call(given)])
        lines = [*given.split("\n"), *[""] * inputs][:inputs]
        return cls(kind, program, [*map(_call, lines)], (_last(text, "hint") or "").strip())

    @property
    def flaw(self) -> str | None:
        """Names a fault that shows without running it."""
        if not (self.program and all(self.calls) and (self.hint or self.kind != INDUCTION)):
            return "malformed"
        if not (tree := parsed(self.program)):
            return "syntax_error"
        return "banned_name" if BANNED & _names(tree) else None


async def as_puzzle(sandbox: SandboxSettings, proposal: Proposal) -> Parsed:
    """Each call runs in two cells, and twice in the second, so no clock or state goes unseen."""
    program = proposal.program or ""
    if proposal.flaw:
        return Parsed(program, None, proposal.flaw)
    first = await execute(sandbox, [Program(program, call) for call in proposal.calls])
    again = await execute(sandbox, [Program(program, f"[{c}, {c}][1]") for c in proposal.calls])
    return _as_puzzle(proposal, [*zip(first, again, strict=True)])


async def is_right(sandbox: SandboxSettings, puzzle: PoolEntry, reply: str) -> bool | None:
    """Returns None for a reply that has no answer of the right form."""
    if isinstance(trial := _trial(puzzle, reply), tuple):
        return all(programs.passed(await run_checks(sandbox, *trial)))
    return trial


def _as_puzzle(proposal: Proposal, runs: Sequence[tuple[Execution, Execution]]) -> Parsed:
    program, checks = proposal.program or "", []
    for call, (first, again) in zip(proposal.calls, runs, strict=True):
        value = programs.plain_text(first)
        errors = {
            first.ending: first.ending != "finished",
            "no_result": value in (None, "None"),
            "not_repeatable": value != programs.plain_text(again),
        }
        if error := next((name for name, found in errors.items() if found), None):
            return Parsed(program, None, error)
        checks.append(Check("call", call or "", value or ""))
    half = len(checks) // 2
    text = puzzle(proposal.kind, program, checks[: half or 1], proposal.hint)
    return Parsed(text, as_label(checks[half:]), None)


def _trial(task: PoolEntry, text: str) -> tuple[str | None, list[Check]] | bool | None:
    """Returns a program and its checks, unless the verdict needs no run."""
    checks, answer = checks_in(task.label), _last(text, ANSWER_LABELS[task.kind]) or ""
    if task.kind == DEDUCTION:
        found, truth = literal(answer), literal(checks[0].expected)
        return None if found is None else agree(found, truth)
    if task.kind == ABDUCTION:
        call = _call(answer)
        return (task.solution, [checks[0]._replace(given=call)]) if call else None
    return (program, checks) if (program := read_program(text)) else None


def _last(text: str, label: str) -> str | None:
    return next((body.strip("\n") for body in reversed(fenced(text, label))), None)


def _call(arguments: str) -> str | None:
    return plain_call(f"f({arguments})", "f") if arguments.strip() else None


def _names(tree: ast.AST) -> set[str]:
    names = set()
    for node in ast.walk(tree):
        match node:
            case ast.alias(name) | ast.ImportFrom(str(name)) | ast.Call(ast.Name(name)):
                names.update(name.split("."))
            case ast.Attribute(attr="random"):
                names.add("random")
    return names
