"""Computes SQuAD's own metrics, to compare with published figures. They decide no grade or reward.

Its rule drops all punctuation, and so takes 2.5 for 25 and C++ for C#.
"""

import re
import string

from coevo_core.grading.accepted import accepted_by
from coevo_core.grading.short_answers import overlap

_NO_PUNCTUATION = str.maketrans("", "", string.punctuation)


def squad_scores(answer: str | None, reference: str) -> dict[str, float]:
    is_exact = answer is not None and _words(answer) in map(_words, accepted_by(reference))
    return {"squad_em": float(is_exact), "squad_f1": overlap(answer, reference, _words)["f1"]}


def _words(text: str) -> list[str]:
    return re.sub(r"\b(?:a|an|the)\b", " ", text.lower().translate(_NO_PUNCTUATION)).split()
