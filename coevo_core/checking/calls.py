"""Reads the tool calls in a reply, and holds them against the accepted ones, by BFCL's rules."""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple
from unicodedata import normalize

from coevo_core.checking.tags import last_tagged

OPTIONAL = ""  # among an argument's accepted values, it lets the argument be left out
MOST_LEVELS = 32
MOST_STARTS = 64  # places at which a lenient search tries to read JSON
_TYPES = {bool: "boolean", int: "integer", float: "number", list: "array", dict: "object"}

Accepted = dict[str, dict[str, list[Any]]]  # a tool's name, then each argument's accepted values


class Call(NamedTuple):
    name: str
    arguments: dict[str, Any]


def read_json(text: str | None) -> Any:
    """None if it is no JSON, or nested past the limit."""
    with suppress(ValueError, RecursionError):
        value = json.loads(text or "")
        return value if _is_shallow(value, MOST_LEVELS) else None
    return None


def as_calls(value: Any) -> list[Call]:
    """The calls in a list of objects with a `name` and `arguments`, or in one such object."""
    calls = []
    for entry in value if isinstance(value, list) else [value]:
        match entry:
            case {"name": str(name), "arguments": dict(arguments)}:
                calls.append(Call(name, arguments))
            case {"name": str(name)} if len(entry) == 1:
                calls.append(Call(name, {}))
    return calls


def spelled(calls: Sequence[Call]) -> str | None:
    """Equal calls get equal text."""
    listed = [{"name": name, "arguments": dict(sorted(given.items()))} for name, given in calls]
    return json.dumps(listed) if calls else None


def tool_for(call: Call, description: str) -> dict[str, Any]:
    """The JSON Schema of a tool that takes just that call."""
    properties = {
        key: {
            "type": _TYPES.get(type(value), "string"),
            "description": f"The {key.replace('_', ' ')}.",
        }
        for key, value in call.arguments.items()
    }
    parameters = {"type": "object", "properties": properties, "required": [*properties]}
    return {"name": call.name, "description": description, "parameters": parameters}


def read_calls(text: str) -> list[Call]:
    return as_calls(read_json(last_tagged(text, "calls")))


def find_calls(text: str) -> list[Call]:
    """Leniently: the first calls in JSON, wherever they stand."""
    for start in [*re.finditer(r'\[\s*\{|\{\s*"', text)][:MOST_STARTS]:
        with suppress(ValueError, RecursionError):
            _, end = json.JSONDecoder().raw_decode(text, start.start())
            if calls := as_calls(read_json(text[start.start() : end])):
                return calls
    return []


def are_accepted(calls: Sequence[Call], accepted: Sequence[Accepted]) -> bool:
    """Each call must meet another of the accepted ones, in any order."""
    from scipy.optimize import linear_sum_assignment

    if len(calls) != len(accepted):
        return False
    meets = [[name in one and _fits(given, one[name]) for one in accepted] for name, given in calls]
    pairs = zip(*linear_sum_assignment(meets, maximize=True), strict=True)
    return all(meets[call][one] for call, one in pairs)


def _fits(value: Any, accepted: Any) -> bool:
    match accepted, value:
        case dict(), dict():
            options = {key: v if isinstance(v, list) else [v] for key, v in accepted.items()}
            return value.keys() <= options.keys() and all(
                any(_fits(value[key], one) for one in own) if key in value else OPTIONAL in own
                for key, own in options.items()
            )
        case list(), list():
            return len(value) == len(accepted) and all(map(_fits, value, accepted))
        case str(), str():
            return _bare(value) == _bare(accepted)
        case float(), int() if not isinstance(value, bool):
            return value == accepted
    return type(value) is type(accepted) and value == accepted


def _bare(text: str) -> str:
    return re.sub(r"[ ,./\-_*^]", "", normalize("NFC", text)).lower().replace("'", '"')


def _is_shallow(value: Any, levels: int) -> bool:
    inner = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return all(levels and _is_shallow(one, levels - 1) for one in inner)
