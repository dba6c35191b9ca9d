"""Spells raised and lowered text as LaTeX does, so that it never runs into the number before it."""

import re

# Ordinals' endings, signs and footnotes in brackets read rightly on the line.
_CLEAR = re.compile(r"st|nd|rd|th|[®™°*†‡]*|\[.*\]")


def superscript(text: str) -> str:
    return text if _CLEAR.fullmatch(text.strip()) else _marked("^", text)


def subscript(text: str) -> str:
    return _marked("_", text) if text.strip() else text


def _marked(mark: str, text: str) -> str:
    inner = text.strip()
    return text.replace(inner, mark + (inner if len(inner) == 1 else f"{{{inner}}}"), 1)
