"""Reduces a text to the words that a copy of it would keep."""

import html
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from unicodedata import normalize

import numpy as np
from numpy.typing import NDArray

from coevo_core.grading.questions import UNSPACED

Hashes = NDArray[np.int64]

_SPELLED = "zero one two three four five six seven eight nine ten eleven twelve"
_SAME = {word: str(number) for number, word in enumerate(_SPELLED.split())}
_SAME |= {"div": "/", "\u00f7": "/", "\u2044": "/", "le": "≤", "leq": "≤", "ge": "≥", "geq": "≥"}
_ENTITY = re.compile(r"&#?\w{1,8};")  # html.unescape fails on a very long number
_POWER = re.compile("(?=[²³¹⁰⁴-⁹])(?<![²³¹⁰⁴-⁹])")
_DASH = re.compile("[\u2010-\u2015\u2212]")
_UNSEEN = re.compile("[\u0300-\u036f\xad\u200b-\u200f\u2060\ufeff\u2018\u2019\u02bc]")
_LAYOUT = re.compile(r"\\(?:left|right|text\w*|math\w+|displaystyle|times|cdot|[()])|,(?=\d{3}\b)")
_FRACTION = re.compile(r"\\[dt]?frac\{(\w+)\}\{(\w+)\}")
_LABEL = re.compile(r"\W*(?:(?:question|problem|exercise|task|q) ?#?\d* ?[:.)]|\d+[.)]\s)")
_BREAK = re.compile(
    r"""\n[\s>]*(?:[-+]\ (?=[a-z]{2}))?    # a line, and any bullet
    | [?!。।"“”|] | [.:;](?!\w)
    | <[/|]?[a-z_]+\|?>                    # a tag
    | please\b | thanks\b""",
    re.VERBOSE,
)
_WORD = re.compile(
    rf"""[a-z]+(?![^\W\d_{UNSPACED}])      # most words, quickly
    | [{UNSPACED}]
    | (?:[^\W\d_{UNSPACED}]|[\u0900-\u0eff])+  # the vowel signs of South Asia are no letters
    | \d+(?:\.\d+)?
    | [+^<>\u00f7\u2044\u2200-\u22ff\u2600-\u27bf\U0001f300-\U0001faff]
    | (?<![a-z]{{2}})[-/](?=\s*[\d(])      # a sign, and no hyphen
    | \((?=[\w\s.]{{1,40}}[+-]\s*\d)       # a bracket that groups a sum
    | ___(?!_)                             # a gap to fill""",
    re.VERBOSE,
)
_CHOICE = re.compile(r"(?<!\S)(?:\(?([A-J])[.):]|\(?([a-j])\))")
_NUMBER = re.compile(r"\d+(?:\.\d+)?")


def sentences(text: str) -> list[str]:
    """Returns each sentence as its words, numbers and signs, with one space between them.

    Letter case, accents, punctuation, markup and a label such as "Question 3:" are left out.
    """
    text = _ENTITY.sub(lambda entity: html.unescape(entity[0]), text)
    if not text.isascii():
        text = _DASH.sub("-", _UNSEEN.sub("", normalize("NFKD", _POWER.sub("^", text))))
    text = _FRACTION.sub(r"\1/\2", _LAYOUT.sub("", text.casefold().replace("'", "")))
    label = _LABEL.match(text)
    parts = map(_WORD.findall, _BREAK.split(f"\n{text[label.end() if label else 0 :]}"))
    return [" ".join(map(_SAME.get, words, words)) for words in parts if words]


def words_of(parts: Iterable[str]) -> list[str]:
    return " ".join(parts).split()


def fingerprint(parts: Iterable[str]) -> int:
    """Hashes words without their spacing, except between two numbers."""
    return hash(re.sub(r" (?=\d)(?<=\d )", ",", " ".join(parts)).replace(" ", ""))


def figures(words: Iterable[str]) -> list[str]:
    """Returns the numbers and the signs."""
    return [word for word in words if not word[0].isalpha()]


def runs(words: Sequence[str], length: int) -> Hashes:
    """Hashes each distinct run of so many words. As tuples, a large set's would take gigabytes."""
    found = set(map(hash, zip(*(words[start:] for start in range(length)), strict=False)))
    return np.sort(np.fromiter(found, np.int64, len(found)))


def split_choices(text: str) -> tuple[str, frozenset[int]]:
    """Returns the stem of a question, and the fingerprints of any lettered choices after it."""
    labels: list[re.Match[str]] = []
    for label in _CHOICE.finditer(text):
        place = "abcdefghij".index((label[1] or label[2]).lower())
        if place == len(labels) or (place == 0 and text[label.start() - 1] == "\n"):
            labels[place:] = [label]
    # Within a line, "A." and "B." alone are more often the names of points or of trains.
    if len(labels) < 2 or (len(labels) == 2 and text[labels[1].start() - 1] != "\n"):
        return text, frozenset()
    ends = [*(label.start() for label in labels[1:]), len(text)]
    choices = (text[label.end() : end].strip() for label, end in zip(labels, ends, strict=True))
    found = frozenset(fingerprint(sentences(one.partition("\n")[0])) for one in choices)
    return text[: labels[0].start()].strip() or text, found


def shared_sentences(rows: Iterable[Sequence[str]], least: int) -> set[str]:
    """Finds the sentences that at least so many rows hold, such as an instruction.

    One that other rows hold with other numbers is a part of the question, however common it is.
    """
    counts = Counter(sentence for row in rows for sentence in set(row))
    shared = {sentence for sentence, count in counts.items() if count >= least}
    if not any(map(_NUMBER.search, shared)):
        return shared
    forms = Counter(_NUMBER.sub("0", sentence) for sentence in counts)
    return {sentence for sentence in shared if forms[_NUMBER.sub("0", sentence)] == 1}


def trimmed(row: Sequence[str], shared: set[str]) -> Sequence[str]:
    """Takes the shared sentences off both ends of a row, unless it has no others."""
    own = [place for place, sentence in enumerate(row) if sentence not in shared]
    return row[own[0] : own[-1] + 1] if own else row
