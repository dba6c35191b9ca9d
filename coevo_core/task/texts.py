"""The base of the tasks that read a plain text, and answer in a few words."""

from abc import abstractmethod
from collections.abc import Callable, Mapping
from contextlib import suppress

from coevo_core.data.cells import Cells
from coevo_core.errors import InputError
from coevo_core.records import HeldOut, Item
from coevo_core.sampling.policy import Policy
from coevo_core.sampling.reply import Reply
from coevo_core.task.base import Grade, Text
from coevo_core.task.named import NamedTask

TEXT_COLUMNS = (
    *("text", "sentence", "utterance", "message", "review", "ticket", "comment", "content"),
    *("document", "question", "prompt", "query", "input", "body", "description"),
)


class TextTask(NamedTask):
    @abstractmethod
    def answer_in(self, cells: Cells) -> str:
        """Reads a row's true answer, as `read` would give it, and refuses one that cannot be."""

    @abstractmethod
    def find(self, reply: Text) -> str | None:
        """Returns the answer wherever it is in the reply, and however it is laid out."""

    @abstractmethod
    def credit(self, answer: str | None, truth: str) -> Mapping[str, float]:
        """Counts the hits, the misses and the extras that an F1 is made of."""

    def ideal_reply(self, label: str) -> str:
        return label

    def item(self, cells: Cells, needs_answer: bool) -> Item:
        answer = ""
        with suppress(*[InputError] * (not needs_answer)):
            answer = self.answer_in(cells)
        return Item(cells.id, cells.question, answer, kind=self.kind)

    async def grade(self, item: HeldOut, reply: Reply, judge: Callable[[], Policy]) -> Grade:
        def graded(answer: str | None) -> Grade:
            is_right = answer is not None and self.same(answer, item.answer)
            return Grade(strict, answer, is_right, credit=self.credit(answer, item.answer))

        strict = self.read(reply)
        return graded(strict or self.find(reply))._replace(strict=graded(strict))
