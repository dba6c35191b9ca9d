"""Turns the bytes of a file into text, with Beautiful Soup's `UnicodeDammit`."""

import logging
from typing import NamedTuple

from coevo_core.errors import InputError


class Decoded(NamedTuple):
    """Holds a text, and in `guess` its encoding, unless it is one of Unicode's own."""

    text: str
    guess: str | None


def decode(raw: bytes, is_html: bool = False) -> Decoded:
    from bs4 import UnicodeDammit

    logging.getLogger("bs4.dammit").setLevel(logging.ERROR)
    # What calls itself Latin-1 is Windows-1252, in a browser too.
    found = UnicodeDammit(
        raw, user_encodings=["utf-8"], exclude_encodings=["iso-8859-1"], is_html=is_html
    )
    text, encoding = found.unicode_markup or "", found.original_encoding or "utf"
    if "\0" in text or (text and found.contains_replacement_characters):
        raise InputError("the file is not text; save it as UTF-8")
    return Decoded(text, None if encoding.startswith("utf") else encoding)
