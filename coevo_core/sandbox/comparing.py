"""Decides when two of a program's values count as the same. The tests in a cell use it too."""

import cmath
from contextlib import suppress
from typing import Any

ABSOLUTE, RELATIVE = 1e-6, 1e-7


def agree(found: Any, expected: Any, tolerance: float = ABSOLUTE) -> bool:
    """Says whether two values are equal, but for the rounding of floats at any depth."""
    if isinstance(expected, float | complex) and isinstance(found, int | float | complex):
        with suppress(OverflowError):
            if cmath.isnan(found) and cmath.isnan(expected):
                return True
            return cmath.isclose(found, expected, rel_tol=RELATIVE, abs_tol=tolerance)
    if isinstance(expected, list | tuple) and type(found) is type(expected):
        pairs = zip(found, expected, strict=False)
        return len(found) == len(expected) and all(agree(*pair, tolerance) for pair in pairs)
    if isinstance(expected, dict) and isinstance(found, dict) and found.keys() == expected.keys():
        return all(agree(found[key], expected[key], tolerance) for key in expected)
    return found == expected
