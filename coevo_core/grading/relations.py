"""Reads the value that an equation names, and the range that inequalities describe."""

import re
from typing import NamedTuple

from coevo_core.grading.structure import split_at

_RELATION = re.compile(r"[=<>]|\\(?:in|[lgn]e|approx)(?![a-z])")
_ARGUMENTS = re.compile(r"\([^()]*\)|\[[^\[\]]*\]|_\{[^{}]*\}|_\w|\^\{-1\}(?=\()")
_NAME = re.compile(r"\\frac\{d\w\}\{d\w\}|d\w/d\w|(?:[^\W\d]|[ '|{}]|\\(?!times|frac|sqrt|pi))+\d?")
_VARIABLES = re.compile(r"\((?: ?[A-Za-z](?:_\S+?)? ?,?)+\)")
_VARIABLE = r"[A-Za-z]|\\(?:theta|alpha|beta|lambda)"
_SET_BUILDER = re.compile(
    rf"\\?\{{ ?(?:{_VARIABLE})(?: ?\\in ?(?:\\mathbb\{{R\}}|R))? ?(?:\\mid|[|:])(.*?)\\?\}}"
)
_COMPARISON = re.compile(r" ?([<>]|\\[lgn]e(?![a-z])) ?")
_REVERSED = {">": "<", r"\ge": r"\le"}
_ALL_REALS = re.compile(r"\\mathbb\{R\}|all real numbers", re.IGNORECASE)
_FROM_BELOW, _TO_ABOVE = r"(-\infty", r"\infty)"


class Named(NamedTuple):
    """Holds a name and all that it is said to equal. Plain arithmetic has no name."""

    name: str
    values: list[str]


class Range(NamedTuple):
    variable: str
    intervals: str


def is_relation(text: str) -> bool:
    return bool(_RELATION.search(text))


def read_named(text: str) -> Named | None:
    """Reads `AB = 12`, `x \\in [1, 2]` or `6/4 = 1.5`. An approximation counts only on its own."""
    if not is_relation(text) or len(split_at(r"[,;]| (?:and|or) ", text)) > 1:
        return None
    exact, *approximate = split_at(r"\\approx", text) or [""]
    first, *values = split_at(r"=|\\in(?![a-z])", exact) or [""]
    if not (values or approximate) or any(map(is_relation, values)):
        return None
    if not first or _NAME.fullmatch(_ARGUMENTS.sub("", first)) or _VARIABLES.fullmatch(first):
        return Named(first, values or approximate[:1])
    has_variable = re.search(r"[A-Za-z<>]", re.sub(r"\\(?![lgn]e\b)[a-z]+", "", first))
    return None if has_variable else Named("", [first, *values])


def read_range(text: str) -> Range | None:
    """Writes inequalities in one variable, or a set built from them, as a union of intervals."""
    if _ALL_REALS.fullmatch(text):
        return Range("", f"{_FROM_BELOW}, {_TO_ABOVE}")
    if built := _SET_BUILDER.fullmatch(text):
        text = built[1]
    if not _COMPARISON.search(text):
        return None
    variables, intervals = set(), []
    for case in split_at(r",? or |,|\\cup|\\lor|\\vee", text):
        bounds = [_bounds(condition) for condition in split_at(r" and |\\land", case)]
        if not bounds or not all(bounds):
            return None
        sides = [side for own in bounds for side in own]
        variables |= {variable for variable, _, _ in sides}
        ends = {end: spelled for _, end, spelled in sides}
        if len(ends) < len(sides) or ("hole" in ends and len(ends) > 1):
            return None
        if hole := ends.get("hole"):
            intervals += [f"{_FROM_BELOW}, {hole})", f"({hole}, {_TO_ABOVE}"]
        else:
            intervals.append(f"{ends.get('low', _FROM_BELOW)}, {ends.get('high', _TO_ABOVE)}")
    return Range(variables.pop(), r" \cup ".join(intervals)) if len(variables) == 1 else None


def _bounds(condition: str) -> list[tuple[str, str, str]]:
    """Returns each bound as its variable, the end that it sets, and its spelling in an interval."""
    chain, found = _COMPARISON.split(condition), []
    for left, sign, right in zip(chain[::2], chain[1::2], chain[2::2], strict=False):
        if sign in _REVERSED:
            left, sign, right = right, _REVERSED[sign], left
        on_left, on_right = (bool(re.fullmatch(_VARIABLE, side)) for side in (left, right))
        if on_left == on_right:
            return []
        if sign == r"\ne":
            found.append((left, "hole", right) if on_left else (right, "hole", left))
        elif on_left:
            found.append((left, "high", right + (")" if sign == "<" else "]")))
        else:
            found.append((right, "low", ("(" if sign == "<" else "[") + left))
    return found
