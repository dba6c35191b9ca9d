"""Splits an answer of several parts, so that every part, its order and its brackets count."""

import re
from typing import NamedTuple

from coevo_core.checking.notation import normalise

MAX_DEPTH = 4

_MATRIX = re.compile(r"\\begin\{[pb]?matrix\}(.*?)(?:\\\\ ?)?\\end\{[pb]?matrix\}")
_BRACKETED = re.compile(r"(\(|\[|\\\{|\{|\\langle)(.*?)(\)|\]|\\\}|\}|\\rangle)")
_OPENS, _CLOSES = r"[(\[{]|\\langle|\\begin", r"[)\]}]|\\rangle|\\end"
_LIST = r"[,;](?: (?:and|or) )?| (?:and|or) "
_PLUS_MINUS = re.compile(r"\\pm(?![a-z])")
_ASSIGNMENT = re.compile(
    r"(?:[A-Za-z]|\\[a-z]+)(?:_\{?\w\}?)?(?:\([a-z]\))? ?(?:=|\\in(?![a-z]))(.+)"
)
_RELATION = re.compile(r"[=<>]|\\(?:in|[lgn]eq?)(?![a-z])")


class Compound(NamedTuple):
    kind: str
    parts: list[str]
    ordered: bool


def split(text: str) -> Compound | None:
    """A normalised set, list, union, tuple, interval or matrix. None for a single value."""
    if len(parts := _split_at(_LIST, text)) > 1:
        return _set(parts)
    if len(parts := _split_at(r"\\cup", text)) > 1:
        return Compound("union", parts, ordered=False)
    if matrix := _MATRIX.fullmatch(text):
        rows = [[normalise(cell) for cell in row.split("&")] for row in matrix[1].split("\\\\")]
        is_vector = len(rows) == 1 or all(len(row) == 1 for row in rows)
        kind = "()" if is_vector else f"matrix {[len(row) for row in rows]}"
        return Compound(kind, [cell for row in rows for cell in row], ordered=True)
    if (bracketed := _BRACKETED.fullmatch(text)) and (parts := _split_at(",", bracketed[2])):
        if bracketed[1].endswith("{"):
            return _set(parts)
        if len(parts) > 1:
            kind = "()" if bracketed[1] == r"\langle" else bracketed[1] + bracketed[3]
            return Compound(kind, parts, ordered=True)
    return _set([text]) if _PLUS_MINUS.search(text) else None


def is_relation(text: str) -> bool:
    return bool(_RELATION.search(text))


def assigned_value(text: str) -> str | None:
    """The 5 of `x = 5`, or the interval of `x \\in [1, 2]`."""
    assignment = _ASSIGNMENT.fullmatch(text)
    return normalise(assignment[1]) if assignment and not is_relation(assignment[1]) else None


def _set(parts: list[str]) -> Compound:
    signed = [
        _PLUS_MINUS.sub(sign, part, count=1).replace(f"{sign} ", sign)
        for part in parts
        for sign in ("+-" if _PLUS_MINUS.search(part) else "+")
    ]
    return Compound("set", signed, ordered=False)


def _split_at(separator: str, text: str) -> list[str]:
    """At the separators outside all brackets. Nothing if a bracket closes that never opened."""
    parts, start, depth = [], 0, 0
    for mark in re.finditer(f"({_OPENS})|({_CLOSES})|{separator}", text):
        depth += bool(mark[1]) - bool(mark[2])
        if depth < 0:
            return []
        if depth == 0 and not mark.lastindex:
            parts.append(text[start : mark.start()])
            start = mark.end()
    return [normalise(part) for part in (*parts, text[start:])]
