"""Compares answers as text, word by word. Signs, decimal points and symbols all count."""

import re
import unicodedata

ARTICLES = ("a", "an", "the")

_SEPARATOR = re.compile(
    r"""
    (?<=[^\W\d])-(?=\w) | (?<=\w)-(?=[^\W\d]) | \ -+\ (?!\d)    # a hyphen or dash, but no minus
    | (?<!\d)[,:;] | [,:;](?!\d) | \.(?!\d) | (?<!\d)! | (?<!\w)' | '(?!\w)
    | [?"`{}¿¡。、…]
    """,
    re.VERBOSE,
)
_SYMBOL = re.compile(r"[+#%$&*/<>=@^|\\()\[\]]")
_SUBSCRIPT = re.compile(r"_\{?(\d+)\}?")
_ABBREVIATION = re.compile(r"(?<=\b[^\W\d])\.(?=[^\W\d]\b)")
_LATE_CAPITAL = re.compile(r"[A-Za-z][a-z]?[A-Z][a-z]{0,3}")


def words_of(text: str) -> list[str]:
    """Splits a normalised answer into its words and symbols, without its punctuation."""
    if not any(map(str.isalnum, text)):
        return [*"".join(text.split())]
    text = _SUBSCRIPT.sub(r"\1", _ABBREVIATION.sub("", text)).replace("_", " ")
    if not re.search(r"[+*/^\\]|\d[)\]]", text):  # brackets count only in what may be maths
        text = re.sub(r"[()\[\]]", " ", text)
    return _SYMBOL.sub(r" \g<0> ", _SEPARATOR.sub(" ", text)).split()


def same_words(first: str, second: str) -> bool:
    """Says whether two texts have the same words, apart from letter case and a leading article."""
    ours, theirs = sorted((words_of(first), words_of(second)), key=len)
    if len(theirs) > len(ours) > 0:
        theirs = without_article(theirs)
    return len(ours) == len(theirs) and all(map(_same_word, ours, theirs))


def without_article(words: list[str]) -> list[str]:
    """Drops a leading article, which neither the `A` of `A B C` nor a word on its own is."""
    is_led = len(words) > 1 and words[0].lower() in ARTICLES
    return words[1:] if is_led and (len(words[0]) > 1 or len(words[1]) > 1) else words


def _same_word(first: str, second: str) -> bool:
    if _LATE_CAPITAL.fullmatch(first) and _LATE_CAPITAL.fullmatch(second):
        return first == second  # symbols, such as mPa and MPa
    return _folded(first) == _folded(second)


def _folded(word: str) -> str:
    return unicodedata.normalize("NFD", word).casefold()
