"""Finds the answer in a reply with no box: the one that it announces, or else its last value."""

import re

from coevo_core.grading.kinds import Text, classify
from coevo_core.grading.notation import normalise
from coevo_core.grading.prose import values_in

MAX_PLAIN_WORDS = 5
ENDING_LENGTH = 2000  # of the part of a reply in which the answer is sought

_ANNOUNCEMENT = re.compile(
    r"""
    \b(?: answer(?:\ to\ (?:the|this|your)\ \w+)? | (?:correct|right|best)\ (?:option|choice) )
        (?: \ (?:is|would\ be|must\ be|should\ be)\b | : | \ = | (?=\n) ) [\s:]*
    | \b(?= (?:option|choice)\ \(?[A-J]\)?\ is\ (?:the\ )?(?:correct|right)\b )
    | ^\#{4}\ *(?= [-$]*[\d,./]*\d\ *$ | .*\Z )  # GSM8K's mark, and no heading of a section
    """,
    re.IGNORECASE | re.MULTILINE | re.VERBOSE,
)
_LAYOUT = re.compile(
    r"""
    ^\#+\ (?:step|part|case|\d+[.)]\ ).*$ | ^[^\w\n]*step\ \d+ | ^\ *\d+[.)]\ (?=[a-z])  # numbering
    | <<[^<>]*>>  # GSM8K's notes for a calculator
    """,
    re.IGNORECASE | re.MULTILINE | re.VERBOSE,
)
_EMPHASIS = re.compile(r"(?<![\w)])\*\*|\*\*(?![\w(])")
_CLAUSE_END = re.compile(
    r"""
    (?<!\b[A-Z])(?<!\bM[rs])(?<!\bMrs)[.!](?=\s|$) | \.(?=\ [A-Z]\w*\ \w+\ \w) | \n  # a sentence's
    | (?:,?\ \(?|^)(?:because|since|which|as|so|but|given|not|i\.e)\b  # a reason's start
    | (?:;|\ [-—])\ [a-z]{2} | ,\ (?!or\ |and\ |maybe\ )[a-z]+\ (?!or\ |and\ )\w+\ \w  # a remark's
    """,
    re.VERBOSE,
)
# In running text, a lone A or I is more often a word than a choice.
_ONE_LETTER = re.compile(
    r"(?i:option |choice )?(?:\([A-J]\)|[B-HJ](?= [a-z])|[A-J](?=, [a-z]| is ))(?!.*\b[A-H]\b)"
)


def plain_answer(reply: str) -> str | None:
    if "<answer>" in reply:
        reply = "Answer: " + reply.rpartition("<answer>")[2].partition("</answer>")[0]
    ending = _LAYOUT.sub("", _EMPHASIS.sub("", reply.rstrip()[-ENDING_LENGTH:]))
    if starts := [found.end() for found in _ANNOUNCEMENT.finditer(ending)]:
        rest = ending[starts[-1] :]
        if answer := _announced(rest) or _last_value(rest):
            return answer
    return _last_value(ending)


def _announced(text: str) -> str | None:
    """Reads the answer at the start of a text, without the reason that may follow it."""
    first = next(iter(values_in(text)), None)
    past_value = first.end if first and first.start == 0 else 0
    end = _CLAUSE_END.search(text, past_value)
    clause = text[: end and end.start()].strip()
    if first and past_value >= len(clause) > 0:
        return first.text
    if not isinstance(classify(normalise(clause)), Text):
        return clause
    if letter := _ONE_LETTER.match(clause):
        return letter[0]
    return first.text if first and first.start < len(clause) else _if_short(clause)


def _last_value(text: str) -> str | None:
    values = values_in(text)
    return values[-1].text if values else _if_short(text)


def _if_short(text: str) -> str | None:
    return text if len(text.split()) <= MAX_PLAIN_WORDS else None
