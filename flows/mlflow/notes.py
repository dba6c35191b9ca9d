"""Writes descriptions, and signs each so that one which the user has edited stays."""

import re
from collections.abc import Mapping

from coevo_core.hashing import digest
from flows.mlflow.address import without_passwords
from flows.results.markdown import as_prose

_JOINT = "\n\n<!-- -->\n\n"
_SIGNED = re.compile(r"(.*)\n\n<!-- coevo (\w+) -->", re.DOTALL)


def plain(text: str) -> str:
    """Gives one line with no password, and with its markup as entities, which MLflow shows."""
    return as_prose(without_passwords(text), lambda letter: f"&#{ord(letter)};")


def revised(note: str | None, changes: Mapping[int, str]) -> str | None:
    """Replaces the parts in those places. Returns None if nothing is to be written."""
    signed = _SIGNED.fullmatch(note or "")
    if note and not (signed and digest(signed[1]) == signed[2]):
        return None
    parts = dict(enumerate(signed[1].split(_JOINT) if signed else [])) | dict(changes)
    text = _JOINT.join(parts.get(place, "") for place in range(max(parts) + 1))
    new = f"{text}\n\n<!-- coevo {digest(text)} -->"
    return new if new != note else None
