"""Reads one value as people write it: its number, its unit and its choice letter."""

import re
from fractions import Fraction

MIN_ROUNDED_PLACES, MIN_ROUNDED_DIGITS = 5, 6
FLOAT_PRECISION = Fraction(1, 10**14)

_TEXT = r"\\(?:text(?:bf|it|rm|normal)?|math(?:rm|bf|it)|mbox|operatorname)\s*\{([^{}]*)\}"
# A wrapped "m" after a value is metres; a bare one is a variable. Neither e nor i is a unit.
_WRAPPED_UNIT = re.compile(
    r"(?<=[\d}])[\s~\\,;]*\\(?:text|mathrm|mbox)\s*\{[\s~]*([a-df-hj-zA-Z])\s*\}"
)
_UNIT_MARK = "\u2063"
_REWRITES = [
    (re.compile(pattern), replacement)
    for pattern, replacement in {
        r"(?<=\d),\\! *|(?<=\d)\{,\}|(?<=\d)(?:\\,|[\u2009\u202f])(?=\d{3}(?!\d))": ",",
        r"\\(?:left|right|[bB]igg?[lr]?|displaystyle)(?![a-z])|(?<!\\)\\[!()\[\]]": "",
        r"\\?\$|[€£¥]|^\*\*|\*\*$": "",
        r"(?<!\\)\\[,;: ]|\\q?quad|~": " ",
        r"(?<=\d)(?=\\(?:text|mbox))": " ",
        _TEXT: r"\1",
        r"\^ *(?:\\circ|\{ *\\circ *\})|\\degree|°": " degrees ",
        r"\\?%": " percent",
        r"\\[dtc]frac": r"\\frac",
        r"^(-?\d+(?:\.\d+)?)[eE]\+?(-?\d+)$": r"\1\\times10^{\2}",
        r"\\(frac|sqrt) *(\d)": r"\\\1{\2}",
        r"(\\frac *\{[^{}]*\}) *(\d)": r"\1{\2}",
        r"√ *(\d+|\([^()]*\))": r"\\sqrt{\1}",
        r"\\emptyset|\\varnothing|∅": r"\\{\\}",
    }.items()
]
_SYMBOLS = str.maketrans(
    {
        "\N{MINUS SIGN}": "-",
        "\N{EN DASH}": "-",
        "\N{MULTIPLICATION SIGN}": r"\times ",
        "\N{UNION}": r"\cup ",
        "π": r"\pi ",
        "∞": r"\infty ",
        "±": r"\pm ",
        "≤": r"\le ",
        "≥": r"\ge ",
        "²": "^2",
        "³": "^3",
        "½": r"\frac{1}{2}",
        "¼": r"\frac{1}{4}",
        "¾": r"\frac{3}{4}",
    }
)

THOUSANDS = r"[1-9]\d{0,2}(?:,\d{3})+(?!\d)"
_GROUPED = re.compile(rf"[+-]?{THOUSANDS}(?:\.\d+)?(?![^A-Za-z]*,)")
_DECIMAL = r"[+-]?(?:\d+\.?\d*|\.\d+)"
_PLAIN = re.compile(r"-?\d+(?:\.\d+)?")
_RATIO = re.compile(rf"({_DECIMAL})(?: ?/ ?({_DECIMAL}))?")
_FRACTION = re.compile(
    rf"(-?) ?(?:(\d*) ?\\frac ?\{{({_DECIMAL})\}} ?\{{({_DECIMAL})\}}|(\d+) (\d+)/(\d+))"
)
_SCALED = re.compile(rf"({_DECIMAL}) (thousand|million|billion)")
_SCALES = {"thousand": 10**3, "million": 10**6, "billion": 10**9}

_BASE = re.compile(r"(\d[\dA-F]*)_\{?(\d+)\}?")
_SHORT_UNITS = "cm mm km kg mg ml ft in yd mi lb oz hr sq ms am pm a.m p.m m/s"
_UNIT_WORD = re.compile(
    rf"(?:{_UNIT_MARK}[^\W\d]|[^\W\d_]{{3,}}|{'|'.join(map(re.escape, _SHORT_UNITS.split()))})"
    r"(?:[/-][a-z]+)?(?:\^\{?\d\}?)?\.?",
    re.IGNORECASE,
)
# These change the value, so a phrase that has one is no unit.
_NOT_UNITS = re.compile(
    r"\b(?:and|not|more|less|fewer|than|least|most|minus|plus|over|squared|cubed|factorial|root|"
    r"sqrt|sin|cos|tan|log|dozen|hundred|thousand|million|billion|trillion|half|halve|third|"
    r"fourth|fifth|tenth|hundredth|thousandth)s?\b",
    re.IGNORECASE,
)
_SPELLINGS = {
    "met(?:er|re)": "m",
    "centimet(?:er|re)": "cm",
    "millimet(?:er|re)": "mm",
    "kilomet(?:er|re)": "km",
    "gram": "g",
    "kilogram": "kg",
    "lit(?:er|re)": "l",
    "inche?": "in",
    "foot|feet": "ft",
    "mile": "mi",
    "pound|lb": "lb",
    "hour|hr": "h",
    "minute|min": "min",
    "second|sec": "s",
}
_CHOICE = re.compile(r"(?:[Oo]ption |[Cc]hoice )?(?:\(([A-Ja-j])\)|([A-J])(?:[).:]|$))(.*)")


def normalise(answer: str) -> str:
    """Drops notation that never changes a value."""
    if _PLAIN.fullmatch(answer):
        return answer
    text = _WRAPPED_UNIT.sub(rf" {_UNIT_MARK}\1", answer.strip()).translate(_SYMBOLS)
    for pattern, replacement in _REWRITES:
        text = pattern.sub(replacement, text)
    text = " ".join(text.split()).removesuffix(".").rstrip()
    if grouped := _GROUPED.match(text):
        return grouped[0].replace(",", "") + text[grouped.end() :]
    return text


def exact_value(text: str) -> Fraction | None:
    """The value of a normalised integer, decimal, fraction or mixed number."""
    try:
        if ratio := _RATIO.fullmatch(text):
            return Fraction(ratio[1]) / Fraction(ratio[2]) if ratio[2] else Fraction(ratio[1])
        if fraction := _FRACTION.fullmatch(text):
            sign, whole, top, bottom = (part for part in fraction.groups() if part is not None)
            value = int(whole or 0) + Fraction(top) / Fraction(bottom)
            return -value if sign else value
        if scaled := _SCALED.fullmatch(text):
            return Fraction(scaled[1]) * _SCALES[scaled[2]]
    except ZeroDivisionError:
        pass
    return None


def rounding(text: str) -> Fraction:
    """How far the true value may lie from this one. Only a long decimal counts as rounded."""
    if "." not in text or not _PLAIN.fullmatch(text):
        return Fraction(0)
    whole, _, places = text.rstrip("0").partition(".")
    if len(places) < MIN_ROUNDED_PLACES or len((whole + places).lstrip("-0")) < MIN_ROUNDED_DIGITS:
        return Fraction(0)
    return max(Fraction(1, 2 * 10 ** len(places)), abs(Fraction(text)) * FLOAT_PRECISION)


def split_unit(text: str) -> tuple[str, str]:
    """The value and its unit, in one spelling. A number's base counts as its unit."""
    if based := _BASE.fullmatch(text):
        return based[1], f"base {based[2]}"
    words = text.split(" ")
    start = len(words)
    while start > 1 and _UNIT_WORD.fullmatch(last := words[start - 1]):
        if _NOT_UNITS.search(last):
            break
        start -= 1
    value, unit = " ".join(words[:start]), " ".join(words[start:])
    if not (unit and re.search(r"\d|\\pi", value)):
        return text.replace(_UNIT_MARK, ""), ""
    unit = re.sub(rf"[{_UNIT_MARK}{{}}.]", "", unit).casefold()
    unit = re.sub(r"^(?:square|sq) (.*)", r"\1^2", re.sub(r"^cubic (.*)", r"\1^3", unit))
    for spelling, symbol in _SPELLINGS.items():
        unit = re.sub(rf"\b(?:{spelling})s?\b", symbol, unit)
    return value.replace(_UNIT_MARK, ""), re.sub(r"(?<=[a-z]{2})s\b", "", unit)


def chosen_letter(text: str) -> str | None:
    """A multiple-choice letter. The text of its option may follow it."""
    choice = _CHOICE.fullmatch(text)
    if not choice or re.search(r"\([A-Ja-j]\)|^\W*(?:or|and) |^\S|^ [,+*^=]", choice[3]):
        return None  # a second letter hedges, and an operator makes it algebra
    return (choice[1] or choice[2]).upper()
