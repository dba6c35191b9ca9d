"""Finds LaTeX whose single backslash JSON has read as an escape, so that `tan` lost its t."""

import re
from itertools import takewhile

_SPELLED = {
    "\a": r"\a",
    "\b": r"\b",
    "\f": r"\f",
    "\n": r"\n",
    "\r": r"\r",
    "\t": r"\t",
    "\v": r"\v",
}
_LOST = re.compile(
    r"""[\a\b\f\v](?=[a-z])
    | \t(?=ext(?:[a-z]|\ ?\{)|heta|imes|frac|binom|ilde|riangle|herefore|(?:au|anh)(?![a-z]))
    | \r(?=ight|(?:ho|angle|ceil|floor|brace|brack|[vV]ert|m)(?![a-z]))
    | \n(?=(?:eq|abla|ot|otin|leq|geq|mid|less|gtr|cong|sim|subseteq|parallel|exists|earrow
        |ewline|onumber|oindent|olimits)(?![a-z_]|\ ?=))
    # What follows these can be a word or a name, so they need more: no indentation, ...
    | (?<![\n\t])\t(?=(?:an|op?)(?![a-z]|\ [a-z]{3}))
    # ... or the whole cell, the inside of a formula, or a place between two symbols.
    | \A\n(?=(?:u|e|i|eg)\Z)
    | (?<!\$\$)\n(?=(?:u|e|i|eg)(?![a-z).:'])[^$\n]*(?<!\s)\$(?![\w$\\]))
    | (?:(?<=\b[^\W_])|(?<=\b[^\W_]\ )|(?<=\)\ ))\n(?=e\ -?[^\W_](?:[,.?]|\Z|\ [^=]))
    | (?<=[a-z]\ )\n(?=u\b(?!['-]))
    | (?:\A|(?<=\ ))\n(?=eg\ [pqA-Z(](?![a-z]))""",
    re.VERBOSE,
)


def lost_command(text: str) -> str | None:
    """Returns the first command that has lost its backslash."""
    lost = _LOST.search(text)
    return lost and _SPELLED[lost[0]] + "".join(takewhile(str.isalpha, text[lost.end() :]))


def with_backslashes(text: str) -> str:
    return _LOST.sub(lambda lost: _SPELLED[lost[0]], text)
