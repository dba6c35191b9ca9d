"""Spells a tool in words and its arguments one to a line, for a model that cannot write JSON.

Shown a JSON Schema, a small model copies it in place of the values.
"""

import json
import random
from collections.abc import Mapping
from typing import Any

from coevo_core.data.tool_files import Tool
from coevo_core.grading.calls import read_json


def in_words(tool: Tool) -> str:
    lines = [f"Tool: {tool['name']}. {tool['description']}".strip()]
    for name, schema in arguments_of(tool).items():
        choices = " or ".join(map(as_written, schema.get("enum", ())))
        kind = choices or " or ".join(types_of(schema)) or "any value"
        lines.append(f"- {name} ({kind}). {schema.get('description', '')}".strip())
    return "\n".join(lines)


def as_lines(arguments: Mapping[str, Any]) -> str:
    return "".join(f"{name}: {as_written(value)}\n" for name, value in arguments.items())


def read_lines(text: str, tool: Tool) -> dict[str, Any]:
    """Reads each value by its argument's type. One that does not fit stays text."""
    values = {}
    for name, schema in arguments_of(tool).items():
        own = (line for line in text.splitlines() if line.startswith(f"{name}:"))
        if written := next(own, "").removeprefix(f"{name}:").strip():
            values[name] = _value(written, schema)
    return values


def with_some_options(tool: Tool, rng: random.Random, chance: float = 0.5) -> Tool:
    """Keeps the required arguments, and each of the others with that chance."""
    schema = tool["parameters"]
    kept = {
        name: own
        for name, own in schema.get("properties", {}).items()
        if name in schema.get("required", ()) or rng.random() < chance
    }
    return tool | {"parameters": schema | {"properties": kept}}


def arguments_of(tool: Tool) -> dict[str, dict[str, Any]]:
    listed = tool["parameters"].get("properties", {})
    return {name: own if isinstance(own, dict) else {} for name, own in listed.items()}


def _value(written: str, schema: dict[str, Any]) -> Any:
    value = read_json(written)
    text = value if isinstance(value, str) else written
    for choice in schema.get("enum", ()):
        if as_written(choice).casefold() == text.casefold():
            return choice
    if "array" in (types := types_of(schema)) and not isinstance(value, list):
        items = own if isinstance(own := schema.get("items"), dict) else {}
        return [_value(part.strip(), items) for part in text.split(",")]
    return text if value is None or "string" in types else value


def types_of(schema: dict[str, Any]) -> list[str]:
    options = [schema, *(one for one in schema.get("anyOf", ()) if isinstance(one, dict))]
    named = (one.get("type", []) for one in options)
    return [t for own in named for t in ([own] if isinstance(own, str) else own) if t != "null"]


def as_written(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value)
