"""Keeps the grades of the other replies that a recipe sets beside its answer to a test question."""

import json
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from coevo_core.sampling.reply import Reply
from coevo_core.task.base import Grade, Task

OWN = "the recipe's own way"


class Other(NamedTuple):
    """`tokens` were sampled on the way to it, in `replies` that gave that many `answers`."""

    way: str
    text: str
    answer: str | None
    correct: bool
    tokens: int
    replies: int
    answers: int

    @classmethod
    def of(cls, way: str, reply: Reply, grade: Grade, task: Task) -> "Other":
        own = task.settings.eval.grading
        is_right = bool((grade.strictly if own == "strict" else grade).is_right)
        answers = [task.read(one) for one in _with_earlier(reply)]
        counts = reply.cost, len(answers), len({*answers} - {None})
        return cls(way, reply.text, grade.answer, is_right, *counts)


def as_json(others: Sequence[Other]) -> str:
    return json.dumps([one._asdict() for one in others])


def others_in(text: str | None) -> list[Other]:
    return [Other(**one) for one in json.loads(text or "[]")]


def _with_earlier(reply: Reply) -> Iterator[Reply]:
    yield reply
    for one in reply.earlier:
        yield from _with_earlier(one)
