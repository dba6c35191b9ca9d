"""Reads the numbers of a spreadsheet that was saved where the decimal mark is a comma."""

import re
from collections.abc import Iterable
from typing import NamedTuple, Self

from coevo_core.errors import InputError

DECIMAL = re.compile(r"-?\d+(?:\.\d+)?")
_QUANTITY = re.compile(
    r"([-+\N{MINUS SIGN}]?(?:(?:[A-Z]?[€$£]|[A-Z]{3}\s)\s?-?)?)(\d(?:[\d.,\s]{0,40}\d)?)"
    r"([eE][-+]?\d+|\s?[%‰€$£°][CF]?|\s?[^\W\d][^,;\d]{0,20}(?:(?<!\s)\d)?)?"
)
_WITH_COMMA = re.compile(r"(?:\d+|[1-9]\d{0,2}(?:[.\s]\d{3})+)(?:,\d+)?")
_WITH_POINT = re.compile(r"(?:\d+|[1-9]\d{0,2}(?:,\d{3})+)(?:\.\d+)?")
_PAIR = re.compile(r"-?\d+,\d+")  # a decimal, or a list of two
_LIST = re.compile(r"-?\d+(?:,-?\d+)+")
_ADDRESS = re.compile(r"(?:\d{3}\.){3}(?!000)\d{3}")


class Style(NamedTuple):
    """Records whether a file's answers show commas as decimal marks, or in another use."""

    separator: str
    has_decimal_commas: bool
    has_points: bool

    @classmethod
    def of(cls, answers: Iterable[str], separator: str) -> Self:
        commas = points = False
        for answer in answers:
            marks = _marks(answer)
            # Excel separates by semicolons where its decimal mark is the comma.
            commas |= marks == {","} and (separator != "," or not _PAIR.fullmatch(answer))
            points |= marks == {"."} or (not marks and bool(_LIST.fullmatch(answer)))
        return cls(separator, commas, points)

    def read(self, answer: str) -> str:
        """Respells a number with a decimal point, and refuses one that could be two."""
        marks, is_pair = _marks(answer), bool(_PAIR.fullmatch(answer))
        if "," not in marks:
            return answer
        is_clear = marks == {","} and not is_pair
        if is_clear or (self.has_decimal_commas and not self.has_points):
            return _with_point(answer)
        if not self.has_decimal_commas and (self.has_points or self.separator == ","):
            return answer
        if marks == {","}:
            other = answer.replace(",", ", ")
            raise InputError(
                f"'{answer}' could be a decimal or a list, since other answers have decimal "
                f"points or lists; write {_with_point(answer)} or {other}"
            )
        whole, decimal = (re.sub(r"[.,](\d{3})", to, answer) for to in (r"\1", r".\g<1>0"))
        raise InputError(
            f"the mark in '{answer}' could be a decimal mark or separate thousands; "
            f"write {whole} or {decimal}"
        )


def _marks(answer: str) -> set[str]:
    """Returns the decimal marks under which the answer is one number, if that matters."""
    quantity = _QUANTITY.fullmatch(answer)
    if not quantity or not re.search("[.,]", quantity[2]) or _ADDRESS.fullmatch(answer):
        return set()
    forms = {",": _WITH_COMMA, ".": _WITH_POINT}
    return {mark for mark, form in forms.items() if form.fullmatch(quantity[2])}


def _with_point(answer: str) -> str:
    def respelled(quantity: re.Match[str]) -> str:
        digits = re.sub(r"[.\s]", "", quantity[2]).replace(",", ".")
        return quantity[1] + digits + (quantity[3] or "")

    return _QUANTITY.sub(respelled, answer, count=1)
