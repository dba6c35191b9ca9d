"""Works out how an export is asked, and where that differs from how its solver was."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from coevo_core.conversations import turns_in
from coevo_core.data.catalog import WRITTEN
from coevo_core.data.sources import sample
from coevo_core.evaluation.prompts import prompt_as_read, stand_in
from coevo_core.export.template import Frame, as_messages, frame_of, tokenizer_with
from coevo_core.images.files import LONGEST_SIDE
from coevo_core.prompting import Prompt, Prompter
from coevo_core.recipe.base import Recipe
from coevo_core.recipe.lengths import PASSAGE, QUESTION
from coevo_core.recipe.traits import has_images
from coevo_core.records import HeldOut
from coevo_core.tools import PAUSE
from flows.cli.solver import Solver
from flows.results.markdown import as_text
from tasks.files import POOL

MOST_CHECKED = 500  # questions on which the template is compared with coevo's own prompts
NOT_BAKED = (
    "The prompt is built anew around each question, so the chat template cannot add it. Pass all "
    "the messages, as the example does."
)
IN_PARTS = (
    "coevo wrote the fixed parts of each reply, and the model wrote what goes between them. A chat "
    "template cannot do that, so the example does it with `FORM`. A server leaves the whole layout "
    "to the model, and its replies may differ."
)
WITH_TOOLS = (
    "The example ends at a call of a tool. Run that, append its result in a fenced block labelled "
    "`output`, and generate on. The solver had up to {turns} calls, and read {tokens} tokens of "
    "each result."
)
OWN_WAY = (
    "The recipe answers in a way of its own (`{method}`), which may take several replies or other "
    "roles. The example gives one plain reply, and `coevo ask` gives the recipe's."
)
VARIES = (
    "For {count:,} of the {checked:,} questions that were checked, coevo built another prompt than "
    "this export does, since its prompt depends on the question or its kind. They are in: {sets}."
)
SHRUNK = (
    f"coevo first put an image on white, and shrank it to {LONGEST_SIDE} pixels if it was larger."
)
ROUNDED = "The solver ran in {precision}, so a close choice between two tokens may differ here."


@dataclass(frozen=True)
class Usage:
    solver: Solver
    prompter: Prompter

    @cached_property
    def prompt(self) -> Prompt:
        return prompt_as_read(self.solver.recipe, stand_in(self.solver.kind))

    @property
    def sees(self) -> bool:
        return bool(self.prompter.image_tokens)

    @cached_property
    def slot(self) -> str:
        """It stands for the user's message, which holds the passage too if there is one."""
        return self.prompt.user if PASSAGE in self.prompt.user else QUESTION

    @cached_property
    def frame(self) -> Frame | None:
        """A template that adds the prompt would flatten a message, and lose its image."""
        return None if self.sees else frame_of(self.prompt, self.slot, self.prompter)

    @cached_property
    def tokenizer(self) -> Any:
        return tokenizer_with(self.frame, self.prompter)

    @property
    def lead(self) -> str:
        """It is the start of the reply that the template writes."""
        return self.frame.lead if self.frame else ""

    @property
    def is_in_parts(self) -> bool:
        """Says whether the reply has fixed parts that the template cannot write."""
        first, *later = self.prompt.form
        return not self.prompt.toolbox and bool(later or first.lead != self.lead)

    @property
    def cuts(self) -> list[str]:
        """Lists the strings that end a reply, and are no part of it."""
        return [*self.solver.recipe.settings.solver.stop, *self.prompter.stop]

    @property
    def stop(self) -> list[str]:
        """Lists every string at which a reply that is written in one go ends."""
        if self.prompt.toolbox:
            return [*self.cuts, PAUSE]
        return self.cuts if self.is_in_parts else [*self.cuts, *(self.prompt.form[0].ends or ())]

    @cached_property
    def example(self) -> HeldOut:
        """It is a built-in question or a placeholder, because the user's may be private."""
        blank, firsts = stand_in(self.solver.kind), (make()[0] for make in WRITTEN.values())
        item = next((item for item in firsts if item.kind == blank.kind), None)
        return replace(blank, question=item.question, passage=item.passage) if item else blank

    def messages(self, item: HeldOut) -> list[dict[str, str]]:
        """Gives what a caller passes to the chat template for that question."""
        prompt = prompt_as_read(self.solver.recipe, item)
        if self.frame is None:
            return as_messages(prompt.turns())
        return as_messages(turns_in(item.question if self.slot == QUESTION else prompt.user))

    def differences(self) -> Iterator[str]:
        recipe, precision = self.solver.recipe, self.solver.subject.base.precision
        if self.frame is None:
            yield NOT_BAKED
        if self.is_in_parts:
            yield IN_PARTS
        if box := self.prompt.toolbox:
            yield WITH_TOOLS.format(turns=box.turns, tokens=box.result_tokens)
        if (way := type(recipe).answer) is not Recipe.answer:
            yield OWN_WAY.format(method=way.__qualname__)
        checked = self._questions()
        if has_images(recipe):
            yield SHRUNK
        elif other := [item.dataset for item in checked if not self._reads_the_same(item)]:
            sets = ", ".join(map(as_text, dict.fromkeys(other)))
            yield VARIES.format(count=len(other), checked=len(checked), sets=sets)
        if precision != "float32":
            yield ROUNDED.format(precision=precision)

    def _questions(self) -> list[HeldOut]:
        """Takes the held-out questions, or else the given ones, or else the example."""
        blank = replace(self.example, dataset="the card's example")
        given = (
            replace(blank, dataset="the given questions", item_id=e.question_id, question=e.text)
            for e in self.solver.results.read(POOL, 0)
        )
        return sample(self.solver.held_out or [*given] or [blank], MOST_CHECKED)

    def _reads_the_same(self, item: HeldOut) -> bool:
        prompt, prompter = prompt_as_read(self.solver.recipe, item), self.prompter
        baked = self.tokenizer.apply_chat_template(self.messages(item), add_generation_prompt=True)
        own = prompter.encode(prompt) + prompter.encode_text(self.lead)
        return prompt.form == self.prompt.form and baked["input_ids"] == own
