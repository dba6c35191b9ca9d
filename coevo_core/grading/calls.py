"""Reads the tool calls in a reply, and holds them against the accepted ones, by BFCL's rules."""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple
from unicodedata import normalize

from coevo_core.grading.tags import last_tagged
from coevo_core.grading.thinking import after_thinking

OPTIONAL = ""  # among an argument's accepted values, it lets the argument be left out
MOST_LEVELS = 32
MOST_STARTS = 64  # places at which a lenient search tries to read JSON
_TYPES = {bool: "boolean", int: "integer", float: "number", list: "array", dict: "object"}

Accepted = dict[str, dict[str, list[Any]]]  # a tool's name, then each argument's accepted values


class Call(NamedTuple):
    name: str
    arguments: dict[str, Any]


def read_json(text: str | None) -> Any:
    """Returns the value, or None if the text is no JSON or is nested past the limit."""
    with suppress(ValueError, RecursionError):
        value = json.loads(text or "")
        return value if is_shallow(value) else None
    return None


def is_shallow(value: Any, levels: int = MOST_LEVELS) -> bool:
    """Says whether a JSON value is nested no more than that many levels."""
    if not isinstance(value, dict | list):
        return True
    inner = value.values() if isinstance(value, dict) else value
    return levels > 0 and all(is_shallow(one, levels - 1) for one in inner)


def as_calls(value: Any) -> list[Call]:
    """Returns the calls in a list of objects, or in one object. One malformed call spoils all."""
    calls = [*map(_as_call, value if isinstance(value, list) else [value])]
    return [call for call in calls if call] if all(calls) else []


def spelled(calls: Sequence[Call]) -> str | None:
    """Spells calls as JSON, so that equal calls get equal text."""
    listed = [{"name": name, "arguments": dict(sorted(given.items()))} for name, given in calls]
    return json.dumps(listed) if calls else None


def tool_for(call: Call, description: str) -> dict[str, Any]:
    """Returns the JSON Schema of a tool that takes just that call."""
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
    """Reads strictly: the last `<calls>` block, or else every `<tool_call>` block."""
    if listed := last_tagged(text, "calls"):
        return as_calls(read_json(listed))
    blocks = [block.partition("</tool_call>") for block in _tool_call_blocks(text)]
    return _of_all([as_calls(read_json(inside)) if end else [] for inside, end, _ in blocks])


def find_calls(text: str) -> list[Call]:
    """Reads leniently: the first calls in JSON, in each `<tool_call>` block or else anywhere."""
    return _of_all([*map(_first_calls, _tool_call_blocks(text) or [after_thinking(text)])])


def are_accepted(calls: Sequence[Call], accepted: Sequence[Accepted]) -> bool:
    """Says whether each call meets another of the accepted ones, in any order."""
    from scipy.optimize import linear_sum_assignment

    if len(calls) != len(accepted):
        return False
    meets = [[name in one and _fits(given, one[name]) for one in accepted] for name, given in calls]
    pairs = zip(*linear_sum_assignment(meets, maximize=True), strict=True)
    return all(meets[call][one] for call, one in pairs)


def _as_call(entry: Any) -> Call | None:
    match entry:
        case {"function": dict(inner)}:  # as OpenAI's API wraps it
            return _as_call(inner)
        case {"name": str(name), "arguments": given} | {"name": str(name), "parameters": given}:
            arguments = read_json(given) if isinstance(given, str) else given
            return Call(name, arguments) if isinstance(arguments, dict) else None
        case {"name": str(name)} if len(entry) == 1:
            return Call(name, {})
    return None


def _tool_call_blocks(text: str) -> list[str]:
    return after_thinking(text).split("<tool_call>")[1:]


def _of_all(blocks: list[list[Call]]) -> list[Call]:
    return [call for calls in blocks for call in calls] if all(blocks) else []


def _first_calls(text: str) -> list[Call]:
    """A list is read whole, so that a call is never picked out from among malformed ones."""
    for start in [*re.finditer(r'\[\s*\{|\{\s*"', text)][:MOST_STARTS]:
        calls = []
        with suppress(ValueError, RecursionError):
            _, end = json.JSONDecoder().raw_decode(text, start.start())
            calls = as_calls(read_json(text[start.start() : end]))
        if calls or (start[0][0] == "[" and '"name"' in text[start.start() :].partition("]")[0]):
            return calls
    return []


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
    """Drops what BFCL drops from text, except for a decimal point and a minus sign."""
    dropped = r"[ ,/_*^]|\.(?!\d)|(?<=\w)-|-(?!\d)"
    return re.sub(dropped, "", normalize("NFC", text)).lower().replace("'", '"')
