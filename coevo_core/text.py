"""Text as people save it."""

import codecs
import re
from contextlib import suppress

from coevo_core.errors import InputError

_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
# How other alphabets look in Windows-1252: rare letters, runs of accents, signs inside words.
_UNLIKE_WESTERN = re.compile(r"[\0ýþð]|[\xa1-\xff]{4}|[a-z][³¹¿¾¼±£¥][a-z]|[^\0-\x7f][³¹¿]")


def guess_encoding(raw: bytes, is_html: bool = False) -> str | None:
    """For prose, which is long enough to tell by. None for UTF-8, or after a byte-order mark."""
    from bs4.dammit import EncodingDetector
    from charset_normalizer import from_bytes

    # Another encoding's bytes hardly ever form more UTF-8 characters than they break.
    odd = re.sub("[\1-\x7f]+", "", raw.decode(errors="replace"))
    if raw.startswith(tuple(_MARKS)) or (2 * odd.count("\ufffd") <= len(odd) and "\0" not in odd):
        return None
    declared = is_html and EncodingDetector.find_declared_encoding(raw, is_html=True)
    if declared and declared not in ("utf-8", "iso-8859-1"):  # which is what templates say
        with suppress(LookupError, UnicodeError):
            return declared if raw.decode(declared) else None
    # Its neighbours fit Western text as well as Windows-1252 does, and garble a letter or two.
    with suppress(UnicodeError):
        if not _UNLIKE_WESTERN.search(raw.decode("cp1252")):
            return "cp1252"
    best = from_bytes(raw).best()
    return best.encoding if best else None


def decode(raw: bytes, encoding: str | None = None) -> str:
    """By the byte-order mark; with none, as UTF-8 or else Windows-1252."""
    marked = (name for mark, name in _MARKS.items() if raw.startswith(mark))
    encoding = encoding or next(marked, "utf-8-sig")
    # A file that is partly UTF-8 is damaged, and another encoding would garble it.
    if encoding == "utf-8-sig" and raw.decode(errors="ignore").isascii():
        encoding = "cp1252"
    try:
        text = raw.decode(encoding)
    except UnicodeDecodeError as error:
        line = raw.count(b"\n", 0, error.start) + 1
        raise InputError(f"line {line}: this is not text; save the file as UTF-8") from None
    if "\0" in text:
        raise InputError("the file is not text; save it as UTF-8")
    return text
