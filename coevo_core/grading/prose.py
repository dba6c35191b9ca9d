"""Finds the values in a sentence, each one whole: with its sign, its root and its unit."""

import re
from typing import NamedTuple

from coevo_core.grading.dates import DATE
from coevo_core.grading.notation import FUNCTIONS
from coevo_core.grading.units import SCALES_VALUE, is_measure

MOST_UNIT_WORDS = 4

# An expression is terms with operators between them, and a term is atoms side by side.
_NUMBER = r"""
    \d+ (?: (?:[,.:]|\{,\}|,\\!\ ?|\\,)\d+ | [ \u2009\u202f]\d{3}(?![\d,]) )* (?:\ \d+/\d+|e-?\d+)?
    | \.\d+"""
_COMMAND = r"\\[A-Za-z]+ (?:_\d+|_\{\d+\})? (?:\ (?=[\d\\{]|[a-z]\b))? | \\[{}]"
_FUNCTION = rf"(?:sqrt|pi|{FUNCTIONS})(?![a-z])"
_GROUP = r"\{(?:[^{}]|\{(?:[^{}]|\{[^{}]*\})*\})*\}"
_VARIABLE = r"(?<![A-Za-z'])[A-Za-z](?![A-Za-z]|'[a-z])"
_SYMBOL = r"\\?[$%] | [€£¥₹°π√∛∞¼-¾⅐-⅞⁰¹²³⁴-⁻] | \ (?=\\[a-z]|[π√¼-¾]) | (?<=\d)!(?=\ [a-z]|\.)"
_ATOM = f"(?>{_NUMBER}|{_COMMAND}|{_FUNCTION}|{_GROUP}|{_VARIABLE}|{_SYMBOL})"
_SIGN = "[-+\u2212\u2013\u2014±]"
_OPERATOR = rf"(?:{_SIGN} | \*\*? | [/^_=<>\u00d7÷·≤≥≈] | (?<=\d\ )(?:x|over)(?=\ [$\d]))"
_INSIDE = f"(?:{_ATOM}|{_OPERATOR}|[, ])"
_TERM = rf"(?:{_ATOM} | [(\[] (?:{_INSIDE}|\({_INSIDE}++\))++ [)\]])++"
_MINUS = r"(?:negative|minus|(?<=is\ )-)\ "
_EXPRESSION = rf"(?:{_SIGN}|{_MINUS})? (?!\ ){_TERM} (?:!?\ ?{_OPERATOR}\ ?{_SIGN}?{_TERM})*+"
_MARKED = r"\$\$[^$]+\$\$ | \$(?!\s)[^$\n]+(?<!\s)\$(?!\d) | \\\(.+?\\\) | \\\[.+?\\\]"
_VALUE = re.compile(
    rf"(?P<marked>{_MARKED}) | (?<![^\W_]) (?:(?i-x:{DATE.pattern})(?!\d) | {_EXPRESSION})",
    re.DOTALL | re.VERBOSE,
)
_HAS_VALUE = re.compile(r"[\dπ∞¼-¾⅐-⅞]|\\[a-z]|^\([A-J]\)$")
_UNIT_WORD = re.compile(r"[ /]?([^\W\d_]+(?:\.m\b)?)(?:\^\{?-?\d\}?|[²³])?")
_QUALIFIER = re.compile(r" ?(?:below zero|or (?:more|less|fewer)\b)")
_LEADS_ON = ("in", "at", "as", "us", "per", "square", "cubic")  # and cannot end a unit
_DENIAL = re.compile(r"(?:not|n't|no longer|never|than|instead of)(?: be| equal to)? $")
_NO_VARIABLE = re.compile(r"\\[A-Za-z]+|(?<=\d)(?: ?x ?(?=[\d$])| ?[gmL]\b)")


class Value(NamedTuple):
    text: str
    start: int
    end: int


def values_in(text: str) -> list[Value]:
    """Returns the values that a text states. Those that it lists side by side count as one."""
    values: list[Value] = []
    position = 0
    while found := _VALUE.search(text, position):
        start, position = found.span()
        if not (found["marked"] or _HAS_VALUE.search(found[0])):
            continue
        position = _end_of_unit(text, position)
        if _DENIAL.search(text, max(start - 24, 0), start):
            continue
        own = _result(text[start:position])
        if (
            values
            and "=" not in found[0]
            and _is_link(text[values[-1].end : start], text[position:])
        ):
            listed = values.pop()
            own, start = listed.text + text[listed.end : start] + own, listed.start
        values.append(Value(own, start, position))
    return values


def _is_link(between: str, after: str) -> bool:
    """A comma lists values, unless it starts a clause, as in `On day 3, 12 apples remain`."""
    if between == ", ":
        return not re.match(r" (?!and |or )[a-z]", after)
    return between.removeprefix(",") in (" and ", " or ")


def _end_of_unit(text: str, end: int) -> int:
    """Passes over measures such as `km per hour`, and over words that change the value."""
    position = end
    for _ in range(MOST_UNIT_WORDS):
        if qualifier := _QUALIFIER.match(text, position):
            return qualifier.end()
        if not (word := _UNIT_WORD.match(text, position)):
            break
        position = word.end()
        if word[0].strip(" /") not in _LEADS_ON:
            if not (SCALES_VALUE.fullmatch(word[1]) or is_measure(word[1].replace(".", ""))):
                break
            end = position
    return end


def _result(working: str) -> str:
    """Returns the result of a sum such as `6 x 7 = 42`, and leaves an equation whole."""
    working = re.sub("^(?:negative|minus|-) ", "-", working)
    left, _, result = working.rpartition("=")
    has_variable = re.search("[A-Za-z]", _NO_VARIABLE.sub("", left))
    is_sum = left and (not has_variable or "=" in left) and not re.search(r", | (?:and|or) ", left)
    value = result.strip(" $").removesuffix(r"\)").removesuffix(r"\]") if is_sum else working
    return re.sub(r"^([\d.,]+)([gmLNV])$", r"\1 \2", value)  # in a sentence, 5m is metres
