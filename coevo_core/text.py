"""Text as people save it."""

import codecs

from coevo_core.errors import InputError

_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}


def decode(raw: bytes) -> str:
    """By the byte-order mark; with none, as UTF-8 or else Windows-1252."""
    encoding = next((name for mark, name in _MARKS.items() if raw.startswith(mark)), "utf-8-sig")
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
