"""Finds an answer of a few words, and gives it partial credit for the words that it shares."""

import re
from collections import Counter
from collections.abc import Callable

from coevo_core.grading.accepted import accepted_by
from coevo_core.grading.answers import last_box
from coevo_core.grading.notation import normalise
from coevo_core.grading.thinking import after_thinking
from coevo_core.grading.wording import ARTICLES, without_article, words_of

_WRAPPER = re.compile(r"\\(?:text|textbf|mathrm)\{([^{}]*)\}")


def read_short(reply: str) -> str | None:
    return _WRAPPER.sub(r"\1", last_box(reply) or "").strip() or None


def find_short(reply: str) -> str | None:
    """Reads leniently: with no box, the last line, less any words that announce an answer."""
    text = after_thinking(reply).rpartition("<answer>")[2].partition("</answer>")[0]
    line = text.strip().rpartition("\n")[2].rpartition("\\boxed{")[2]
    return (
        read_short(reply) or re.split(r"(?i)answer(?: is)?:|answer is ", line)[-1].strip() or None
    )


def plain_words(text: str) -> list[str]:
    """Returns the words in lower case, without punctuation or articles."""
    words = without_article(words_of(normalise(text)))
    return [word.casefold() for word in words if word not in ARTICLES or len(words) == 1]


def overlap(
    answer: str | None, reference: str, words: Callable[[str], list[str]] = plain_words
) -> dict[str, float]:
    """Returns F1 and recall, each at its best over the accepted answers."""
    ours, f1, recall = Counter(words(answer or "")), 0.0, 0.0
    for theirs in (Counter(words(wording)) for wording in accepted_by(reference)):
        if shared := (ours & theirs).total():
            f1 = max(f1, 2 * shared / (ours.total() + theirs.total()))
            recall = max(recall, shared / theirs.total())
    return {"f1": f1, "recall": recall}


def occurs_in(answer: str, text: str) -> bool:
    """Says whether the text holds the answer's words, whole and in order."""
    wanted, written = (re.findall(r"\w+(?:[.,]\d+)*", one.casefold()) for one in (answer, text))
    return f" {' '.join(without_article(wanted))} " in f" {' '.join(written)} "
