"""Questions about an image, each answered in a few words."""

import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path

from coevo_core.conversations import MARK
from coevo_core.data.cells import Cells
from coevo_core.data.columns import Names, required
from coevo_core.data.image_items import SCENES, folder_items, folders_named_in, image_path
from coevo_core.data.sources import is_file, load_items
from coevo_core.data.values import checked_text
from coevo_core.english import COUNTS
from coevo_core.errors import InputError, blaming
from coevo_core.extras import require_extra
from coevo_core.grading.answers import last_box
from coevo_core.grading.questions import MIN_WORDS, Parsed, words
from coevo_core.grading.thinking import after_thinking
from coevo_core.images import store
from coevo_core.images.marks import with_image
from coevo_core.prompting import Prompt
from coevo_core.records import IMAGES, HeldOut, Item
from coevo_core.sampling.policy import Policy
from coevo_core.sampling.reply import Reply
from coevo_core.task.base import Grade, Text
from coevo_core.task.named import NamedTask

BRIEFLY = "Give a very brief answer."
# They show the layout with no image, so they cost few tokens.
EXAMPLES = (("How many legs has a cat?", "4"), ("Is snow cold?", "yes"))
_ALIKE = {"true": "yes", "false": "no", "gray": "grey"} | {w: str(n) for n, w in enumerate(COUNTS)}
_NUMBER = re.compile(r"-?(\d*\.)?\d+")
_WORD = re.compile(r"(?:(?<![\w.])-?\.?)?\d+(?:[.,]\d+)*(?!\w)|\w+")


class Images(NamedTask):
    name = kind = IMAGES
    offers = ("votes", "checker", "replies", "images")
    model = "HuggingFaceTB/SmolVLM-256M-Instruct"
    recipe = "visplay"
    right_if = "it gives the expected words, whatever their case and punctuation"
    columns = {"question": ("question", "query", "prompt", "sentence", "text")}

    @classmethod
    def best_recipe(cls, flags: Mapping[str, str]) -> str:
        """Geometry gives true answers, and a file has questions of its own."""
        if (data := Path(flags.get("data", ""))).is_file():
            return "ttrl"
        return "spatial_evo" if (data / SCENES).is_file() else cls.recipe

    def load(self, source: str, names: Names, *, quiet: bool = False) -> list[Item]:
        require_extra("images", "the task images")
        needs_answer, path = "answer" in required(names), Path(source)
        if not is_file(source):
            raise InputError(f"there is no folder or file {source}")
        if path.is_dir():
            with blaming(source):
                return folder_items(path, quiet)

        def read(cells: Cells) -> Item:
            item, image = self.item(cells, needs_answer), store.add(image_path(cells, path))
            if item.question.startswith(MARK):
                raise InputError("a question on an image is one message, and not a conversation")
            return replace(item, question=with_image(image, item.question), document=image)

        names = {**self.columns, **{role: own for role, own in names.items() if own}}
        return load_items(source, names, quiet=quiet, read=read)

    def files_behind(self, source: str) -> list[Path]:
        return folders_named_in(Path(source)) if Path(source).is_file() else []

    def validate(self) -> None:
        own = self.settings.eval
        if folder := next(filter(Path.is_dir, map(Path, own.of_task)), None):
            raise InputError(
                f"{folder} is a folder, and a test needs a file with the columns image, question "
                "and answer"
            )

    def prompt(self, question: str) -> Prompt:
        shown = () if self.style == "paper" else EXAMPLES
        return Prompt("", f"{question}\n{BRIEFLY}", tuple((f"{q}\n{BRIEFLY}", a) for q, a in shown))

    def question_on(self, image: str, reply: Reply) -> Parsed:
        """Reads a new question, which ends at its first question mark."""
        text, mark, _ = after_thinking(reply.text).replace(MARK, "").partition("?")
        errors = {
            "truncated" if reply.truncated else "no_question": not mark,
            "too_short": len(words(text)) < MIN_WORDS,
        }
        error = next((name for name, found in errors.items() if found), None)
        return Parsed(with_image(image, " ".join(text.split()) + mark), None, error)

    def item(self, cells: Cells, needs_answer: bool) -> Item:
        value, column = cells.by_role("answer")
        if not (answer := plain_answer(checked_text(value, column))) and needs_answer:
            raise InputError(f"'{column}' has no word or number")
        return Item(cells.id, cells.question, answer, kind=self.kind)

    def ideal_reply(self, label: str) -> str:
        """It is laid out as SmolVLM's own brief answers are, so no step is spent on the layout."""
        return f" {label.capitalize()}."

    def read(self, reply: Text) -> str | None:
        text = after_thinking(reply.text)
        return plain_answer(last_box(text) or text.rpartition("Answer:")[2]) or None

    def _find(self, reply: Text) -> str | None:
        """A sentence gives the yes or the no that it starts with, or else its only number."""
        said = (self.read(reply) or "").split()
        if said[:1] in (["yes"], ["no"]):
            return said[0]
        numbers = {*filter(_NUMBER.fullmatch, said)}
        return numbers.pop() if len(numbers) == 1 else None

    def same(self, one: str, other: str) -> bool:
        if _NUMBER.fullmatch(one) and _NUMBER.fullmatch(other):
            return float(one) == float(other)
        return one == other

    async def grade(self, item: HeldOut, reply: Reply, judge: Callable[[], Policy]) -> Grade:
        answer = self.read(reply)
        strict = Grade(answer, answer, bool(answer and self.same(answer, item.answer)))
        is_found = (found := self._find(reply)) and self.same(found, item.answer)
        return Grade(answer, found, True, strict=strict) if is_found else strict


def plain_answer(text: str) -> str:
    """Leaves the words, less any article before them, with one spelling for each number."""
    said = [
        _ALIKE.get(one, one)
        for one in _WORD.findall(text.casefold().replace("\N{MINUS SIGN}", "-"))
    ]
    said = [re.sub(r",(?=\d{3}(?!\d))", "", one) for one in said]
    return " ".join(said[1:] if said[1:] and said[0] in ("a", "an", "the") else said)
