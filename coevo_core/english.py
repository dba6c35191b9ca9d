"""Holds the little English that templates need to word a question."""

import re
from collections.abc import Sequence

_COUNTS = "zero one two three four five six seven eight nine ten eleven twelve"
COUNTS = _COUNTS.split()


def name_in_words(name: str) -> str:
    """Turns a name such as `UnitPrice` or `unit_price` into "unit price"."""
    spaced = re.sub(r"(?<=[a-z0-9])(?=[A-Z])", " ", name)
    return " ".join(re.sub(r"[_.]", " ", spaced).lower().split()) or name


def plural(text: str) -> str:
    """Guesses an English plural, and leaves a text that already looks like one."""
    if re.search(r"(?:ss|us|x|ch|sh)$", text):
        return f"{text}es"
    if re.search(r"[^aeiou]y$", text):
        return f"{text[:-1]}ies"
    return text if re.search(r"(?:s|people|children|data|[^a-z])$", text) else f"{text}s"


def singular(text: str) -> str:
    """Undoes `plural`, as far as a guess can."""
    for ending, stem in (("people", "person"), ("ies", "y"), (r"(ss|[^o]us|x|ch|sh)es", r"\1")):
        if re.search(f"{ending}$", text):
            return re.sub(f"{ending}$", stem, text)
    return re.sub(r"(?<=\w[^sui])s$", "", text)


def indefinite(text: str) -> str:
    return f"{'an' if text[0] in 'aeio' else 'a'} {text}"


def listed(parts: Sequence[str]) -> str:
    return f"{', '.join(parts[:-1])} and {parts[-1]}" if len(parts) > 1 else parts[0]
