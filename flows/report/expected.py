"""Spells out a test question's true answer, which for most kinds is stored as JSON."""

import json
from collections.abc import Callable
from typing import Any, NamedTuple

from coevo_core.data.call_items import MENU
from coevo_core.grading.calls import OPTIONAL, Accepted
from coevo_core.grading.programs import Check, checks_in
from coevo_core.images.marks import without_images
from coevo_core.records import CALLS, CODE, INSTRUCTIONS, RUBRIC
from flows.results.words import spelled_out


class Expected(NamedTuple):
    """Holds the `parts` of a right reply, and in `lead` how they make it up."""

    lead: str
    parts: list[str]


def expected(kind: str, answer: str) -> Expected:
    spellings: dict[str, tuple[str, Callable[[Any], str]]] = {
        CALLS: ("These tool calls:", _call),
        INSTRUCTIONS: ("Any reply that passes these checks:", _rule),
        RUBRIC: ("Any reply that meets these criteria:", str),
    }
    if kind == CODE:
        return Expected("A program that passes these tests:", [*map(_check, checks_in(answer))])
    if kind in spellings:
        lead, spell = spellings[kind]
        parts = [*map(spell, json.loads(answer))]
        return Expected(lead if parts else "No tool call.", parts)
    accepted = answer.splitlines()
    return Expected("Any one of these:" if len(accepted) > 1 else "", accepted)


def request_in(question: str) -> str:
    """Leaves out any image, and the list of tools that follows a request for a tool call."""
    return without_images(question).partition(MENU)[0]


def _check(check: Check) -> str:
    if check.kind == "call":
        return f"{check.given} gives {check.expected}"
    if check.kind == "script":
        return f"the input {check.given!r} prints {check.expected!r}"
    return check.expected


def _call(accepted: Accepted) -> str:
    def choices(values: list[Any]) -> str:
        shown = (json.dumps(one, ensure_ascii=False) for one in values if one != OPTIONAL)
        return " or ".join([*shown, *["left out"] * (OPTIONAL in values)])

    return " or ".join(
        f"{name}({', '.join(f'{key} = {choices(values)}' for key, values in given.items())})"
        for name, given in accepted.items()
    )


def _rule(rule: tuple[str, dict[str, Any]]) -> str:
    checker, arguments = rule
    values = [json.dumps(one, ensure_ascii=False).strip('"[]') for one in arguments.values()]
    name = spelled_out(checker.replace(":", ": "))
    return f"{name} ({', '.join(values)})" if values else name
