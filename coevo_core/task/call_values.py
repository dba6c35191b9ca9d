"""Draws values for a tool's arguments, each with the way that a person might say it."""

import json
import math
import random
import re
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date, timedelta
from typing import Any, NamedTuple

from coevo_core.data.tool_files import Tool
from coevo_core.english import COUNTS, listed, name_in_words
from coevo_core.task.argument_lines import arguments_of, as_written, types_of

DEEPEST = 3  # levels of lists and objects, which also ends a schema that refers to itself
MOST_PARTS = 10  # of one list or object
MOST_WORDS = 5  # in a suggested value; a longer one is usually a description
_QUOTED = re.compile(r"""(?<!\w)['"]([^'"]{1,40})['"](?!\w)""")
_NO_VALUE = re.compile(r" or |[()]|YY|DD|HH")  # a list of choices, a remark or a date's layout
_OTHER_LAYOUT = re.compile(r"(?i)(?<![-\w])(?:MM|DD)[-/.]|YYYY[/.]|HH")
_DATES = (
    "{0:%Y-%m-%d}",
    "{0:%B} {0.day}, {0.year}",
    "{0.day} {0:%B %Y}",
    "{0:%b} {0.day} {0.year}",
)
_MONEY = {"price", "cost", "budget", "amount", "investment", "income", "salary"}

Schema = Mapping[str, Any]


class Stated(NamedTuple):
    """Holds an argument's value, and the words that stand for it in a request."""

    value: Any
    said: str


def draw_arguments(
    tool: Tool, suggested: Mapping[str, Any], rng: random.Random
) -> dict[str, Stated]:
    """Leaves out a text for which neither the schema nor `suggested` has a value."""
    return _Drawing(tool["parameters"], rng).fields(arguments_of(tool), suggested, DEEPEST)


@dataclass(frozen=True)
class _Drawing:
    root: Schema
    rng: random.Random

    def fields(self, schemas: Schema, hints: Mapping[str, Any], depth: int) -> dict[str, Stated]:
        drawn = {key: self.value(key, own, hints.get(key), depth) for key, own in schemas.items()}
        return {key: stated for key, stated in drawn.items() if stated}

    def value(self, name: str, schema: Any, hint: Any, depth: int) -> Stated | None:
        schema, rng = self._resolved(schema), self.rng
        words = set(name_in_words(name).split())
        if choices := [schema["const"]] if "const" in schema else schema.get("enum"):
            return Stated(value := rng.choice(choices), as_written(value))
        match [*types_of(schema), "string"][0]:
            case "boolean":
                return Stated(value := rng.random() < 0.75, as_written(value))
            case "integer" | "number" as kind:
                return self._number(words, schema, kind == "integer")
            case "array" if depth:
                return self._list(name, schema, hint, depth - 1)
            case "object" if depth:
                return self._object(schema, depth - 1)
            case "string":
                return self._text(words, schema, hint)
        return None

    def _resolved(self, schema: Any) -> Schema:
        """Follows references, and takes the first of any alternatives that is not null."""
        schema = dict(schema) if isinstance(schema, dict) else {}
        for _ in range(DEEPEST):
            inner: Any = self.root if "$ref" in schema else None
            for key in str(schema.pop("$ref", "#")).split("/")[1:]:
                inner = inner.get(key) if isinstance(inner, dict) else None
            for key in ("anyOf", "oneOf", "allOf"):
                inner = next((o for o in schema.pop(key, ()) if o != {"type": "null"}), inner)
            schema = (inner if isinstance(inner, dict) else {}) | schema
        return schema

    def _number(self, words: set[str], schema: Schema, is_whole: bool) -> Stated:
        rng, described = self.rng, str(schema.get("description", "")).lower()
        low, high = schema.get("minimum", -math.inf), schema.get("maximum", math.inf)
        value: float = rng.choice(
            [*rng.choices(range(1, 13), k=2), rng.randint(10, 99), rng.randint(1, 99) * 100]
        )
        if "year" in words:
            value = rng.randint(1800, 2030)
        elif not is_whole and rng.random() < 0.5:
            value = rng.randint(1, 999) / rng.choice([10, 100])
        value *= -1 if rng.random() < 0.03 else 1
        if not low <= value <= high:
            start = high - 100 if low == -math.inf else low
            value = round(rng.uniform(start, min(high, start + 100)), None if is_whole else 2)
        elif words & {"rate", "percent", "percentage"} and not is_whole and rng.random() < 0.7:
            points = rng.randint(1, 25)
            is_in_points = "percent" in described + " ".join(words) and "decimal" not in described
            if low <= (rate := points if is_in_points else points / 100) <= high:
                return Stated(rate, f"{points}%")
        if value in range(2, len(COUNTS)) and rng.random() < 0.25:
            return Stated(value, COUNTS[int(value)])
        said = f"{value:,}" if "year" not in words and rng.random() < 0.3 else str(value)
        return Stated(value, f"${said}" if words & _MONEY and rng.random() < 0.5 else said)

    def _object(self, schema: Schema, depth: int) -> Stated | None:
        fields, required = schema.get("properties", {}), schema.get("required", ())
        chosen = sorted(fields, key=lambda key: key not in required)[:MOST_PARTS]
        inner = self.fields({key: fields[key] for key in fields if key in chosen}, {}, depth)
        said = [f"{name_in_words(key)} {one.said}" for key, one in inner.items()]
        values = {key: one.value for key, one in inner.items()}
        return Stated(values, listed(said)) if inner else None

    def _list(self, name: str, schema: Schema, hint: Any, depth: int) -> Stated | None:
        rng, own = self.rng, {"description": schema.get("description", "")}
        items = own | dict(self._resolved(schema.get("items")))
        count = max(min(rng.randint(1, 5), schema.get("maxItems", 5)), schema.get("minItems", 1))
        hints = [*(hint if isinstance(hint, list) else ()), *[None] * MOST_PARTS]
        hints = hints[: min(count, MOST_PARTS)]
        drawn = filter(None, (self.value(name, items, one, depth) for one in hints))
        distinct = [*{as_written(one.value): one for one in drawn}.values()]
        if not distinct:
            return None
        values, said = [one.value for one in distinct], [one.said for one in distinct]
        spelled = json.dumps(values, ensure_ascii=False)
        return Stated(values, rng.choice([spelled, listed(said), listed(said), ", ".join(said)]))

    def _text(self, words: set[str], schema: Schema, hint: Any) -> Stated | None:
        rng, described = self.rng, str(schema.get("description", ""))
        is_date = schema.get("format", "date" if "date" in words else None) == "date"
        if is_date and not _OTHER_LAYOUT.search(described):
            day = date(1900, 1, 1) + timedelta(rng.choice([0, 44_000]) + rng.randrange(3650))
            return Stated(day.isoformat(), rng.choice(_DATES).format(day))
        shown = [*filter(is_value, [*schema.get("examples", ()), *_QUOTED.findall(described)])]
        if not (choices := [*rng.sample(shown, min(len(shown), 1)), *filter(is_value, [hint])]):
            return None
        text = rng.choice(choices)
        return Stated(text, f"'{text}'" if rng.random() < 0.15 else text)


def is_value(text: Any) -> bool:
    """Says whether a text could be an argument's value, rather than a remark on it."""
    return (
        isinstance(text, str) and 0 < len(text.split()) <= MOST_WORDS and not _NO_VALUE.search(text)
    )
