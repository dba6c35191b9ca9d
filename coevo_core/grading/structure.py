"""Splits an answer of several parts, and decides whether their order counts."""

import re
from itertools import pairwise
from typing import NamedTuple

from coevo_core.grading.algebra import is_algebra
from coevo_core.grading.notation import normalise
from coevo_core.grading.numbers import exact_value

SET, LIST, UNION, VECTOR = "set", "list", "union", "vector"
MOST_PLAIN_ROOTS = 3

_MATRIX = re.compile(
    r"[(\[]? ?\\begin\{(?:[pb]?matrix|smallmatrix|array\} ?\{[lcr ]*)\}"
    r"((?:(?!\\begin).)*?)(?:\\\\ ?)?\\end\{\w+\} ?[)\]]?"
)
_BRACKETED = re.compile(r"(\(|\[|\\\{|\{|\\langle)(.*?)(\)|\]|\\\}|\}|\\rangle)")
_OPENS, _CLOSES = r"[(\[{]|\\langle|\\begin", r"[)\]}]|\\rangle|\\end"
_CONJUNCTION = r",? (?:and|or) "
_PLUS_MINUS = re.compile(r"\\pm(?![a-z]) ?")
_SPACED_NUMBERS = re.compile(r"-?[\d.]+(?: -?[\d.]+)+")


class Compound(NamedTuple):
    """Holds an answer's parts. `kind` is SET, LIST, UNION, VECTOR or the brackets around them."""

    kind: str
    parts: list[str]

    @property
    def is_ordered(self) -> bool:
        return self.kind not in (SET, UNION)

    def fits(self, answer: "Compound") -> bool:
        """Says whether an answer has the shape of this reference."""
        kinds = {self.kind, answer.kind}
        if len(self.parts) != len(answer.parts):
            return False
        if len(kinds) == 1 or (answer.kind == LIST and self.kind in (SET, VECTOR)):
            return True
        if kinds <= {LIST, VECTOR, "()", "[]"}:
            return self.kind == LIST or VECTOR in kinds or not self._could_be_interval
        return False

    @property
    def _could_be_interval(self) -> bool:
        return len(self.parts) == 2 and all(map(is_algebra, self.parts))


def split(text: str, as_reference: bool = False) -> Compound | None:
    """Reads a normalised list, set, union, tuple, interval or matrix.

    A bare list keeps its order, unless it is a reference that has the look of a set of roots.
    """
    if len(parts := split_at(f"{_CONJUNCTION}|[,;]", text)) > 1:
        parts = _with_both_signs(parts)
        return Compound(SET if as_reference and _are_roots(parts, text) else LIST, parts)
    if len(parts := split_at(r"\\cup| U (?=[(\[])|(?<=[)\]])U", text)) > 1:
        return Compound(UNION, parts)
    if matrix := _MATRIX.fullmatch(text):
        rows = [split_at("&", row) for row in matrix[1].split("\\\\")]
        if len(rows) == 1 or all(len(row) == 1 for row in rows):
            return Compound(VECTOR, [cell for row in rows for cell in row])
        return Compound(VECTOR, [rf"\langle {', '.join(row)} \rangle" for row in rows])
    if (bracketed := _BRACKETED.fullmatch(text)) and (parts := split_at(",", bracketed[2])):
        if bracketed[1].endswith("{"):
            return Compound(SET, _with_both_signs(parts))
        if len(parts) > 1 and not _PLUS_MINUS.search(text):
            kind = VECTOR if bracketed[1] == r"\langle" else bracketed[1] + bracketed[3]
            return Compound(kind, parts)
    if _SPACED_NUMBERS.fullmatch(text):
        return Compound(LIST, text.split())
    return Compound(SET, _with_both_signs([text])) if _PLUS_MINUS.search(text) else None


def split_at(separator: str, text: str) -> list[str]:
    """Splits at the separators outside all brackets. A stray closing bracket gives no parts."""
    parts, start, depth = [], 0, 0
    for mark in re.finditer(f"({_OPENS})|({_CLOSES})|{separator}", text):
        depth += bool(mark[1]) - bool(mark[2])
        if depth < 0:
            return []
        if depth == 0 and not mark.lastindex:
            parts.append(text[start : mark.start()])
            start = mark.end()
    return [normalise(part.strip()) for part in (*parts, text[start:])]


def _with_both_signs(parts: list[str]) -> list[str]:
    return [
        _PLUS_MINUS.sub(sign, part, count=1)
        for part in parts
        for sign in ("+-" if _PLUS_MINUS.search(part) else "+")
    ]


def _are_roots(parts: list[str], text: str) -> bool:
    """Roots are distinct values. Plain positive numbers could be any record, as `170, 3` is.

    So they count as roots only as two digits or as a few that rise, and never as flags or ranks.
    """
    if re.search(_CONJUNCTION, text) and ("," not in text or all(map(is_algebra, parts))):
        return True
    if all("=" in part for part in parts) or _PLUS_MINUS.search(text):
        return True
    are_values = all(is_algebra(part) and not part.isalpha() for part in parts)
    if not are_values or len(set(parts)) < len(parts) or ";" in text:
        return False
    if not all(re.fullmatch(r"[\d.]+", part) for part in parts):
        return True
    values = [exact_value(part) or 0 for part in parts]
    is_rising = all(low < high for low, high in pairwise(values))
    is_digit_pair = len(values) == 2 and all(len(part) == 1 for part in parts)
    is_few = is_digit_pair or (is_rising and len(values) <= MOST_PLAIN_ROOTS)
    return is_few and set(values) not in ({0, 1}, {0, 1, 2}, {1, 2, 3})
