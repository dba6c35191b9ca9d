"""Markdown in which whatever a model or a user wrote stays text."""

import re
from collections.abc import Iterable, Sequence

from flows.process.console import Row

_MARKUP = re.compile(
    r"[\\`*\[\]<>|~&#@]"
    r"|(?<![^\W_])_|_(?![^\W_])"  # inside a word, an underscore is no markup
    r"|:(?=//)|(?<=www)\."  # a bare address would become a link
    r"|^[-+=](?![\d.])",
    re.IGNORECASE,
)
_CODE = re.compile(r"((?<!`)`coevo [\w .=-]+`(?!`))")
_NUMBERED = re.compile(r"^(\d+)([.)])(?= |$)")


def as_text(value: object) -> str:
    """Gives one line that renders as the value's own characters."""
    return _escaped(" ".join(("" if value is None else str(value)).split()))


def as_prose(sentence: str) -> str:
    """Like `as_text`, but a command between backticks is shown as code, as coevo means it."""
    parts = _CODE.split(" ".join(sentence.split()))
    return "".join(part if place % 2 else _escaped(part) for place, part in enumerate(parts))


def bullets(lines: Iterable[str]) -> str:
    return "\n".join(f"- {as_prose(line)}" for line in lines)


def table(rows: Sequence[Row]) -> str:
    if not rows:
        return ""
    lines = [map(as_text, rows[0]), ["---"] * len(rows[0])]
    lines += [map(as_text, row.values()) for row in rows]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def sections(bodies: dict[str, str]) -> str:
    """Gives each body under its heading, and leaves out the empty ones."""
    return "\n\n".join(f"#### {title}\n\n{body}" for title, body in bodies.items() if body)


def _escaped(text: str) -> str:
    return _NUMBERED.sub(r"\1\\\2", _MARKUP.sub(r"\\\g<0>", text))
