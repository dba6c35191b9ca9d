"""A model as a judge of one criterion at a time, and as the writer of such criteria."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean

from coevo_core.grading.questions import text_key
from coevo_core.grading.tags import last_tagged
from coevo_core.grading.thinking import after_thinking
from coevo_core.judging.ratings import LEAST_ODDS, UNREADABLE
from coevo_core.sampling.reply import Reply

IS_RIGHT = "The reply's final answer to the task is correct."
WORDS = {"yes": 1.0, "no": 0.0}
_IN_FORM = re.compile(r"<verdict>\s*(\w+)\.?\s*[<\n]/?")  # a form ends it within its closing tag


@dataclass(frozen=True)
class Claim:
    """A claim says that `criterion` holds of the texts `shown`, each under its name."""

    subject: str
    question_id: str
    criterion: str
    shown: Mapping[str, str]


@dataclass(frozen=True)
class Ruling:
    """It says how far a claim holds, from 0 to 1. With no readable verdict it has an `error`."""

    value: float
    error: str | None = None


def read_ruling(reply: Reply, words: Mapping[str, float] = WORDS) -> float | None:
    """With odds it gives the chance of a yes, which tells more than one sample would."""
    if not reply.odds:
        in_form = _IN_FORM.fullmatch(reply.text)
        word = in_form[1] if in_form else last_tagged(reply.text, "verdict") or ""
        return words.get(word.lower().rstrip("."))
    said = [(words[w], odds) for word, odds in reply.odds if (w := word.strip().lower()) in words]
    if sum(odds for _, odds in said) < LEAST_ODDS:
        return None
    return fmean([value for value, _ in said], [odds for _, odds in said])


def ruling_of(replies: Sequence[Reply]) -> Ruling:
    values = [value for reply in replies if (value := read_ruling(reply)) is not None]
    return Ruling(fmean(values)) if values else Ruling(0.0, UNREADABLE)


def share_met(rulings: Sequence[Ruling]) -> Ruling:
    """Averages the readable rulings. The result is unreadable only if all of them are."""
    if values := [ruling.value for ruling in rulings if not ruling.error]:
        return Ruling(fmean(values))
    return Ruling(0.0, UNREADABLE if rulings else None)


def reply_claim(question_id: str, task: str, reply: str, criterion: str) -> Claim:
    return Claim("criterion", question_id, criterion, {"Task": task, "Reply": reply})


def answer_claim(question_id: str, task: str, reply: str) -> Claim:
    return Claim("answer", question_id, IS_RIGHT, {"Task": task, "Reply": after_thinking(reply)})


def rubric_claims(question_id: str, task: str, answer: str | None, rubric: str) -> list[Claim]:
    """`rubric` is a JSON list. With no answer there is nothing to judge, and nothing is met."""
    return [reply_claim(question_id, task, answer, one) for one in json.loads(rubric) if answer]


def read_list(reply: str, tag: str) -> list[str]:
    """Returns the distinct lines in those tags, without their bullets."""
    lines = (last_tagged(reply, tag) or "").splitlines()
    entries = (re.sub(r"^\s*(?:[-*•]|\d+[.)])(?:\s+|$)", "", line).strip() for line in lines)
    return list({text_key(entry): entry for entry in entries if entry}.values())
