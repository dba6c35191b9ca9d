"""Proves simple expressions unequal by interval arithmetic, which is far quicker than SymPy.

It reads only notation that has one meaning. Anything else, and every equality, is left to SymPy.
"""

import re
from collections import deque
from functools import lru_cache
from typing import Any

from mpmath import iv

MAX_LENGTH, MAX_EXPONENT = 120, 100
VARIABLES = "abckmnpqrstxyz"  # d, e, f and i may mean something else
_TOKEN = re.compile(r"\d+(?:\.\d+)?|\\[a-zA-Z]+|[a-zA-Z]+|\S")
_NUMBER = re.compile(r"0|[1-9][0-9]*|[0-9]+\.[0-9]+")
_CLOSING = {"(": ")", "{": "}"}

Interval = Any


def surely_differ(first: str, second: str, tolerance: float) -> bool:
    a, b = bounds(first), bounds(second)
    return a is not None and b is not None and abs(a - b).a > tolerance


@lru_cache(maxsize=2**10)
def bounds(text: str) -> Interval | None:
    """Returns an interval around the value, with each variable at a fixed positive number."""
    if len(text) > MAX_LENGTH:
        return None
    tokens = deque([*_TOKEN.findall(text), ""])
    try:
        value = _sum(tokens)
    except (ValueError, IndexError, ArithmeticError):
        return None
    return value if list(tokens) == [""] and abs(value).b < iv.inf else None


def _sum(tokens: deque[str]) -> Interval:
    value = 0 if tokens[0] == "-" else _product(tokens)
    while tokens[0] in ("+", "-"):
        value += (1 if tokens.popleft() == "+" else -1) * _product(tokens)
    return value


def _product(tokens: deque[str]) -> Interval:
    value = _power(tokens)
    while True:
        if tokens[0] in (r"\cdot", r"\times"):
            tokens.popleft()
        elif tokens[0] not in (r"\sqrt", r"\pi", *VARIABLES):
            return value  # a bracket or a fraction could make a call or a mixed number
        value *= _power(tokens)


def _power(tokens: deque[str]) -> Interval:
    base = _atom(tokens)
    if tokens[0] != "^":
        return base
    tokens.popleft()
    exponent = iv.mpf(tokens.popleft()) if tokens[0] in tuple("23456789") else _group(tokens, "{")
    is_whole = exponent.a == exponent.b and abs(exponent).b <= MAX_EXPONENT and iv.isint(exponent)
    if not is_whole and not (base.a > 0 and abs(exponent).b <= MAX_EXPONENT):
        raise ValueError
    return base**exponent


def _atom(tokens: deque[str]) -> Interval:
    if tokens[0] == "(":
        return _group(tokens, "(")
    token = tokens.popleft()
    if token == r"\frac":
        return _group(tokens, "{") / _group(tokens, "{")
    if token == r"\sqrt":
        return iv.sqrt(_group(tokens, "{"))
    if token == r"\pi":
        return +iv.pi
    if token in tuple(VARIABLES):
        return iv.log(VARIABLES.index(token) + 3)
    if _NUMBER.fullmatch(token):
        return iv.mpf(token)
    raise ValueError


def _group(tokens: deque[str], opening: str) -> Interval:
    if tokens.popleft() != opening:
        raise ValueError
    value = _sum(tokens)
    if tokens.popleft() != _CLOSING[opening]:
        raise ValueError
    return value
