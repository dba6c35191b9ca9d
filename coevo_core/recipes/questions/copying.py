"""TTCS's measure of how far a variant merely copies its source."""

import re
from difflib import SequenceMatcher

TEXT_LIMITS = ((100, 0.88), (200, 0.78), (400, 0.68))  # by the shorter text's characters
LONG_TEXT_LIMIT, SKELETON_LIMIT = 0.6, 0.9
SHARED_TEXT, SHARED_WORDS = 0.45, 0.4
STOP_WORDS = frozenset(
    re.findall(r"\w+", "a an and are as at be by for from if in is it of on or that the to with")
)

_MATHS = re.compile(r"\$\$(.+?)\$\$|\$(.+?)\$|\\\((.+?)\\\)|\\\[(.+?)\\\]", re.DOTALL)
_GREEK = "alpha|beta|gamma|delta|epsilon|theta|lambda|mu|sigma|phi|omega"
_VARIABLE = re.compile(rf"\\(?:{_GREEK})\b|(?<![\\a-z])[a-z](?![a-z])")


def originality(source: str, variant: str) -> float:
    """Gives 1, unless the wording is too close or the same formula sits in similar words."""
    texts = [" ".join(text.lower().split()) for text in (source, variant)]
    wording, shorter = _similarity(texts), min(map(len, texts))
    if wording > next((limit for size, limit in TEXT_LIMITS if shorter < size), LONG_TEXT_LIMIT):
        return 1 - wording
    spans = [" ".join(map("".join, _MATHS.findall(text))) for text in texts]
    skeleton = _similarity([_skeleton(text) for text in (spans if all(spans) else texts)])
    first, second = (set(re.findall(r"\w+", text)) - STOP_WORDS for text in texts)
    shared = len(first & second) / max(len(first | second), 1)
    is_copy = skeleton > SKELETON_LIMIT and (wording > SHARED_TEXT or shared > SHARED_WORDS)
    return 1 - skeleton if is_copy else 1.0


def _similarity(pair: list[str]) -> float:
    return SequenceMatcher(None, pair[0], pair[1]).ratio()


def _skeleton(text: str) -> str:
    return re.sub(r"\d+(?:\.\d+)?", "0", _VARIABLE.sub("x", text))
