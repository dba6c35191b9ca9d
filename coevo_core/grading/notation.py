"""Rewrites the many spellings of an answer, in LaTeX, Unicode or plain text, as one."""

import re
import unicodedata
from collections.abc import Callable
from functools import lru_cache

from coevo_core.grading.numbers import PLAIN, THOUSANDS

FUNCTIONS = r"(?:arc)?(?:sin|cos|tan)h?|sec|csc|cot|log|ln|exp"

_RAISED, _LOWERED = "⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻ⁿˣ", "₀₁₂₃₄₅₆₇₈₉"
_SYMBOLS = str.maketrans(
    {
        **{chr(code): chr(code - 0xFEE0) for code in range(0xFF01, 0xFF5F)},  # full-width ASCII
        **dict.fromkeys("\u2010\u2011\u2012\u2013\u2014\u2015\u2212", "-"),
        **dict.fromkeys("\u2018\u2019\u02bc\u2032", "'"),
        **dict.fromkeys("“”„«»", '"'),
        **dict.fromkeys("\u00d7\u00b7\u22c5", r"\times "),
        **dict.fromkeys("\u2044\u2215÷", "/"),
        **{"π": r"\pi ", "∞": r"\infty ", "±": r"\pm ", "\u222a": r"\cup ", "∈": r"\in "},
        **{"≤": r"\le ", "≥": r"\ge ", "≠": r"\ne ", "≈": r"\approx ", "∠": r"\angle "},
        **{"√": r"\sqrt ", "∛": r"\sqrt[3] ", "∜": r"\sqrt[4] ", "\u211d": r"\mathbb{R}"},
        **{"θ": r"\theta ", "\u03b1": r"\alpha ", "β": r"\beta ", "λ": r"\lambda "},
        **{"℃": "°C", "℉": "°F", "º": "°", "\u00b5": "μ", "∅": r"\{\}", "\u2223": "|"},
    }
)
_WORDS = r"\\(?:text(?:rm|normal)?|mathrm|mbox)"
_STYLES = (
    r"\\(?:text(?:bf|it|sf|tt)|math(?:bf|it|sf|tt)|boldsymbol|bm|pmb|emph|underline|operatorname"
    r"|boxed|(?:text)?color(?:box)? *\{#?\w*\}|math(?:cal|bb|frak)(?=\{\d))"
)
_WRAPPER = re.compile(rf"(?:({_WORDS})|{_STYLES}) *(?=\{{)")
_BRACKET = re.compile(r"\\.|[(){}]", re.DOTALL)
_ROUND_ARGUMENT = re.compile(r"(?:\\sqrt(?:\[\d\])?|\^) *(?=\()")

Rewrites = dict[str, str | Callable[[re.Match[str]], str]]


def _plain(found: re.Match[str]) -> str:
    return unicodedata.normalize("NFKC", found[0])


_CHARACTERS: Rewrites = {
    f"[{_RAISED}]+": lambda found: f"^{{{_plain(found)}}}",
    f"[{_LOWERED}]+": lambda found: f"_{{{_plain(found)}}}",
    "[¼-¾⅐-⅞]": lambda found: r"\frac{{{}}}{{{}}}".format(*_plain(found).split("\u2044")),
}
_LAYOUT: Rewrites = {
    r"(?<!\\)\$\$?([^$]*[^$\\])\$\$?(?!\d)": r"\1",  # a pair marks maths, and one alone is money
    r"(?<=\\\\)\[\d+(?:pt|mm|e[mx])\]": "",
    r"(?<=\d),\\! *|(?<=\d)\{,\}": ",",
    r"\\(?:left|right|middle|[bB]igg?[lr]?|displaystyle|[Ll]arge|bf|rm)(?![a-z])": "",
    r"(?<!\\)\\[!()\[\]]": "",
    r"(?<!\\)\\[,;: ]|\\q?quad|~|\\color *\{\w*\}(?!\{)": " ",
    r"^\*\*?([^*]+)\*\*?(\.?)$|^\*\*|\*\*$": r"\1\2",
    r"(?<!\\)\\([$%#&_])": r"\1",
}
_MATHS: Rewrites = {
    r"(?:\{\})?\^ *(?:\\circ|\{ *\\circ *\})|\\(?:text)?degree": "°",
    r"\\[dtc]frac": r"\\frac",
    r"\\cdot(?![a-z])|(?<=[\w)}]) ?\* ?(?=[\w(\\])": r"\\times ",
    r"\*\*": "^",
    r"\\([lg])eq(?:slant)?(?![a-z])": r"\\\1e",
    r"\\lt(?![a-z])": "<",
    r"\\gt(?![a-z])": ">",
    r"<=": r"\\le ",
    r">=": r"\\ge ",
    r"\\neq(?![a-z])|(?<= )!=": r"\\ne ",
    r"\\emptyset|\\varnothing": r"\\{\\}",
    r"(?<![\\A-Za-z])inf(?:inity)?(?![\w' -])": r"\\infty ",
    r"\+/-": r"\\pm ",
    r"\bcbrt": r"\\sqrt[3]",
    r"(?<![\\A-Za-z])(sqrt|pi)(?![^\W\d]|')": r"\\\1 ",
    rf"(?<![\\A-Za-z])({FUNCTIONS})(?=[(_^]| ?\d| [a-z]\b| ?\\)": r"\\\1",
    r"(?<![\w.])(\d+(?:\.\d+)?)[eE]\+?(-?\d+)\b": r"\1\\times10^{\2}",
    r"(?<=\d) ?x ?(?=10\^)": r"\\times ",
    r"\\sqrt(\[\d\])? *(\d+(?:\.\d+)?|[a-z])": r"\\sqrt\1{\2}",
    r"\^(-?\d+(?:\.\d+)?)": r"^{\1}",
    r"\\frac *(\d)": r"\\frac{\1}",
    r"(\\frac *\{[^{}]*\}) *(\d)": r"\1{\2}",
}
_IDLE_SPACE = re.compile(r"(?!(?<=[^\W\d]) [^\W\d]|(?<=[\d.]) [-.]?\d) ")
_GROUPED = re.compile(rf"[+-]?[^\w(\[{{\\]?-?({THOUSANDS})(?:\.\d+)?(?![^A-Za-z]*,)")


@lru_cache(maxsize=2**14)
def normalise(answer: str) -> str:
    """Drops the notation that never changes what an answer means."""
    if PLAIN.fullmatch(answer):
        return answer
    text = rewrite(unicodedata.normalize("NFC", " ".join(answer.split())), _CHARACTERS)
    text = _unwrap(rewrite(text.translate(_SYMBOLS), _LAYOUT))
    text = " ".join(_brace_arguments(rewrite(text, _MATHS)).split())
    text = re.sub(r"(?<!\.)\.$", "", text).rstrip()
    if grouped := _GROUPED.match(text):
        return text.replace(grouped[1], re.sub("[, ]", "", grouped[1]), 1)
    return text


def without_spacing(text: str) -> str:
    """Keeps only the spaces that part two words or two numbers."""
    return _IDLE_SPACE.sub("", text)


def closing(text: str, start: int) -> int | None:
    """Returns the place of the brace or parenthesis that closes the one at `start`."""
    depth, pair = 0, "{}" if text[start] == "{" else "()"
    for bracket in _BRACKET.finditer(text, start):
        depth += (bracket[0] == pair[0]) - (bracket[0] == pair[1])
        if depth == 0:
            return bracket.start()
    return None


def rewrite(text: str, rewrites: Rewrites) -> str:
    for pattern, replacement in rewrites.items():
        text = re.sub(pattern, replacement, text)
    return text


def _unwrap(text: str) -> str:
    """Removes fonts and colours. A space keeps words apart from the value that they follow."""
    while (found := _WRAPPER.search(text)) and (end := closing(text, found.end())):
        before, inside = text[: found.start()], text[found.end() + 1 : end]
        is_word = (
            found[1] and re.search(r"(?<!_)\d$|(?<!_\{\d)\}$", before) and inside[:1].isalpha()
        )
        is_apart = is_word or re.search(r"\\[A-Za-z]+$", before)
        text = before + " " * bool(is_apart) + inside + text[end + 1 :]
    return text


def _brace_arguments(text: str) -> str:
    """Turns the parentheses of `sqrt(5)` and `2^(n-1)` into LaTeX's braces."""
    while (found := _ROUND_ARGUMENT.search(text)) and (end := closing(text, found.end())):
        start = found.start() + len(found[0].rstrip())
        text = f"{text[:start]}{{{text[found.end() + 1 : end]}}}{text[end + 1 :]}"
    return text
