"""Follows the arithmetic of a reply to a word problem, as a reader with a calculator would."""

import ast
import operator
import re
from collections import Counter
from decimal import Decimal
from fractions import Fraction
from typing import NamedTuple

from coevo_core.english import COUNTS
from coevo_core.grading.answers import last_box

NUMBER = r"(?<![\w.])(?:\d{1,3}(?:,\d{3}){1,6}|\d{1,20})(?:\.\d{1,20})?(?!\d|\.\d)"
_UNIT = r" (?!x )[A-Za-z]{1,20}"
_TERM = rf"\({{0,3}}\$?{NUMBER}(?:{_UNIT}){{0,2}}\){{0,3}}"
STEP = re.compile(
    rf"(?P<sum>{_TERM}(?: ?[-+*/x\u00d7\u00f7] ?{_TERM}){{1,7}}) ?= ?\$?(?P<result>{NUMBER})"
)
# A step that follows one of these is the end of a longer one, as in "20% of 50 + 3 = 13".
_UNFINISHED = re.compile(r"(?:\d[^.,;:\n]{0,80}|[-+*/^\\{(] ?)$")
_SIGNS = str.maketrans({"x": "*", "\u00d7": "*", "\u00f7": "/", "$": None})
_OPERATIONS = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
}
_WORDS = {word: number for number, word in enumerate(COUNTS) if number > 1}
_WORDS |= {"twice": 2, "half": 2, "dozen": 12}


class Working(NamedTuple):
    """Holds a reply with its slips corrected. A complete one uses all the question's numbers."""

    text: str
    answer: str
    is_complete: bool


def recalculated(question: str, reply: str) -> Working | None:
    """Returns the reply's working if it is sound, which takes all of these.

    Every equals sign belongs to a step of plain arithmetic, and the last result is the answer.
    Each step uses up numbers from the question or from earlier steps. Each result is a positive
    decimal, and is whole if all the question's numbers are.
    """
    if not (steps := _steps(reply)):
        return None
    given, words = _numbers(question), re.findall(r"\w+", question.lower())
    named = Counter(Fraction(_WORDS[word]) for word in words if word in _WORDS)
    left, fixes = given + named, dict[Fraction, str]()
    are_whole = all(number.denominator == 1 for number in given)
    text, start, answer = "", 0, ""
    for step in steps:
        lead, written = reply[start : step.start()], _corrected(step["sum"], fixes)
        value, claimed, used = calculate(written), _value(step["result"]), _numbers(written)
        if not value or value < 0 or used - left or (are_whole and value.denominator > 1):
            return None
        text += _corrected(reply[start : step.start("result")], fixes)
        answer = f"{Decimal(value.numerator) / value.denominator:f}"
        if value != claimed:
            # With units, "3 hours + 30 minutes = 210 minutes" is no slip.
            is_slip = not (re.search(_UNIT, written) or _UNFINISHED.search(lead))
            if not is_slip or claimed in given or Fraction(answer) != value:
                return None
            fixes[claimed] = answer
        left = left - used + Counter([value])
        text, start = text + answer, step.end()
    text += _corrected(reply[start:], fixes)
    boxed = re.fullmatch(rf"\\?\$?({NUMBER})", last_box(text) or "")
    if not boxed or _value(boxed[1]) != Fraction(answer):
        return None
    return Working(text, answer, not left - named - Counter([Fraction(answer)]))


def bare_sums(reply: str) -> str:
    """Returns the steps with no words, as in "3 * 4 = 12. 12 + 1 = 13.", if all are plain."""
    return " ".join(f"{_plain(step['sum'])} = {step['result']}." for step in _steps(reply))


def _steps(reply: str) -> list[re.Match[str]]:
    steps = [*STEP.finditer(reply)]
    return steps if len(steps) == reply.count("=") else []


def _plain(written: str) -> str:
    return re.sub(r" ?([-+*/]) ?", r" \1 ", re.sub(_UNIT, "", written).translate(_SIGNS))


def _value(number: str) -> Fraction:
    return Fraction(number.replace(",", ""))


def _numbers(text: str) -> Counter[Fraction]:
    return Counter(map(_value, re.findall(NUMBER, text)))


def _corrected(text: str, fixes: dict[Fraction, str]) -> str:
    return re.sub(NUMBER, lambda number: fixes.get(_value(number[0]), number[0]), text)


def calculate(written: str) -> Fraction | None:
    """Returns the value of a step's sum, or None if it has none."""
    source = _plain(written).replace(",", "")

    def value(node: ast.expr) -> Fraction:
        if isinstance(node, ast.BinOp):
            return Fraction(_OPERATIONS[type(node.op)](value(node.left), value(node.right)))
        return Fraction(source[node.col_offset : node.end_col_offset])

    try:
        return value(ast.parse(source, mode="eval").body)
    except (SyntaxError, ValueError, ZeroDivisionError):
        return None
