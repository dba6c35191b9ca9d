"""Prompts with the replies that the user wants, and perhaps with replies that are not wanted."""

import json
from collections.abc import Callable
from typing import Any, ClassVar

from coevo_core.conversations import Turn, as_question, turns_in
from coevo_core.data.cells import Cells
from coevo_core.data.columns import Names
from coevo_core.data.values import chat_text, checked_text
from coevo_core.errors import InputError
from coevo_core.grading.accepted import any_of
from coevo_core.grading.questions import text_key
from coevo_core.grading.short_answers import overlap
from coevo_core.grading.thinking import after_thinking
from coevo_core.records import HeldOut, Item
from coevo_core.sampling.policy import Policy
from coevo_core.sampling.reply import Reply
from coevo_core.task.base import Grade, Labelled, Text
from coevo_core.task.named import NamedTask
from coevo_core.training.rollouts import Reward

WANTED = ("chosen", "completion", "response", "output", "reply", "answer", "target")


class Chat(NamedTask):
    """A label is the JSON of the wanted reply and of the rejected one, which may be null."""

    name = kind = "chat"
    offers = ("checker", "replies")
    recipe = "sft"
    right_if = "it has the very words of the wanted reply"
    metric = "f1"
    columns: ClassVar[Names] = {
        "question": ("prompt", "messages", "question", "instruction", "input", "text", "chosen"),
        "answer": WANTED,
    }

    def item(self, cells: Cells, needs_answer: bool) -> Item:
        """A preference may hold its whole conversation on both sides, with no prompt apart."""
        value, column = cells.by_role("answer")
        *asked, (_, wanted) = turns_of(value, column)
        *_, (_, rejected) = turns_of(cells.get("rejected"), "rejected")
        if needs_answer and not wanted:
            raise InputError(
                "it has no reply to learn; a conversation must end with the assistant's"
            )
        if cells.table.roles["question"] != [column]:
            question = cells.question
        elif asked:
            question = as_question(asked)
        else:
            raise InputError(f"it has no prompt, and '{column}' is not a whole conversation")
        label = json.dumps([wanted, rejected or None], ensure_ascii=False) if wanted else ""
        return Item(cells.id, question, label, kind=self.kind)

    def spelled(self, label: str) -> str:
        return " ".join(self.ideal_reply(label).split())

    def ideal_reply(self, label: str) -> str:
        return json.loads(label)[0]

    def rejected_reply(self, label: str) -> str | None:
        return json.loads(label)[1]

    def same(self, one: str, other: str) -> bool:
        return text_key(one) == text_key(other)

    async def check(self, question: Labelled, reply: Text) -> Reward:
        """A reply earns the F1 of its words against the wanted reply's."""
        f1 = overlap(self.read(reply), self._wanted(question.label or '[""]'))["f1"]
        return Reward(f1, {"match": f1, "format": self.format(reply)})

    async def grade(self, item: HeldOut, reply: Reply, judge: Callable[[], Policy]) -> Grade:
        answer, wanted = self.read(reply), self._wanted(item.answer)
        return Grade(answer, answer, self.same(answer or "", wanted), None, overlap(answer, wanted))

    def _wanted(self, label: str) -> str:
        return any_of([after_thinking(self.ideal_reply(label))])


def turns_of(value: Any, column: str) -> list[Turn]:
    return turns_in(checked_text(chat_text(value), column))
