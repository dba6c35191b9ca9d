"""Reads the letter of a multiple-choice answer."""

import re
from typing import NamedTuple

_CHOICE = re.compile(
    r"""
    (?i:(?:option|choice|answer):?\ )?
    (?: [(\[]([A-Za-z])[)\]][.:]?(?:\ ?-(?=\ ))?                      # (B)
      | ([A-Z])(?:[).:]|$|\ --?(?=\ )|-(?=[A-Z][a-z])|(?=\ \())       # B, B. and B - Neon
      | ([a-z])\) )
    (?P<option>.*)
    """,
    re.VERBOSE,
)
_ALGEBRA = re.compile(r" ?[,+*/^=]|\(|(?<!\([A-J]\))[a-z]")
_LETTER = re.compile(
    r"(?<![\w'])(?:[A-H](?![\w'])|[a-j](?=\)(?: |$))|[IJ](?=[).:](?: |$)))|^\W*(?:or|and)\b"
)
# In an option's own text, these letters name no other option.
_INNOCENT = re.compile(
    r"""
    \w\([^()]*\) | \w\[[^\[\]]*\] | \w\ ?=                    # P(A), E[X] and A = 3
    | \d\ ?[A-H]$ | °\ ?[CF] | (?<!,\ )\bA\ (?!or|and)[a-z]   # 5 A, 5 °C and A rise
    | ^[A-Z][a-z]+\ [A-H](?:$|\ (?!or|and)[a-z])              # Vitamin C
    | ^[Bb]oth\ \w\ and\ \w$
    """,
    re.VERBOSE,
)


class Choice(NamedTuple):
    """Holds a choice's letter, and in `option` any text that follows it."""

    letter: str
    option: str


def read_choice(text: str) -> Choice | None:
    """Reads a normalised answer that names one option. One that hedges names none."""
    if not (found := _CHOICE.fullmatch(text)) or _ALGEBRA.match(text, found.start("option")):
        return None
    option = found["option"].strip()
    if _LETTER.search(_INNOCENT.sub("", option)):
        return None
    return Choice((found[1] or found[2] or found[3]).upper(), option)


def could_be_initial(text: str) -> bool:
    """Says whether the letter may begin a name, as in `E. coli` or `J. Smith`."""
    return bool(re.match(r"[A-Z](?:\. ?|-)[^\W\d]", text))
