"""A task builds the solver's prompt, reads an answer from a reply, and checks it."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, NamedTuple, Protocol

from coevo_core.config.fields import Section
from coevo_core.config.schema import Settings
from coevo_core.data.columns import Names
from coevo_core.data.sources import load_items
from coevo_core.grading.grader import same_answer
from coevo_core.grading.questions import Parsed, parse_question
from coevo_core.prompting import Prompt
from coevo_core.records import HeldOut, Item, PoolEntry
from coevo_core.sampling.policy import Policy
from coevo_core.sampling.reply import Reply
from coevo_core.training.rollouts import Reward

# What a task may offer, and a recipe may need.
OFFERS = {
    "votes": "answers that can be compared in a vote",
    "checker": "a check of a reply against a label",
    "replies": "a whole reply to imitate for each label",
    "questions": "a prompt for writing new questions",
    "variants": "a prompt for rewriting a question",
    "reasoning": "replies that reason before they answer",
    "working": "replies that can pause to call a tool",
    "arithmetic": "problems whose working a calculator can check",
    "passages": "passages to write questions about",
    "programs": "programs with tests",
    "calls": "requests that tool calls serve",
    "rubrics": "open-ended tasks with rubrics",
    "constraints": "instructions with constraints",
    "database": "a database to query",
    "functions": "a Python library with documented functions",
    "entries": "entries to find",
    "games": "an environment to play games in",
    "classes": "a list of labels to choose from",
    "fields": "a JSON Schema to fill in",
    "images": "images to write questions about",
}


class Labelled(Protocol):
    """A pool's question, a kept one and a new one all have what is taken for their answer."""

    @property
    def question_id(self) -> str: ...
    @property
    def text(self) -> str: ...
    @property
    def label(self) -> str | None: ...


class Text(Protocol):
    """A reply has a text, and so does an attempt as a table keeps it."""

    @property
    def text(self) -> str: ...


class Grade(NamedTuple):
    """`lenient` is the strict `answer` wherever there is one. `is_right` is None at a time-out.

    With no `strict` grade of its own, an answer earns the lenient one, and no answer nothing.
    """

    answer: str | None
    lenient: str | None
    is_right: bool | None
    error: str | None = None
    credit: Mapping[str, float] = {}
    strict: "Grade | None" = None
    verdicts: str | None = None

    @property
    def strictly(self) -> "Grade":
        nothing = Grade(None, None, False, credit=dict.fromkeys(self.credit, 0.0))
        return self.strict or (nothing if self.answer is None else self)


@dataclass(frozen=True)
class Task(ABC):
    """docs/recipe-parts.md explains each member. `kind` is its name in the tables."""

    settings: Settings

    name: ClassVar[str]
    kind: ClassVar[str]
    offers: ClassVar[Sequence[str]]
    given_set: ClassVar[str | None] = None
    test_set: ClassVar[str | None] = None
    validation_set: ClassVar[str | None] = None
    metric: ClassVar[str | None] = None  # the headline that `coevo init` chooses
    model: ClassVar[str | None] = None  # that `coevo init` chooses, if a preset's cannot do it
    needs_no_labels: ClassVar[bool] = False  # its check can score a reply to any question
    recipe: ClassVar[str]  # that `coevo init --task` chooses
    recipe_for_data: ClassVar[str | None] = None  # in its place, when there is `--data`
    right_if: ClassVar[str]  # it ends the report's sentence "A reply is right if"
    examples_are: ClassVar[str] = "It trains on questions that it makes up"  # for `coevo init`
    shorten: ClassVar[str] = ""  # it ends the advice on a prompt that outgrows the model

    # It adds this section to the settings, and a key `path` there names a file that it reads.
    schema: ClassVar[type[Section] | None] = None
    section: ClassVar[str] = ""
    flags: ClassVar[Mapping[str, str]] = {
        "data": "given.source"
    }  # of `coevo init`, with their keys

    @classmethod
    def best_recipe(cls, flags: Mapping[str, str]) -> str:
        """Chooses the recipe for these flags of `coevo init`, and the keys that `--set` gives."""
        return ("data" in flags and cls.recipe_for_data) or cls.recipe

    def assignments(self, flags: Mapping[str, str]) -> list[str]:
        """Turns flags of `coevo init` into assignments, as `--set` takes them."""
        return [f"{self.flags[flag]}={value}" for flag, value in flags.items()]

    @property
    def files(self) -> list[Path]:
        """Lists the user's files that its prompts and checks rest on."""
        path = getattr(getattr(self.settings, self.section, None), "path", None)
        return [Path(path)] if path else []

    def files_behind(self, source: str) -> list[Path]:
        """Lists the files or folders that the rows of a set refer to."""
        return []

    @property
    def modules(self) -> list[str]:
        """Names the user's modules that its settings refer to."""
        return []

    def keep_in(self, workspace: Path) -> dict[str, str]:
        """Saves what `coevo init` fetched for it, and returns the new values of its section."""
        return {}

    def validate(self) -> None:
        """Refuses settings or files that it cannot work with, before any model loads."""
        return

    def load(self, source: str, names: Names, *, quiet: bool = False) -> list[Item]:
        """Reads a set of questions."""
        return load_items(source, names, quiet=quiet)

    def examples(self) -> list[str]:
        """Lists a few things that it will practise, if they do not come from given rows."""
        return []

    def spelled(self, label: str) -> str:
        """Returns a label as a person should read it."""
        return label

    @property
    def style(self) -> str:
        return self.settings.prompts.style

    @abstractmethod
    def prompt(self, question: str) -> Prompt:
        """Builds the solver's prompt."""

    @abstractmethod
    def read(self, reply: Text) -> str | None:
        """Returns the answer, if the reply gives one in the layout that the prompt asks for."""

    @abstractmethod
    async def grade(self, item: HeldOut, reply: Reply, judge: Callable[[], Policy]) -> Grade:
        """Grades a reply to a held-out question, strictly and leniently."""

    async def attempt(self, item: HeldOut, ask: Callable[[str], Awaitable[Reply]]) -> Reply:
        """Puts a held-out question to the recipe, which `ask` has answer one text."""
        return await ask(item.question)

    def same(self, one: str, other: str) -> bool | None:
        """Says whether two answers are the same, or gives None if that takes too long to tell."""
        return same_answer(one, other)

    def format(self, reply: Text) -> float:
        """Scores a reply's layout from 0 to 1."""
        return float(self.read(reply) is not None)

    def match(self, answer: str | None, label: str | None) -> Reward:
        """Gives 1 for the label and 0 for anything else, with the parts `match` and `format`."""
        verdict = answer is not None and label is not None and self.same(answer, label)
        parts = {"match": float(bool(verdict)), "format": float(answer is not None)}
        error, said = ("no_answer", "It gives no answer.") if answer is None else (None, "")
        said = said or f"The answer is {'right' if verdict else 'wrong'}."
        reward = Reward(parts["match"], parts, label=label, problem=error, feedback=said)
        return reward.unless("grader_timeout" if verdict is None else None)

    async def check(self, question: Labelled, reply: Text) -> Reward:
        """Scores a reply from 0 to 1. One that could not be scored gets the weight 0."""
        return self.match(self.read(reply), question.label)

    async def inspect(self, question: str, reply: Text) -> str:
        """Says what is wrong with a reply, as far as that shows with no label, or else nothing."""
        return "It gives no answer." * (self.read(reply) is None)

    def ideal_reply(self, label: str) -> str:
        """Writes a perfect reply, if the task offers `replies`."""
        raise NotImplementedError

    def demonstration(self, question: PoolEntry) -> str | None:
        """Returns the reply to imitate for a labelled question, with any working that it has."""
        return self.ideal_reply(question.label or "")

    def rejected_reply(self, label: str) -> str | None:
        """Returns a reply that the user does not want, if the label holds one."""
        return None

    def public(self, label: str) -> str:
        """Returns the part of a held-out question's label that a recipe may know."""
        return ""

    def question_prompt(self, topic: str | None = None, examples: Sequence[str] = ()) -> Prompt:
        """Asks for a new question with its answer, if the task offers `questions`."""
        raise NotImplementedError

    def variant_prompt(self, instruction: str, old: str, with_answer: bool = False) -> Prompt:
        """Asks for a new question in place of an old one, if the task offers `variants`."""
        raise NotImplementedError

    def parse(self, reply: Reply, shown: Sequence[str], needs_answer: bool) -> Parsed:
        """Reads a new question from a reply. A copy of anything that was `shown` is none."""
        return parse_question(reply.text, reply.truncated, shown, needs_answer)
