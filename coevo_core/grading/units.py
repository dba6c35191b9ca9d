"""Splits a quantity into its value and its unit, and compares units. Pint knows their symbols."""

import math
import re
import unicodedata
from contextlib import suppress
from functools import cache, lru_cache
from string import ascii_lowercase
from typing import Any, NamedTuple

from coevo_core.grading.algebra import TRIGONOMETRY, is_algebra
from coevo_core.grading.notation import Rewrites, rewrite
from coevo_core.grading.numbers import SCALES, exact_value

SCALES_VALUE = re.compile(
    r"""squared|cubed|factorial|doubled|tripled|halved|repeating|recurring
    |dozens?|score|gross|grand|bn|k
    |(?:hundred|thousand|[a-z]+illion)(?:th)?s?|lakhs?|crores?|tens|half|halves|thirds?|quarters?
    |(?:four|fif|six|seven|eigh|nin|ten|eleven|twelf|[a-z]+teen|[a-z]+tie)ths?""",
    re.VERBOSE,
)
# These hedge, bound or negate the number before them, so a phrase that holds one is no unit.
_QUALIFIES = re.compile(
    r"""\b(?:and|or|not|nor|no|to|than|more|less|fewer|least|most|max|maximum|minimum|maybe|zero
    |below|under|above|over|short\ of|negative|minus|plus|times(?=\ )|divided|root(?=\ )|sqrt|pi
    |one|two|three|four|five|six|seven|eight|nine|ten|(?:twen|thir|for|fif|six)ty
    |loss|debt|deficit|bce?)\b""",
    re.IGNORECASE | re.VERBOSE,
)
_LETTER_UNITS = "ghlmsACFHJKLMNTVWΩÅ"  # any other letter on its own is a variable
_PREFIXES = ("", "pico", "nano", "micro", "milli", "centi", "deci", "kilo", "mega", "giga", "tera")
_CURRENCIES = {"USD": "$", "US$": "$", "EUR": "€", "GBP": "£", "JPY": "¥", "INR": "₹"}
_COMMANDS = {"pounds": "£", "euro": "€", "yen": "¥", "textdollar": "$", "Omega": "Ω", "AA": "Å"}
_SIGN = "[$¢-¥\u20a0-\u20bf]"
_SPELLINGS: Rewrites = {
    r"\\mu ?(?=[A-Za-zΩ])": "μ",
    r"\\frac ?\{ ?([A-Za-z]+) ?\} ?\{ ?([A-Za-z]+(?:\^\{\d\})?) ?\}$": r" \1/\2",
    rf"^([+-]?) ?({_SIGN}) ?(-?[\d.]+(?: (?:{'|'.join(SCALES)}))?|\\frac\S+)": r"\1\3 \2",
    r"\b([ap])\.m\b\.?": r"\1m",
    r"\b([A-Za-z]+) (squared|cubed)$": lambda found: f"{found[1]}^{{{2 + (found[2] == 'cubed')}}}",
}
_SYNONYMS: Rewrites = {
    r"(?:°|degrees? ) ?C\b|(?:degrees? )?(?:[Cc]elsius|centigrade)": "degree centigrade",
    r"(?:°|degrees? ) ?F\b|(?:degrees? )?[Ff]ahrenheit": "degree fahr",
    "°": " degree ",
    "%|per cent": " percent ",
    _SIGN: lambda found: f" {unicodedata.name(found[0]).split()[-2].lower()} ",
    r"\b(?:square|sq)\.? (\w+)": r"\1^{2}",
    r"\b(?:cubic|cu)\.? (\w+)": r"\1^{3}",
    r"\bper\b": "/",
    r"\\times": " ",
}
_BASE = re.compile(r"(\d[\dA-F]*)_\{?(\d+)\}?")
_BOUNDARY = re.compile(r"(?<=[\d})!])(?=[^\W\d_]|/[a-z]{3}|[°%$¢-¥\u20a0-\u20bf])| ")
_FACTOR = re.compile(r"([^\W\d_]+)(?:\^\{(-?\d)\})?")
_PHRASE = rf"(?:[w°%]|{_SIGN})(?:[w°% /.'-]|{_SIGN})*"  # with a w for each word
_UNIT = re.compile(rf"/?{_PHRASE}(?:\({_PHRASE}\))?|\( ?{_PHRASE}\)")


class Quantity(NamedTuple):
    value: str
    unit: str = ""


@lru_cache(maxsize=2**14)
def read_quantity(text: str) -> Quantity | None:
    """Reads a number or an expression, with any unit. A number's base counts as its unit."""
    if exact_value(text) is not None:
        return Quantity(text)
    if based := _BASE.fullmatch(text):
        return Quantity(based[1], based[2])
    spelled = _spell(text)
    for boundary in _BOUNDARY.finditer(spelled):
        value, unit = spelled[: boundary.start()], spelled[boundary.end() :].strip()
        if _is_unit(unit, value, is_apart=bool(boundary[0])) and _is_value(value):
            return Quantity(value, unit)
    return Quantity(text) if is_algebra(text) else None


def same_unit(first: str, second: str) -> bool:
    """Says whether two units are of one size. One may name what is counted more fully."""
    from pint import PintError

    both = f"{first} {second}"
    if first.isdigit() or second.isdigit() or ("£" in both and re.search(r"\blbs?\b", both)):
        return first == second  # a base, or pounds of two kinds
    (ours, our_nouns), (theirs, their_nouns) = _meaning(first), _meaning(second)
    if not (our_nouns <= their_nouns or their_nouns <= our_nouns):
        return False
    with suppress(PintError):  # for other dimensions, or a scale that cannot be multiplied
        if not ours.dimensionless:
            return math.isclose(ours.m_from(1 * theirs), 1)
    return bool(ours == theirs)


def is_percent(unit: str) -> bool:
    return unit in ("%", "percent", "per cent", "(%)", "(percent)")


def is_measure(word: str) -> bool:
    """Says whether a word is the name or the symbol of a unit of measurement."""
    if len(word) == 1:
        return word in _LETTER_UNITS
    return _measure(word) is not None


def _spell(text: str) -> str:
    text = re.sub(r" ?\\([A-Za-z]+)", lambda c: _COMMANDS.get(c[1], c[0]), text)
    text = re.sub(r"US\$|\b[A-Z]{3}\b", lambda code: _CURRENCIES.get(code[0], code[0]), text)
    return rewrite(text, _SPELLINGS)


def _is_value(text: str) -> bool:
    if exact_value(text) is not None:
        return True
    is_whole = re.search(r"[\d})!]$|\\pi$", text) and text.count("(") == text.count(")")
    return bool(is_whole) and is_algebra(text) and not TRIGONOMETRY.search(text)


def _is_unit(unit: str, value: str, is_apart: bool) -> bool:
    """Long words name what is counted. Short ones could be variables, so Pint must know them."""
    unit = unit.replace(r"\times", " ")
    words = [word for word, _ in _FACTOR.findall(unit)]
    if not _UNIT.fullmatch(_FACTOR.sub("w", unit)) or _QUALIFIES.search(unit):
        return False
    if any(SCALES_VALUE.fullmatch(word.lower()) and word != "K" for word in words):
        return False
    if re.match(rf"\(?(?:[°%]|{_SIGN})", unit):
        return True
    has_long_word = any(len(word) > 2 and word not in ascii_lowercase for word in words)
    if has_long_word and (is_apart or unit[0] == "/"):
        return True
    if re.search(r"[A-Za-z]|.[+-]", re.sub(r"\\[a-z]+|\^\{-?\d+\}", "", value)):
        return unit in ("cm", "cm^{2}", "cm^{3}")
    if not is_apart and all(len(word) == 1 and word.isascii() for word in words):
        return unit.startswith("m/s")
    return all(word in ("am", "AM", "PM", "sq", "cu", "fl") or is_measure(word) for word in words)


@lru_cache(maxsize=2**12)
def _meaning(unit: str) -> tuple[Any, frozenset[str]]:
    """Returns the product of the measures in a unit, and its other words in the singular."""
    measure, nouns = _registry().dimensionless, set()
    for place, part in enumerate(rewrite(unit, _SYNONYMS).split("/")):
        for word, power in _FACTOR.findall(part):
            if known := _measure(word):
                measure *= known ** (int(power or 1) * (-1 if place else 1))
            else:
                nouns.add(re.sub(r"(?:ie|e|y)?s?$", "", word.casefold(), count=1) + power)
    return measure, frozenset(nouns)


@lru_cache(maxsize=2**12)
def _measure(word: str) -> Any:
    """Letter case tells `mPa` from `MPa`, and is ignored only if the word is unknown as written."""
    parse = _registry().parse_unit_name
    spelling = word if parse(word) else word.lower()
    for prefix, name, _ in parse(spelling):
        is_obscure = prefix and len(word) == 2 and spelling[1] not in _LETTER_UNITS + "BS"
        if prefix in _PREFIXES and not is_obscure:
            with suppress(TypeError):  # Pint refuses a prefix on a scale such as Celsius
                return _registry().Unit(prefix + name)
    return None


@cache
def _registry() -> Any:
    from pint import UnitRegistry

    return UnitRegistry()
