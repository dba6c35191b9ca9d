"""The base of a task whose files cannot be told from their columns, so `task` must name it."""

from collections.abc import Callable, Sequence
from typing import ClassVar

from coevo_core.data.cells import Cells
from coevo_core.data.columns import ANSWERS_OPTIONAL, Names, required
from coevo_core.data.sources import load_items
from coevo_core.data.values import checked_text
from coevo_core.errors import InputError
from coevo_core.grading.thinking import after_thinking
from coevo_core.prompting import Prompt
from coevo_core.records import HeldOut, Item, PoolEntry
from coevo_core.sampling.policy import Policy
from coevo_core.sampling.reply import Reply
from coevo_core.task.base import Grade, Task, Text


class NamedTask(Task):
    """It reads the user's rows itself, and the check that trains it also grades it.

    `columns` has its own usual names for a question or an answer, of which the first found counts.
    """

    name = kind = "own"
    offers: ClassVar[Sequence[str]] = ("checker",)
    recipe = "grpo"
    right_if = "it passes the task's check"
    columns: ClassVar[Names] = {}

    def prompt(self, question: str) -> Prompt:
        return Prompt("", question)

    def read(self, reply: Text) -> str | None:
        return after_thinking(reply.text).strip() or None

    def item(self, cells: Cells, needs_answer: bool) -> Item:
        """Reads one row. Its answer may be empty only if none is needed."""
        answer = checked_text(*cells.by_role("answer"))
        if needs_answer and not answer:
            raise InputError("it has no answer")
        return Item(cells.id, cells.question, answer, kind=self.kind)

    def load(self, source: str, names: Names, *, quiet: bool = False) -> list[Item]:
        names = {**self.columns, **{role: own for role, own in names.items() if own}}
        names = {**names, **(ANSWERS_OPTIONAL if self.needs_no_labels else {})}
        needs_answer = "answer" in required(names)
        return load_items(source, names, quiet=quiet, read=lambda row: self.item(row, needs_answer))

    async def grade(self, item: HeldOut, reply: Reply, judge: Callable[[], Policy]) -> Grade:
        check = await self.check(PoolEntry(0, item.item_id, item.question, item.answer), reply)
        answer, is_right = self.read(reply), check.value >= 1 if check.weight else None
        return Grade(answer, answer, is_right, check.problem)
