"""How a reply used its turns: whether it reasoned in each, and what it searched for."""

import re
from statistics import fmean
from typing import NamedTuple

from coevo_core.grading.thinking import after_thinking
from coevo_core.tools import FENCE

_RESULT = re.compile(rf"(?<={FENCE}\n){FENCE}output\n(.*?)\n{FENCE}\n", re.DOTALL)
_QUERY = re.compile(rf"{FENCE}search[ \t]*\n\s*[^\s`]")
_REASONING = re.compile(r"\s*<reasoning>\s*[^\s<].*?</reasoning>", re.DOTALL)


class Turns(NamedTuple):
    """`searches` were answered. `slips` were empty, or never closed, or came too late."""

    turns: int
    reasoned: float
    searches: int
    slips: int
    found: str


def read_turns(text: str, calls: int) -> Turns:
    """`calls` is the harness's count, so that a reply cannot earn by writing its own results."""
    parts = _RESULT.split(text)
    turns, results = (parts[::2], parts[1::2]) if len(parts) == 2 * calls + 1 else ([text], [])
    turns = [*map(after_thinking, turns)]
    searches = sum(bool(_QUERY.search(turn)) for turn in turns[:-1])
    reasoned = fmean(bool(_REASONING.match(turn)) for turn in turns)
    slips = sum(turn.count(f"{FENCE}search") for turn in turns) - searches
    return Turns(len(turns), reasoned, searches, slips, "\n\n".join(results))
