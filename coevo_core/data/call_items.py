"""Reads requests for tool calls, as the Berkeley Function Calling Leaderboard lays them out."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from coevo_core.data.cells import Cells, as_text, structured
from coevo_core.data.columns import TOOL_MARKS
from coevo_core.errors import InputError
from coevo_core.grading.calls import OPTIONAL, Accepted
from coevo_core.records import CALLS, Item

MENU = "\n\nTools:\n"
TRUTH = "ground_truth"


def with_menu(request: str, tools: Sequence[Any]) -> str:
    return request + MENU + "\n".join(json.dumps(tool, ensure_ascii=False) for tool in tools)


def answer_files(path: Path) -> list[Path]:
    """Lists the files beside this one that may hold its accepted calls."""
    stem, dot, suffixes = path.name.partition(".js")
    own = path.with_name(f"{stem}_answers{dot}{suffixes}")
    return [one for one in (own, path.parent / "possible_answer" / path.name) if one.is_file()]


def call_item(answers: Mapping[str, Cells], cells: Cells, menu: Sequence[Any] = ()) -> Item:
    tools = [*map(_unwrapped, cells.listed(*TOOL_MARKS) or menu)]
    if not all(isinstance(tool, dict) and isinstance(tool.get("name"), str) for tool in tools):
        raise InputError("each of its tools should be an object with a name")
    truth = cells.listed(TRUTH) or answers.get(cells.id, cells).listed(TRUTH)
    if not truth:
        raise InputError(
            f"'{cells.id}' has no accepted calls: give it a '{TRUTH}', here or in a file beside "
            "this one whose name ends in _answers"
        )
    accepted = [_accepted(call, {tool["name"]: tool for tool in tools}) for call in truth]
    question = as_text(with_menu(cells.question, tools), "question")
    return Item(cells.id, question, json.dumps(accepted), kind=CALLS)


def _unwrapped(value: Any) -> Any:
    """Takes a tool or a call out of the `function` object in which OpenAI's API wraps it."""
    match value:
        case {"function": {"name": str()} as inner}:
            return inner
    return value


def _only(value: Any) -> Any:
    """Spells the arguments of one call as lists of accepted values."""
    if isinstance(value, dict):
        return {key: [_only(inner)] for key, inner in value.items()}
    return [*map(_only, value)] if isinstance(value, list) else value


def _accepted(call: Any, tools: Mapping[str, Any]) -> Accepted:
    """Reads an accepted call, with the types and required arguments that its tool describes."""
    match _unwrapped(call):
        case {"name": str(name), "arguments": arguments}:
            call = {name: _only(structured(arguments))}
    match [*call.items()] if isinstance(call, dict) else None:
        case [(name, dict(given))] if all(isinstance(values, list) for values in given.values()):
            if name not in tools:
                raise InputError(f"'{TRUTH}' calls '{name}', which is not among its tools")
        case _:
            raise InputError(f'\'{TRUTH}\' should be like [{{"tool": {{"argument": [values]}}}}]')
    schema = _part(tools[name], "parameters")
    required = listed if isinstance(listed := schema.get("required"), list) else []
    return {
        name: {
            key: [
                _typed(value, _part(_part(schema, "properties"), key))
                for value in values
                if value != OPTIONAL or key not in required or len(values) == 1
            ]
            for key, values in given.items()
        }
    }


def _typed(value: Any, schema: dict[str, Any]) -> Any:
    if isinstance(value, list):
        return [_typed(item, _part(schema, "items")) for item in value]
    is_float = (
        type(value) is int and abs(value) < 2**53 and schema.get("type") in ("float", "number")
    )
    return float(value) if is_float else value


def _part(schema: dict[str, Any], key: str) -> dict[str, Any]:
    return part if isinstance(part := schema.get(key), dict) else {}
