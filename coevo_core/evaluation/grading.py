"""Grades replies to held-out questions of each kind, strictly and leniently."""

import json
from collections.abc import Sequence
from typing import Any, NamedTuple

from coevo_core.checking import calls, programs
from coevo_core.checking.answers import final_answer, last_box
from coevo_core.checking.grader import same_answer
from coevo_core.checking.python_text import find_program, read_program
from coevo_core.recipes.base import Recipe
from coevo_core.records import ANSWER, CALLS, CODE, HeldOut
from coevo_core.sampling.player import Reply


class Grade(NamedTuple):
    """`lenient` is the strict `answer` wherever there is one. `is_right` is None at a time-out."""

    answer: str | None
    lenient: str | None
    is_right: bool | None
    error: str | None = None


def grade(recipe: Recipe[Any], work: Sequence[tuple[HeldOut, Reply]]) -> list[Grade]:
    """The questions are of one kind."""
    if work[0][0].kind == CODE:
        return _programs(recipe, work)
    return [_calls(*one) if one[0].kind == CALLS else _answer(recipe, *one) for one in work]


def _answer(recipe: Recipe[Any], item: HeldOut, reply: Reply) -> Grade:
    answer = recipe.read_answer(reply) if recipe.answers_in == ANSWER else last_box(reply.text)
    lenient = final_answer(reply.text) if answer is None else answer
    return Grade(answer, lenient, lenient is not None and same_answer(lenient, item.answer))


def _calls(item: HeldOut, reply: Reply) -> Grade:
    made = calls.read_calls(reply.text)
    found = made or calls.find_calls(reply.text)
    is_right = calls.are_accepted(found, json.loads(item.answer))
    return Grade(calls.spelled(made), calls.spelled(found), is_right)


def _programs(recipe: Recipe[Any], work: Sequence[tuple[HeldOut, Reply]]) -> list[Grade]:
    found = [find_program(reply.text) for _, reply in work]
    trials = (
        (programs.completed(item.question, program), programs.checks_in(item.answer))
        for (item, _), program in zip(work, found, strict=True)
    )
    faults = map(programs.first_fault, programs.run_checks(recipe.settings.sandbox, trials))
    return [
        Grade(
            read_program(reply.text),
            program,
            None if fault and fault.ending == "timed_out" else not fault,
            f"{fault.ending}: {fault.error}" if fault else None,
        )
        for (_, reply), program, fault in zip(work, found, faults, strict=True)
    ]
