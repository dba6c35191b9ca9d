"""A model as a judge: it scores from 1 to 10, which becomes a rating from 0 to 1."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Literal

from coevo_core.grading.tags import last_tagged
from coevo_core.sampling.reply import Reply

UNREADABLE = "unreadable_verdict"
MIDDLE = 0.5
LEAST_ODDS = 0.5  # of any score at all
# A judge that is weighed shows one token, and "1" may be the start of "10".
WEIGHED = {str(score): (score - 1) / 9 for score in range(2, 10)}


@dataclass(frozen=True)
class Case:
    """A judge rates the question, or the `work` on it, and is shown any `reference`."""

    subject: Literal["question", "plan", "answer", "calls"]
    question_id: str
    question: str
    work: str = ""
    reference: str | None = None


@dataclass(frozen=True)
class Rating:
    """It is the mean of the readable verdicts. With none it is the middle, and has an `error`."""

    value: float
    error: str | None
    replies: Sequence[Reply]

    def reaches(self, level: float) -> bool:
        return self.error is None and self.value >= level


def read_score(reply: str) -> float | None:
    """A number outside the tags or the scale is no verdict."""
    score = re.fullmatch(r"(10|[1-9])(?: ?/ ?10)?", last_tagged(reply, "score") or "")
    return (int(score[1]) - 1) / 9 if score else None


def read_verdict(reply: Reply) -> float | None:
    """With odds it gives the judge's mean score, which one sample cannot show."""
    if not reply.odds:
        return read_score(reply.text)
    scores = {word: odds for word, odds in reply.odds if word.strip() in WEIGHED}
    if sum(scores.values()) < LEAST_ODDS:
        return None
    return fmean([WEIGHED[word.strip()] for word in scores], [*scores.values()])


def rating_of(replies: Sequence[Reply]) -> Rating:
    scores = [score for reply in replies if (score := read_verdict(reply)) is not None]
    return Rating(fmean(scores), None, replies) if scores else Rating(MIDDLE, UNREADABLE, replies)
