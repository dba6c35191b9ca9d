"""Parses a challenger's reply, in one way for training and for generation."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from coevo_core.conversations import MARK
from coevo_core.grading.answers import last_box
from coevo_core.grading.thinking import after_thinking

OPEN, CLOSE = "<question>", "</question>"
MIN_WORDS = 3
MAX_QUESTION_TOKENS = 2048

_PROOF = re.compile(r"\bprove\b|\bshow that\b|证明", re.IGNORECASE)
# Chinese and Japanese are written without spaces, so each of their characters is a word.
UNSPACED = "\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(rf"[{UNSPACED}]|[^\s{UNSPACED}]+")


class Parsed(NamedTuple):
    text: str
    answer: str | None
    problem: str | None


def words(text: str) -> list[str]:
    return _WORD.findall(text)


def text_key(text: str) -> str:
    """Returns the text without its spacing and letter case, to recognise a copy."""
    return "".join(text.casefold().split())


def parse_question(
    reply: str, truncated: bool, prompt_texts: Iterable[str], needs_answer: bool = True
) -> Parsed:
    """Reads the last tagged question and the last box after it."""
    before, closed, after = after_thinking(reply).rpartition(CLOSE)
    _, opened, text = before.rpartition(OPEN)
    if not (opened and closed):
        return Parsed(reply.strip(), None, "truncated" if truncated else "no_question_tags")
    text, answer = text.replace(MARK, "").strip(), last_box(after)  # or it could add turns
    errors = {
        "empty_question": not text,
        "box_in_question": "\\boxed" in text,
        "too_short": len(words(text)) < MIN_WORDS,
        "copied_from_prompt": any(text_key(text) in text_key(shown) for shown in prompt_texts),
        "asks_for_proof": bool(_PROOF.search(text)),
        "truncated" if truncated else "no_boxed_answer": needs_answer and answer is None,
    }
    return Parsed(text, answer, next((name for name, found in errors.items() if found), None))
