"""Reads a call whose arguments are all literals, and makes others like it."""

import ast
import random
import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, Self

from coevo_core.grading.python_text import expression, unparsed, value_of


class LiteralCall(NamedTuple):
    name: str
    given: tuple[Any, ...]
    named: dict[str, Any]

    @classmethod
    def read(cls, text: str) -> Self | None:
        if not isinstance(call := expression(text), ast.Call):
            return None
        given = [*map(value_of, call.args)]
        named = {one.arg or "": one.arg and value_of(one.value) for one in call.keywords}
        if not all((*given, *named.values())):
            return None
        values = {name: own[0] for name, own in named.items() if own}
        return cls(unparsed(call.func) or "", tuple(own[0] for own in given if own), values)

    def __str__(self) -> str:
        named = (f"{name}={value!r}" for name, value in self.named.items())
        return f"{self.name}({', '.join([*map(repr, self.given), *named])})"

    def by_name(self, parameters: Sequence[str]) -> dict[str, Any]:
        names = [*parameters, *(f"value {n + 1}" for n in range(len(self.given)))]
        return dict(zip(names, self.given, strict=False)) | self.named

    def is_stated_in(self, text: str) -> bool:
        """Says whether the text holds each of its numbers and strings."""
        parts = (re.escape(str(one)) for one in _leaves([*self.given, *self.named.values()]))
        return all(re.search(rf"(?<!\w){part}(?!\w)", text) for part in parts)

    def varied(self, rng: random.Random) -> Self:
        """Changes its whole numbers, and the lengths of its lists of them."""

        def other(value: Any) -> Any:
            if type(value) is int:
                return rng.randint(min(2 * value, 1), max(2 * value, 9))
            if type(value) is list and value and all(type(one) is int for one in value):
                return [rng.randint(-9, 3 * max(*value, 9)) for _ in range(rng.randint(3, 7))]
            return value

        named = {name: other(value) for name, value in self.named.items()}
        return type(self)(self.name, tuple(map(other, self.given)), named)


def _leaves(value: Any) -> Iterator[Any]:
    if isinstance(value, dict):
        value = [*value.items()]
    if isinstance(value, list | tuple | set):
        yield from (leaf for one in value for leaf in _leaves(one))
    elif type(value) in (int, float, str):
        yield value
