"""Reads the user's tools as JSON schemas, and says whether a call fits one."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from coevo_core.data.cells import structured
from coevo_core.data.files import read_bytes
from coevo_core.data.json_rows import json_values
from coevo_core.errors import InputError, blaming
from coevo_core.text import decode

MAX_BYTES = 4 * 2**20
MAX_TOOLS = 1000
SERVER = "server"  # in a list that MCP servers gave, the name of the one that has the tool
_SERVER_LISTS = ("mcpServers", "servers")

Tool = dict[str, Any]  # its name, description and parameters, as a menu shows them


def read_values(path: Path) -> list[Any]:
    """Reads JSON or JSON Lines."""
    if len(raw := read_bytes(path)) > MAX_BYTES:
        raise InputError(f"the file is larger than the limit of {MAX_BYTES // 2**20} MB")
    return structured([row.values for row in json_values(decode(raw).text)])


def servers_in(values: Sequence[Any]) -> dict[str, Any] | None:
    """Returns the servers, if these are the values of an MCP configuration."""
    first = values[0] if values and isinstance(values[0], dict) else {}
    return next((first[key] for key in _SERVER_LISTS if isinstance(first.get(key), dict)), None)


def tools_in(values: Sequence[Any]) -> list[Tool]:
    entries = [entry for value in values for entry in _entries(value)]
    if not 0 < len(entries) <= MAX_TOOLS:
        raise InputError(f"it has {len(entries):,} tools, and needs from 1 to {MAX_TOOLS:,}")
    tools = []
    for number, entry in enumerate(entries, 1):
        with blaming(f"tool {number}"):
            tools.append(_tool(entry))
    name, count = Counter(tool["name"] for tool in tools).most_common(1)[0]
    if count > 1:
        raise InputError(f"{count} tools are called {name!r}")
    return tools


def fits(arguments: dict[str, Any], tool: Tool) -> bool:
    """An argument that the schema does not name is refused, unless the schema invites others."""
    from referencing import Registry
    from referencing.exceptions import Unresolvable

    schema = tool["parameters"]
    is_open = {"additionalProperties", "patternProperties", "$ref", "allOf", "anyOf", "oneOf"}
    if not is_open & schema.keys():
        schema = {**schema, "additionalProperties": False}
    with suppress(RecursionError, Unresolvable):
        return _validator(schema)(schema, registry=Registry()).is_valid(arguments)  # no downloads
    return False


def _entries(value: Any) -> list[Any]:
    match value:
        case list(entries) | {"tools": list(entries)} | {"functions": list(entries)}:
            return entries
    return [value]


def _tool(entry: Any) -> Tool:
    """Takes the layouts of OpenAI, Anthropic and MCP, and a schema whose title is its name."""
    match entry:
        case {"function": dict(inner)}:
            return _tool(inner)
        case {"name": str(name)} if name:
            keys = ("parameters", "input_schema", "inputSchema")
            schema = next(filter(None, map(entry.get, keys)), None)
            if schema is None and "properties" in entry:
                schema = {k: v for k, v in entry.items() if k not in ("name", "description")}
        case {"title": str(name), "properties": dict()} if name:
            schema = {k: v for k, v in entry.items() if k not in ("title", "description")}
        case _:
            raise InputError('it should be an object with a "name" and "parameters"')
    with blaming(repr(name)):
        schema = _checked(schema or {"type": "object", "properties": {}})
    tool = {"name": name, "description": str(entry.get("description") or ""), "parameters": schema}
    return tool | ({SERVER: entry[SERVER]} if isinstance(entry.get(SERVER), str) else {})


def _checked(schema: Any) -> dict[str, Any]:
    from jsonschema import SchemaError

    if not isinstance(schema, dict):
        raise InputError("its parameters should be a JSON Schema of an object")
    try:
        _validator(schema).check_schema(schema)
    except SchemaError as error:
        place = ".".join(map(str, error.path))
        raise InputError(f"its schema is invalid at {place!r}: {error.message[:200]}") from None
    if schema.get("type", "object") != "object":
        raise InputError("its parameters should be a JSON Schema of an object")
    if outside := [one for one in _references(schema) if not one.startswith("#")]:
        raise InputError(f"its schema refers to {outside[0]!r}; put that part in the file")
    return schema


def _references(value: Any) -> Iterator[str]:
    if isinstance(value, dict):
        if isinstance(value.get("$ref"), str):
            yield value["$ref"]
        value = [*value.values()]
    for inner in value if isinstance(value, list) else ():
        yield from _references(inner)


def _validator(schema: dict[str, Any]) -> Any:
    from jsonschema import Draft202012Validator
    from jsonschema.validators import validator_for

    is_named = isinstance(schema.get("$schema"), str)
    return validator_for(schema, Draft202012Validator) if is_named else Draft202012Validator
