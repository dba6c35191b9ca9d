"""Finds the final answer in a reply."""

import re

from coevo_core.checking.grader import same_answer
from coevo_core.checking.notation import THOUSANDS, normalise

MAX_ANSWER_LENGTH = 500
MAX_PLAIN_WORDS = 5
ENDING_LENGTH = 2000  # of the part of a reply in which a plain final answer is sought

_BOX = re.compile(r"\\(?:boxed|fbox)\s*\{")
_BRACE = re.compile(r"\\.|[{}]", re.DOTALL)
_ANNOUNCEMENT = re.compile(r"\banswer(?: is\b|\**:| =)[\s:*]*|^#### *", re.I | re.MULTILINE)
_SENTENCE_END = re.compile(r"[.!]\s|\n")
_VALUE = re.compile(
    r"\$\$([^$]+)\$\$|\$(?!\s)([^$\n]+)(?<!\s)\$(?!\d)|\\\((.+?)\\\)|\\\[(.+?)\\\]"
    rf"|((?<![\w.])-?(?:(?:{THOUSANDS}|\d+)(?:\.\d+| \d+/\d+|/\d+|:\d\d)?|\.\d+)"
    r"(?:%| (?:thousand|million|billion))?)",
    re.DOTALL,
)
_PROSE = re.compile(r"(?<![\\\w{])(?!and\b|or\b)[^\W\d_]{2,}")
_LETTER = re.compile(r"\(?[A-J][).:]")


def last_box(text: str) -> str | None:
    """Strict: what the last box holds. An empty, unclosed or overlong box is no answer."""
    start = max((box.end() for box in _BOX.finditer(text)), default=None)
    return None if start is None else _box_at(text, start)[0]


def solution_answer(text: str) -> str | None:
    """Returns what a worked solution marks as its answer, in boxes or after `####`."""
    boxes = [*_BOX.finditer(text)]
    if not boxes:
        _, *marked = re.split(r"(?:^|\s)####", text)
        return _unless_empty(marked[-1]) if marked else None
    found = [_box_at(text, box.end())[0] for box in boxes]
    distinct: list[str] = []
    for answer in filter(None, found):
        if not any(same_answer(answer, one) for one in distinct):
            distinct.append(answer)
    return found[-1] and " and ".join(distinct)


def _box_at(text: str, start: int) -> tuple[str | None, int]:
    depth = 1
    for brace in _BRACE.finditer(text, start, start + MAX_ANSWER_LENGTH + 1):
        depth += {"{": 1, "}": -1}.get(brace.group(), 0)
        if depth == 0:
            return _unless_empty(text[start : brace.start()]), brace.end()
    return None, start


def count_boxes(text: str) -> int:
    return len(_BOX.findall(text))


def final_answer(text: str) -> str | None:
    """Lenient: the last box; in a reply with none, the announced answer or else the last value."""
    if _BOX.search(text):
        return last_box(text)
    ending = text.rstrip()[-ENDING_LENGTH:]
    start = max((found.end() for found in _ANNOUNCEMENT.finditer(ending)), default=None)
    if start is None:
        return _value_in(ending)
    display = _VALUE.match(ending, start)
    end = _SENTENCE_END.search(ending, display.end() if display else start)
    return _value_in(ending[start : end and end.start()]) or _value_in(ending)


def _value_in(text: str) -> str | None:
    text = text.strip(" \n*")
    values = [next(filter(None, value.groups())) for value in _VALUE.finditer(text)]
    if _PROSE.search(text) and not _LETTER.match(text):
        if not values:
            return _unless_empty(text) if len(text.split()) <= MAX_PLAIN_WORDS else None
        text = values[-1]
    working, _, result = text.rpartition("=")
    is_arithmetic = not re.search(r"(?<![\\a-z])[a-z]", working, re.IGNORECASE)
    return _unless_empty(result if is_arithmetic else text)


def _unless_empty(answer: str) -> str | None:
    is_answer = len(answer) <= MAX_ANSWER_LENGTH and normalise(answer)
    return " ".join(answer.split()) if is_answer else None
