"""Reads the value of one cell: as text, as a list or an object, or as the messages of a chat."""

import ast
import json
import math
import re
import warnings
from collections.abc import Mapping
from contextlib import suppress
from datetime import date, time
from decimal import Decimal
from typing import Any

from coevo_core.conversations import as_question
from coevo_core.data.escapes import lost_command
from coevo_core.data.rows import Number, Yearless, is_blank
from coevo_core.errors import InputError
from coevo_core.grading.calls import read_json

LONGEST_LITERAL = 1_000_000  # characters; Python's parser needs hundreds of bytes for each
SPEAKERS = {role: role for role in ("system", "user", "assistant", "tool")}
SPEAKERS |= {"developer": "system", "human": "user", "gpt": "assistant", "model": "assistant"}
# What a spreadsheet shows for a failed formula, in any language, or in a column that is too narrow.
_FAILED = re.compile(r"#{3,}|#[¡¿]?(?:[^\W\d]{2,}(?:/0)?[!?]|N/[ABD]|NV|\u041d/\u0414)|Err:\d{3}")
# NumPy prints no commas between items, and wraps values in array(...) or np.int64(...).
_NUMPY = re.compile(
    r"""('(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+"|[]}])(\s+(?=['"[{]))?(?:,\s+dtype=[^)]*+\)|\))?"""
    r"|array\(|np\.\w+\(([^()]*)\)"
)


def parsed(value: Any) -> Any:
    """Reads text that spells a list or an object, in JSON or as pandas writes it in a cell."""
    if not (isinstance(value, str) and value.lstrip().startswith(("[", "{"))):
        return value
    if read_json(value) is not None:
        return json.loads(value, parse_float=Number)
    if len(value) <= LONGEST_LITERAL:
        source = _NUMPY.sub(
            lambda one: (one[1] or one[3] or "") + "," * bool(one[2]), value.strip()
        )
        errors = (ValueError, TypeError, SyntaxError, MemoryError, RecursionError)
        with suppress(*errors), warnings.catch_warnings(action="ignore"):
            return read_json(json.dumps(ast.literal_eval(source))) or value
    return value


def cell_text(value: Any, column: str) -> str:
    """Spells a single value, and refuses one that was damaged on its way into the file."""
    if is_blank(value) and not isinstance(value, str):
        return ""
    if isinstance(value, bool):
        return str(value).lower()
    if not isinstance(value, str | int | float | Decimal | date | time):
        kind = "several values" if isinstance(value, list | Mapping) else type(value).__name__
        raise InputError(f"'{column}' holds {kind}, not text or a number")
    if isinstance(value, float) and math.isinf(value):
        raise InputError(f"'{column}' is Infinity, as a failed sum is; if it is meant, write ∞")
    text = str(value)
    if command := lost_command(text):
        raise InputError(
            f"'{column}' has a control character in place of {command[:20]}; "
            "in JSON, LaTeX needs a double backslash"
        )
    if re.search("[\ud800-\udfff]", text):
        raise InputError(f"'{column}' has half a character (a lone surrogate)")
    return re.sub(r"\r\n?", "\n", text).strip()


def checked_text(value: Any, column: str) -> str:
    """Spells a question or an answer, and refuses what a spreadsheet has put in its place."""
    if isinstance(value, Yearless):
        raise InputError(
            f"'{column}' holds the date {value}, which may have been typed as a fraction or a "
            "range; format the cell as text, and type it again"
        )
    if _FAILED.fullmatch(text := cell_text(value, column)):
        raise InputError(
            f"'{column}' holds {text[:20]}, a spreadsheet's sign of a failed formula or a narrow "
            "column; mend the cell, and save the file again"
        )
    return text


def messages(value: Any) -> list[Mapping[str, Any]]:
    """Returns the messages of a chat, and none for any other value."""
    match parsed(value):
        case [list() as turn]:
            return messages(turn)
        case [*chat] if all(isinstance(one, Mapping) and "content" in one for one in chat):
            return chat
    return []


def chat_text(value: Any) -> Any:
    """Turns a chat into one text, from which a prompt gets its turns back."""
    if not (chat := messages(value)):
        return value
    roles = [str(one.get("role") or "user").lower() for one in chat]
    if odd := next((role for role in roles if role not in SPEAKERS), None):
        raise InputError(f"a message has the role '{odd[:20]}', and not {', '.join(SPEAKERS)}")
    texts = (_content(one["content"]) for one in chat)
    return as_question([(SPEAKERS[role], text) for role, text in zip(roles, texts, strict=True)])


def _content(content: Any) -> str:
    match content:
        case str(text) | {"text": str(text)}:
            return text
        case list(parts):
            return "\n".join(map(_content, parts))
    raise InputError("a message holds something other than text, such as a picture")
