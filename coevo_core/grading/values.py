"""Compares the values of two numbers or expressions. Only algebra reaches SymPy."""

import time

from coevo_core.grading.algebra import in_radians
from coevo_core.grading.bounds import surely_differ
from coevo_core.grading.numbers import exact_value, rounding
from coevo_core.grading.symbolic import DEADLINE_SECONDS, SymbolicChecker

_checker = SymbolicChecker()


class Calculator:
    """Compares values within one shared time limit, past which it raises TimeoutError."""

    def __init__(self) -> None:
        self._seconds_left = DEADLINE_SECONDS

    def equal(self, first: str, second: str) -> bool:
        tolerance = max(rounding(first), rounding(second))
        if (a := exact_value(first)) is not None and (b := exact_value(second)) is not None:
            return abs(a - b) <= tolerance
        if first.replace(" ", "") == second.replace(" ", ""):
            return True
        first, second = _for_sympy(first), _for_sympy(second)
        if surely_differ(first, second, float(tolerance)):
            return False
        _checker.start()
        started = time.monotonic()
        verdict = _checker.equal(first, second, float(tolerance), self._seconds_left)
        self._seconds_left -= time.monotonic() - started
        if verdict is None or self._seconds_left <= 0:
            raise TimeoutError
        return verdict


def _for_sympy(text: str) -> str:
    if (value := exact_value(text)) is None:
        return in_radians(text)
    return rf"\frac{{{value.numerator}}}{{{value.denominator}}}"
