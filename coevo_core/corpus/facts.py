"""Finds what a passage could be asked for: its names, its numbers and its other phrases."""

import re
from functools import cache
from itertools import groupby
from pathlib import PurePosixPath
from typing import NamedTuple

from coevo_core.grading.short_answers import plain_words
from coevo_core.records import Passage

MOST_WORDS = 6  # in an answer
SHORTEST = 20  # characters in a sentence
# An initial or a short title, as in "J. Watt" or "St. Paul", ends no sentence.
_SENTENCE_END = re.compile(
    r"(?<!\b[A-Z]\.)(?<!\b[A-Z][a-z]\.)(?<=[.!?])\s+(?![a-z])|(?<=[。\uff01\uff1f])|\n"
)
_TOKEN = re.compile(r"[$€£]?\w+(?:[-\u2013'\u2019.,:/]\w+)*%?|\S")
_NAME = r"[A-Z][\w'-]+"
_NUMBER = r"[$€£]?\b\d+(?:[.,:\u2013]\d+)*(?:%|\b)"
_NAME_OR_NUMBER = re.compile(rf"(?<=[\w,;:] ){_NAME}(?: (?:of (?:the )?|de )?{_NAME})*|{_NUMBER}")


class Fact(NamedTuple):
    """The `sentence` of the passage holds the `answer`."""

    sentence: str
    answer: str


def title_of(passage: Passage) -> str:
    file, _, title = passage.source.partition("#")
    return (title or PurePosixPath(file).stem).replace("_", " ")


def sentences(text: str) -> list[str]:
    return [one for one in map(str.strip, _SENTENCE_END.split(text)) if one]


def facts_in(text: str) -> list[Fact]:
    long = (one for one in sentences(text) if len(one) >= SHORTEST)
    found = (Fact(one, answer) for one in long for answer in _answers(one))
    return [*dict.fromkeys(found)]


def grounded_share(answer: str, text: str) -> float:
    """Returns the share of the answer's content words that occur in the text."""
    words, known = plain_words(answer), {*plain_words(text)}
    content = [word for word in words if word not in _stop_words()] or words
    return sum(word in known for word in content) / max(len(content), 1)


def _answers(sentence: str) -> list[str]:
    """A phrase is a run of words between stop words or marks. A lone one is mostly a verb."""
    answers = _NAME_OR_NUMBER.findall(sentence)
    for is_content, run in groupby(_TOKEN.finditer(sentence), key=lambda one: _is_content(one[0])):
        if is_content and 1 < len(words := [*run]) <= MOST_WORDS:
            answers.append(sentence[words[0].start() : words[-1].end()])
    return answers


def _is_content(token: str) -> bool:
    return any(map(str.isalnum, token)) and token.lower() not in _stop_words()


@cache
def _stop_words() -> frozenset[str]:
    from bm25s.stopwords import STOPWORDS_EN_PLUS

    return frozenset(STOPWORDS_EN_PLUS)
