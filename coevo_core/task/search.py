"""Requests for an entry of the user's catalogue, or for one of their documents."""

import json
import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace

from coevo_core.corpus.passages import read_corpus
from coevo_core.data.cells import Cells
from coevo_core.data.values import cell_text, parsed
from coevo_core.errors import InputError
from coevo_core.grading.thinking import after_thinking
from coevo_core.prompting import Blank, Prompt
from coevo_core.records import HeldOut, Item
from coevo_core.sampling.policy import Policy
from coevo_core.sampling.reply import Reply
from coevo_core.task.base import Grade, Text
from coevo_core.task.named import NamedTask

RANKED = 5  # entries
FOUND = "\nFound: "
# Each has an entry, and a request for it.
EXAMPLES = (
    (
        "knot guide: Step-by-step pictures of sailing and climbing knots.",
        "How do I tie my boat to a post so that it won't slip?",
    ),
    (
        "hive log: Keep records of your bee colonies, their inspections and their honey.",
        "I need somewhere to note down what I saw when I opened my beehives today.",
    ),
    (
        "Tap washers: Rubber seals for dripping taps, in a pack of ten.",
        "Can you help me stop the kitchen faucet from leaking?",
    ),
)


def ndcg(ranking: Sequence[str], wanted: Collection[str]) -> float:
    """Returns NDCG@5, which for one right entry is 1 / log2(its rank + 1)."""
    gains = [1 / math.log2(rank + 2) for rank in range(RANKED)]
    found = sum(gain for gain, id_ in zip(gains, ranking, strict=False) if id_ in wanted)
    return found / sum(gains[: len(wanted)])


class Search(NamedTask):
    """The solver rewrites a request as an entry. An answer is a reply with a ranking after it."""

    name = kind = "search"
    offers = ("passages", "entries")
    recipe, metric = "cohyde", "ndcg"
    flags = {"data": "corpus.path"}
    right_if = "the entry that it ranks first is the expected one"
    columns = {
        "question": ("question", "query", "request", "prompt", "text", "input"),
        "answer": ("answer", "entry", "tool", "document", "doc_id", "label", "target", "sku"),
    }

    def validate(self) -> None:
        if not hasattr(self.settings, "corpus"):
            raise InputError("the task search needs a recipe that reads a corpus, such as cohyde")
        known = {passage.source for passage in read_corpus(self.settings.corpus)[1]}
        if len(known) < 2:
            raise InputError("corpus.path: a search needs at least two entries or documents")
        own = self.settings.eval
        for source in own.of_task:
            for item in self.load(source, own.names, quiet=True):
                if unknown := sorted({*item.answer.split("\n")} - known):
                    raise InputError(
                        f"{source}: the row {item.id} expects {unknown[0]!r}, and no entry with a "
                        f"text of its own has that id. One of the ids is {min(known)!r}."
                    )

    def item(self, cells: Cells, needs_answer: bool) -> Item:
        """Requests for one entry share a cluster in the intervals."""
        value, column = cells.by_role("answer")
        several = listed if isinstance(listed := parsed(value), list) else [value]
        ids = "\n".join(filter(None, (" ".join(cell_text(one, column).split()) for one in several)))
        if needs_answer and not ids:
            raise InputError(f"'{column}' is empty")
        return Item(cells.id, cells.question, ids, kind=self.kind, document=ids or None)

    def prompt(self, question: str) -> Prompt:
        system = "Write the catalogue's entry that would serve this request, in one line."
        if self.style == "paper":
            return Prompt(system, question)
        examples = tuple((request, entry) for entry, request in EXAMPLES)
        return Prompt(system, question, examples, (Blank(ends=("\n",)),))

    def with_ranking(self, reply: Reply, ranking: Sequence[str]) -> Reply:
        return replace(reply, text=f"{rewrite_in(reply)}{FOUND}{json.dumps(ranking)}")

    def read(self, reply: Text) -> str | None:
        """Returns the first entry of the ranking, or the rewrite if there was no search."""
        return (
            next(iter(_ranking(reply)), None) if FOUND in reply.text else rewrite_in(reply) or None
        )

    def same(self, one: str, other: str) -> bool:
        return one in other.split("\n")

    async def grade(self, item: HeldOut, reply: Reply, judge: Callable[[], Policy]) -> Grade:
        ranking, wanted = _ranking(reply), {*item.answer.split("\n")}
        first = next(iter(ranking), None)
        return Grade(first, first, first in wanted, credit={"ndcg": ndcg(ranking, wanted)})


def rewrite_in(reply: Text) -> str:
    """Returns it as one line, so that no rewrite can pass for a ranking."""
    return " ".join(after_thinking(reply.text).split())


def _ranking(reply: Text) -> list[str]:
    ids = parsed(reply.text.partition(FOUND)[2])
    return [*map(str, ids)] if isinstance(ids, list) else []
