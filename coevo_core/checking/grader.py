"""The one comparison of answers, for votes, rewards and evaluation alike.

Cheap rules come first, and only algebra reaches SymPy. docs/grading.md states the policy.
"""

import re
import time
from decimal import Decimal
from functools import lru_cache

from coevo_core.checking.accepted import accepted_by
from coevo_core.checking.bounds import surely_differ
from coevo_core.checking.notation import (
    MIN_ROUNDED_PLACES,
    chosen_letter,
    exact_value,
    normalise,
    rounding,
    split_unit,
)
from coevo_core.checking.structure import MAX_DEPTH, Compound, assigned_value, is_relation, split
from coevo_core.checking.symbolic import DEADLINE_SECONDS, SymbolicChecker

MAX_LENGTH = 500
VERSION = 1  # raise it, with the stages that grade, when any verdict changes

# As algebra, "on" would equal "no", and 4:30 would equal 2:15.
_NOT_ALGEBRA = re.compile(r"[^\W\d_]{2,}(?:[ ,'-]+[^\W\d_]+)*|\d+:\d\d|[^\W\d_]")
_UNROUNDED = re.compile(rf"-?\d+(?:\.\d{{1,{MIN_ROUNDED_PLACES - 1}}})?")
_checker = SymbolicChecker()


def same_answer(answer: str, reference: str) -> bool | None:
    """None means the comparison ran out of time: unequal, and worth counting."""
    verdicts = [_same(answer, one) for one in accepted_by(reference)]
    return any(verdicts) or (None if None in verdicts else False)


def _same(first: str, second: str) -> bool | None:
    if max(len(first), len(second)) > MAX_LENGTH:
        return first.split() == second.split()
    if _UNROUNDED.fullmatch(first) and _UNROUNDED.fullmatch(second):
        return Decimal(first) == Decimal(second)
    return _same_normalised(*sorted((normalise(first), normalise(second))))


@lru_cache(maxsize=2**16)
def _same_normalised(first: str, second: str) -> bool | None:
    try:
        return _Comparison().same(first, second)
    except TimeoutError:
        return None


class _Comparison:
    """Two answers have one time limit, however many parts they have."""

    def __init__(self) -> None:
        self._seconds_left = DEADLINE_SECONDS

    def same(self, first: str, second: str, depth: int = 0) -> bool:
        if first == second:
            return True
        if (numeric := _same_number(first, second)) is not None:
            return numeric
        if depth > MAX_DEPTH:
            return False
        if (a := chosen_letter(first)) and (b := chosen_letter(second)):
            return a == b
        if _is_text(first) and _is_text(second):
            return first.casefold() == second.casefold()
        if is_relation(first) != is_relation(second):
            relation, other = (first, second) if is_relation(first) else (second, first)
            if value := assigned_value(relation):
                return self.same(value, other, depth + 1)
            if "=" not in relation:
                return self._symbolic(relation, other)  # an inequality may be an interval
        compounds = split(first), split(second)
        if any(compounds):
            ours, theirs = (
                compound or Compound("set", [text], ordered=False)
                for compound, text in zip(compounds, (first, second), strict=True)
            )
            return self._same_parts(ours, theirs, depth + 1)
        return is_relation(first) == is_relation(second) and self._same_quantity(first, second)

    def _same_parts(self, first: Compound, second: Compound, depth: int) -> bool:
        if first.kind != second.kind or len(first.parts) != len(second.parts):
            return False
        unmatched = list(second.parts)
        for part in first.parts:
            candidates = unmatched[:1] if first.ordered else unmatched
            match = next((other for other in candidates if self.same(part, other, depth)), None)
            if match is None:
                return False
            unmatched.remove(match)
        return True

    def _same_quantity(self, first: str, second: str) -> bool:
        (a, a_unit), (b, b_unit) = split_unit(first), split_unit(second)
        if a_unit and b_unit and a_unit != b_unit:
            return False
        if {a_unit, b_unit} == {"percent", ""}:
            percent, plain = map(exact_value, (a, b) if a_unit else (b, a))
            if percent is not None and percent / 100 == plain:
                return True
        if (numeric := _same_number(a, b)) is not None:
            return numeric
        if all(_is_text(text) or exact_value(text) is not None for text in (a, b)):
            return a.casefold() == b.casefold()
        return self._symbolic(a, b)

    def _symbolic(self, first: str, second: str) -> bool:
        if first.replace(" ", "") == second.replace(" ", ""):
            return True
        tolerance = float(max(rounding(first), rounding(second)))
        if surely_differ(first, second, tolerance):
            return False
        _checker.start()
        started = time.monotonic()
        verdict = _checker.equal(first, second, tolerance, self._seconds_left)
        self._seconds_left -= time.monotonic() - started
        if verdict is None or self._seconds_left <= 0:
            raise TimeoutError
        return verdict


def _same_number(first: str, second: str) -> bool | None:
    """None unless both are plain numbers."""
    if (a := exact_value(first)) is None or (b := exact_value(second)) is None:
        return None
    return a == b or abs(a - b) <= max(rounding(first), rounding(second))


def _is_text(text: str) -> bool:
    return bool(_NOT_ALGEBRA.fullmatch(text))
