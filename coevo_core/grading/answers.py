"""Finds the final answer in a reply or in a worked solution, after any thinking."""

import re
from typing import NamedTuple

from coevo_core.grading.announcements import plain_answer
from coevo_core.grading.grader import same_answer
from coevo_core.grading.notation import closing, normalise
from coevo_core.grading.thinking import after_thinking

MAX_ANSWER_LENGTH = 500
MOST_BOXES, MOST_LINKING_WORDS = 16, 5

# A box with no braces holds the number, command or letter that follows it.
_BOX = re.compile(
    r"\\(?:boxed|fbox)(?:\s*(?=\{)"
    r"| *((?:-?\d|\\[a-z])[^\s${}]{0,40}?|(?<= )[A-Za-z](?! ))(?=[.,]?(?:[\s$]|\\[)\]]|$)))"
)
_NAME_BEFORE = re.compile(r"(\b[A-Za-z]\w*) *= *\$?$")
_ANOTHER = re.compile(r"(?i)\b(?:other|another|second|third|also|case|or)\b")
_CORRECTION = re.compile(r"(?i)\b(?:no|not|wait|rather|actually|instead|wrong|mistake)\b")


class _Box(NamedTuple):
    answer: str | None
    start: int
    end: int


def last_box(text: str) -> str | None:
    """Reads strictly what the last box holds. An empty, unclosed or overlong box is no answer."""
    boxes = [*_BOX.finditer(after_thinking(text))]
    return _read_box(boxes[-1]).answer if boxes else None


def count_boxes(text: str) -> int:
    return len(_BOX.findall(after_thinking(text)))


def final_answer(text: str) -> str | None:
    """Reads leniently: the last box, or else the announced answer, or else the last value."""
    if count_boxes(text):
        return last_box(text)
    return _unless_empty(plain_answer(after_thinking(text)))


def solution_answer(text: str) -> str | None:
    """Returns what a worked solution marks as its answer, in a box or after `####`.

    If it has a box for each of several roots or parts, the answer is all of them.
    """
    text = after_thinking(text)
    boxes = [_read_box(found) for found in _BOX.finditer(text)]
    if not boxes:
        _, *marked = re.split(r"(?:^|\s)####", text)
        return _unless_empty(marked[-1]) if marked else None
    parts = [boxes.pop()]
    while boxes and len(parts) < MOST_BOXES and _belong_together(text, boxes[-1], parts[0]):
        parts.insert(0, boxes.pop())
    distinct: dict[str, str] = {}
    for box in parts:
        if box.answer and not any(same_answer(box.answer, one) for one in distinct):
            distinct[box.answer] = _name_of(text, box)
    if len(set(distinct.values()) - {""}) == len(distinct) > 1:
        return _unless_empty(", ".join(f"{name} = {value}" for value, name in distinct.items()))
    are_ranges = all(re.search(r"[<>]|\\[lg]e", answer) for answer in distinct)
    return _unless_empty((" or " if are_ranges else " and ").join(distinct))


def _read_box(found: re.Match[str]) -> _Box:
    if found[1]:
        return _Box(found[1], *found.span())
    inside = found.string[found.end() : found.end() + MAX_ANSWER_LENGTH + 2]
    end = closing(inside, 0) or 0
    return _Box(_unless_empty(inside[1:end]), found.start(), found.end() + end + 1)


def _belong_together(text: str, first: _Box, second: _Box) -> bool:
    """Says whether the second box adds to the first, and is no later step or correction."""
    between, name = text[first.end : second.start], _name_of(text, first)
    if not (first.answer and second.answer) or _CORRECTION.search(between):
        return False
    words = set(re.findall(r"(?<!\\)\b[a-z]{2,}", between.lower()))
    is_list = len(words) <= MOST_LINKING_WORDS and "and" in words and ". " not in between
    is_same_unknown = bool(name) and name == _name_of(text, second)
    return is_list or not words or is_same_unknown or bool(_ANOTHER.search(between))


def _name_of(text: str, box: _Box) -> str:
    """Returns the `x` of `x = \\boxed{2}`, without any index."""
    named = _NAME_BEFORE.search(text, max(box.start - 24, 0), box.start)
    return named[1].partition("_")[0] if named else ""


def _unless_empty(answer: str | None) -> str | None:
    answer = " ".join((answer or "").split())
    return answer if len(answer) <= MAX_ANSWER_LENGTH and normalise(answer) else None
