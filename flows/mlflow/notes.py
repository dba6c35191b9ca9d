"""The markdown of descriptions. Each is signed, so that one which the user has edited stays."""

import re
from collections.abc import Iterable, Mapping

from coevo_core.hashing import digest
from flows.mlflow.address import without_passwords

_JOINT = "\n\n<!-- -->\n\n"
_SIGNED = re.compile(r"(.*)\n\n<!-- coevo (\w+) -->", re.DOTALL)
_CODE = r"`[\w .=:/@-]+`"  # coevo's own sentences quote commands, and these can do nothing else
_MARKUP = r"[\\`*\[\]<>&|~#$@]|(?<![^\W_])_|_(?![^\W_])|:(?=\S)|(?<=www)\."


def plain(text: str) -> str:
    """Makes one line of it that shows as it is, whoever wrote it."""
    line = " ".join(without_passwords(text).split())
    return re.sub(f"({_CODE})|{_MARKUP}", lambda found: found[1] or f"&#{ord(found[0])};", line)


def bullets(title: str, lines: Iterable[str]) -> str:
    items = "\n".join(f"- {plain(line)}" for line in lines)
    return f"**{title}**\n\n{items}" if items else ""


def paragraphs(*parts: str) -> str:
    return "\n\n".join(part for part in parts if part)


def revised(note: str | None, changes: Mapping[int, str]) -> str | None:
    """Replaces the parts in those places. Returns None if nothing is to be written."""
    signed = _SIGNED.fullmatch(note or "")
    if note and not (signed and digest(signed[1]) == signed[2]):
        return None
    parts = dict(enumerate(signed[1].split(_JOINT) if signed else [])) | dict(changes)
    text = _JOINT.join(parts.get(place, "") for place in range(max(parts) + 1))
    new = f"{text}\n\n<!-- coevo {digest(text)} -->"
    return new if new != note else None
