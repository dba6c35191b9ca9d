"""Tells algebra from the text that only looks like it, such as `H2O`, `1 2 3` or `555-1234`."""

import re

TRIGONOMETRY = re.compile(r"\\(?:sin|cos|tan|sec|csc|cot)")

_COMMAND = re.compile(r"\\(?:begin|end)\{\w+\}|\\[A-Za-z]+|_\{[^{}]*\}|_\w")
_SURELY = re.compile(r"\\[A-Za-z]|[\^=]")
_OPERATES = re.compile(r"\\[A-Za-z]|[\^=\d+(_|]")
_VARIABLES = re.compile(r"-? ?[A-Za-z](?: ?[-/<> ] ?[A-Za-z])*!?")
_LOOKALIKES = re.compile(
    r"""
    [^ -~°] | [:;?#"@$%]                    # a character that algebra does not use
    | (?<![\^_{])[A-Za-z]\ ?\d              # a code, as in A1B2
    | \d\ +\d(?!\d*/) | \d\.\d+\.\d         # numbers side by side
    | \d/\d+/\d | \d/0\d                    # part of a date
    | [-+*/]$                               # C++
    """,
    re.VERBOSE,
)
_NAME = re.compile(
    r"""
    \d+(?:-\d+)+ | [\dA-Z]+(?:-[\dA-Z]+){2,} | [A-Z]{2,}-\d+  # a score, a route or a serial
    | (?:[A-Z][a-z]?(?:_\{?\d+\}?)?){2,}  # a chemical formula
    """,
    re.VERBOSE,
)
_WORD = re.compile(r"[A-Za-z]{4}|[A-Za-z]{2} +[A-Za-z]{2}|\d (?:[A-Za-z]{3}|\([A-Za-z]+\))")


def is_algebra(text: str) -> bool:
    """Says whether a normalised answer is an expression or a relation, beyond doubt."""
    return may_be_algebra(text) and bool(_OPERATES.search(text) or _VARIABLES.fullmatch(text))


def may_be_algebra(text: str) -> bool:
    """Says whether a text could be algebra, as a short run of letters such as `xy` could."""
    bare = _COMMAND.sub("()", text)
    if not text or _LOOKALIKES.search(bare) or _NAME.fullmatch(text):
        return False
    return bool(_SURELY.search(text)) or not _WORD.search(bare)


def in_radians(text: str) -> str:
    """Rewrites the degrees in an expression such as `sin 30°`, which SymPy would drop."""
    return re.sub(r"(\d+(?:\.\d+)?) ?°", r"(\\frac{\1\\pi}{180})", text)
