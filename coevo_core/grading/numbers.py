"""Reads the exact value of a normalised number."""

import re
from fractions import Fraction

MIN_ROUNDED_PLACES, MIN_ROUNDED_DIGITS = 5, 6
FLOAT_PRECISION = Fraction(1, 10**14)

PLAIN = re.compile(r"-?\d+(?:\.\d+)?")
THOUSANDS = r"[1-9]\d{0,2}(?:(?:,\d{3})+|(?: \d{3})+)(?!\d)"
SCALES = {"hundred": 10**2, "thousand": 10**3, "million": 10**6, "billion": 10**9}

_DECIMAL = r"[+-]?(?:\d+\.?\d*|\.\d+)"
_QUOTIENT = re.compile(rf"({_DECIMAL})(?: ?/ ?(?!0\d)({_DECIMAL}))?")
_FRACTION = re.compile(
    rf"(-?) ?(?:(\d*) ?\\frac ?\{{({_DECIMAL})\}} ?\{{({_DECIMAL})\}}|(\d+) (\d+)/(\d+))"
)
_SCALED = re.compile(rf"({_DECIMAL}) ({'|'.join(SCALES)})")
_SCIENTIFIC = re.compile(rf"({_DECIMAL}) ?\\times ?10\^\{{(-?\d{{1,3}})\}}")
_REPEATING = re.compile(
    r"(-?)(\d*)\.(\d*)(\\(?:overline|bar|dot)[\d{} ]+(?:\\dot[\d{} ]+)?|\(\d+\))"
)


def exact_value(text: str) -> Fraction | None:
    """Returns the value of an integer, a decimal of any kind, a fraction or a mixed number."""
    try:
        if quotient := _QUOTIENT.fullmatch(text):
            return Fraction(quotient[1]) / Fraction(quotient[2] or 1)
        if fraction := _FRACTION.fullmatch(text):
            sign, whole, top, bottom = (part for part in fraction.groups() if part is not None)
            value = int(whole or 0) + Fraction(top) / Fraction(bottom)
            return -value if sign else value
        if scaled := _SCALED.fullmatch(text):
            return Fraction(scaled[1]) * SCALES[scaled[2]]
        if scientific := _SCIENTIFIC.fullmatch(text):
            return Fraction(scientific[1]) * Fraction(10) ** int(scientific[2])
        if repeating := _REPEATING.fullmatch(text):
            sign, whole, places, period = repeating.groups()
            period = re.sub(r"\D", "", period)
            tail = Fraction(int(period or 0), 10 ** len(period) - 1)
            value = (int(whole + places or 0) + tail) / 10 ** len(places)
            return -value if sign else value
    except ZeroDivisionError:
        pass
    return None


def rounding(text: str) -> Fraction:
    """Returns how far the true value may lie from this one. Only a long decimal is rounded."""
    if "." not in text or not PLAIN.fullmatch(text):
        return Fraction(0)
    whole, _, places = text.rstrip("0").partition(".")
    if len(places) < MIN_ROUNDED_PLACES or len((whole + places).lstrip("-0")) < MIN_ROUNDED_DIGITS:
        return Fraction(0)
    return max(Fraction(1, 2 * 10 ** len(places)), abs(Fraction(text)) * FLOAT_PRECISION)
