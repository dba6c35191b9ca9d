"""Writes Markdown in which whatever a model or a user wrote stays text."""

import re
from collections.abc import Callable, Iterable, Sequence

from flows.process.console import Row

_MARKUP = re.compile(
    r"[\\`*\[\]<>|~&#@$]"
    r"|(?<![^\W_])_|_(?![^\W_])"  # inside a word, an underscore is no markup
    r"|:(?=\S)|(?<=www)\."  # a bare address would become a link, and a name an emoji
    r"|^[-+=](?![\d.])",
    re.IGNORECASE,
)
# coevo's own sentences quote commands, and these letters can do nothing else.
_CODE = re.compile(r"((?<!`)`[\w .=:/@-]+`(?!`))")
_NUMBERED = re.compile(r"^(\d+)([.)])(?= |$)")
_BACKSLASH = "\\{}".format


def as_text(value: object) -> str:
    """Gives one line that renders as the value's own characters."""
    return _escaped(" ".join(("" if value is None else str(value)).split()), _BACKSLASH)


def as_prose(sentence: str, escape: Callable[[str], str] = _BACKSLASH) -> str:
    """Gives one line as `as_text` does, but shows a command between backticks as code."""
    parts = enumerate(_CODE.split(" ".join(sentence.split())))
    return "".join(part if place % 2 else _escaped(part, escape) for place, part in parts)


def bullets(lines: Iterable[str], prose: Callable[[str], str] = as_prose) -> str:
    return "\n".join(f"- {prose(line)}" for line in lines)


def paragraphs(*parts: str) -> str:
    return "\n\n".join(part for part in parts if part)


def table(rows: Sequence[Row]) -> str:
    if not rows:
        return ""
    lines = [map(as_text, rows[0]), ["---"] * len(rows[0])]
    lines += [map(as_text, row.values()) for row in rows]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def sections(bodies: dict[str, str]) -> str:
    """Gives each body under its heading, and leaves out the empty ones."""
    return "\n\n".join(f"#### {title}\n\n{body}" for title, body in bodies.items() if body)


def _escaped(text: str, escape: Callable[[str], str]) -> str:
    text = _MARKUP.sub(lambda found: escape(found[0]), text)
    return _NUMBERED.sub(lambda found: found[1] + escape(found[2]), text)
