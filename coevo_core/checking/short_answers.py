"""Answers in a few words, compared as SQuAD does: exact match, and F1 over their words."""

import re
import string
from collections import Counter

from coevo_core.checking.answers import last_box
from coevo_core.checking.grader import same_answer

_NO_PUNCTUATION = str.maketrans("", "", string.punctuation)
_WRAPPER = re.compile(r"\\(?:text|textbf|mathrm)\{([^{}]*)\}")


def read_short(reply: str) -> str | None:
    return _WRAPPER.sub(r"\1", last_box(reply) or "").strip() or None


def find_short(reply: str) -> str | None:
    """Leniently: with no box, the last line, less any words that announce an answer."""
    line = reply.strip().rpartition("\n")[2].rpartition("\\boxed{")[2]
    return (
        read_short(reply) or re.split(r"(?i)answer(?: is)?:|answer is ", line)[-1].strip() or None
    )


def bare_words(text: str) -> list[str]:
    """In lower case, with no punctuation and no articles."""
    return re.sub(r"\b(?:a|an|the)\b", " ", text.lower().translate(_NO_PUNCTUATION)).split()


def exact_match(answer: str | None, accepted: str) -> bool:
    """`accepted` has a line for each wording."""
    return answer is not None and bare_words(answer) in map(bare_words, accepted.split("\n"))


def overlap(answer: str | None, accepted: str) -> dict[str, float]:
    """Each at its best over the wordings. A shorter answer can raise F1, and never recall."""
    ours, f1, recall = Counter(bare_words(answer or "")), 0.0, 0.0
    for theirs in (Counter(bare_words(wording)) for wording in accepted.split("\n")):
        if shared := (ours & theirs).total():
            f1 = max(f1, 2 * shared / (ours.total() + theirs.total()))
            recall = max(recall, shared / theirs.total())
    return {"f1": f1, "recall": recall}


def occurs_in(answer: str, text: str) -> bool:
    return f" {' '.join(bare_words(answer))} " in f" {' '.join(bare_words(text))} "


def same_label(answer: str | None, label: str) -> bool:
    """Words by exact match. Anything else as maths, for that would make 1/2 of 12 and drop an A."""
    if "\\" not in label and re.search(r"[^\W\d]{2}", label):
        return exact_match(answer, label)
    return answer is not None and any(same_answer(answer, one) for one in label.split("\n"))
