"""Tasks for the user's Python library, each answered by a call and checked by running it."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from importlib.metadata import PackageNotFoundError
from pathlib import Path
from typing import NamedTuple

from coevo_core.config import fields
from coevo_core.config.fields import Section, setting
from coevo_core.corpus.indexes import BM25, best
from coevo_core.data.cells import Cells, as_text
from coevo_core.data.package_docs import Function, read_functions, source_files
from coevo_core.english import listed
from coevo_core.errors import InputError, blaming
from coevo_core.grading.code_blocks import find_program
from coevo_core.grading.python_text import parsed
from coevo_core.hashing import digest_files
from coevo_core.prompting import Prompt
from coevo_core.records import Item
from coevo_core.sandbox.comparing import agree
from coevo_core.sandbox.packages import Outcome, Package, Runner, outcome_of
from coevo_core.scheduler import Turn, batched, gather
from coevo_core.task.base import Labelled, Text
from coevo_core.task.named import NamedTask
from coevo_core.training.rollouts import Reward

SHOWN = 3  # functions
_MARKED = re.compile(r"`+\w+`+|\*\w+\*")


class Example(NamedTuple):
    """It is a function of an invented library, with its docstring in other words."""

    function: Function
    values: dict[str, object]
    reworded: str


EXAMPLES = (
    Example(
        Function(
            "kit.vorp", "(line: str, width: int) -> str", (), "Centre `line` in `width` columns."
        ),
        {"line": "good morning", "width": 20},
        "Put `line` in the middle of a field that is `width` characters wide.",
    ),
    Example(
        Function(
            "kit.dalm",
            "(values: list[int]) -> list[int]",
            (),
            "Return the cube of each of `values`.",
        ),
        {"values": [4, -1, 7]},
        "What do I get if I raise every number in `values` to the third power?",
    ),
    Example(
        Function("kit.snib", "(miles: float) -> float", (), "Convert `miles` to kilometres."),
        {"miles": 26.2},
        "How far is `miles` miles in km?",
    ),
)


class Source(Section):
    path: fields.Text | None = setting(None, "a package's folder, or one module", shown=True)
    requires: list[fields.Text] = setting([], "installed libraries that it imports", shown=True)


class Library(NamedTask):
    name = kind = "library"
    offers = ("checker", "replies", "functions")
    recipe = "se_bench"
    right_if = "it calls the library, and gives the same value as the expected call"
    examples_are = "It makes up tasks for the library's functions"
    schema, section, flags = Source, "library", {"data": "library.path"}
    columns = {
        "question": ("question", "task", "prompt", "instruction", "text", "input"),
        "answer": ("call", "code", "program", "answer", "solution", "completion", "output"),
    }

    @property
    def files(self) -> list[Path]:
        with blaming("library.path"):
            return [file for path in super().files for file in source_files(path)]

    @cached_property
    def functions(self) -> list[Function]:
        path = self._path
        with blaming("library.path"):
            return read_functions(path)

    def validate(self) -> None:
        if error := self._runner.run(["None"])[0].error:
            raise InputError(
                f"library.path: it cannot be imported in the sandbox ({error}). Name any installed "
                "library that it needs in library.requires."
            )
        own = self.settings.eval
        for source in own.of_task:
            items = self.load(source, own.names, quiet=True)
            for item, found in zip(items, self.run([one.answer for one in items]), strict=True):
                if found.error:
                    raise InputError(
                        f"{source}: the call of the row {item.id} fails: {found.error}"
                    )

    def examples(self) -> list[str]:
        return [*map(str, self.functions[:SHOWN])]

    def item(self, cells: Cells, needs_answer: bool) -> Item:
        """Tasks that start with the same call share a cluster in the intervals."""
        value, column = cells.by_role("answer")
        program = find_program(as_text(value or "", column).strip()) or ""
        if needs_answer and not (program and parsed(program)):
            raise InputError(f"'{column}' should be Python that calls the library")
        called = program.rpartition("\n")[2].partition("(")[0]
        return Item(cells.id, cells.question, program, kind=self.kind, document=called or None)

    def prompt(self, question: str) -> Prompt:
        return Prompt(_request(f"the library {self._path.stem}"), question)

    def documented_prompt(self, question: str, functions: Sequence[Function]) -> Prompt:
        def shown(question: str, functions: Sequence[Function]) -> str:
            return "\n\n".join([*map(str, functions), f"Task: {question}"])

        documented = [one.function for one in EXAMPLES]
        examples = tuple(
            (shown(filled(one.reworded, one.values), documented), call_of(one.function, one.values))
            for one in EXAMPLES[:2]
        )
        system = _request("one of the documented functions")
        return Prompt(system, shown(question, functions), examples * (self.style == "examples"))

    def search(self, question: str, count: int) -> list[Function]:
        """Returns the functions whose documentation best matches the question, the best first."""
        return [self.functions[one] for one in best(self._index.scores(question), count)]

    def ideal_reply(self, label: str) -> str:
        return f"```python\n{label}\n```" if "\n" in label else label

    def read(self, reply: Text) -> str | None:
        program = (find_program(reply.text) or "").strip().strip("`")
        return program if program and parsed(program) else None

    def run(self, programs: Sequence[str]) -> list[Outcome]:
        return [*map(outcome_of, self._runner.run(programs))]

    def same(self, one: str, other: str) -> bool:
        found, expected = self.run([one, other])
        return not (found.error or expected.error) and agree(found.value, expected.value)

    async def check(self, question: Labelled, reply: Text) -> Reward:
        """If the label's own call fails, nothing can be scored."""
        answer = self.read(reply)
        programs = (answer or "None", question.label or "None")
        found, expected = await gather(batched(self.run, one, Turn.EARLY) for one in programs)
        reward = self.match(answer, question.label)
        if answer and found.error:
            reward = replace(reward, problem=found.error, feedback=found.error)
        return reward.unless("label_fails" if expected.error else None)

    @cached_property
    def _path(self) -> Path:
        if not self.settings.library.path:
            raise InputError(
                "the task library needs a package; add --data DIR, or set library.path"
            )
        return Path(self.settings.library.path).resolve()

    @cached_property
    def _index(self) -> BM25:
        return BM25([*map(str, self.functions)])

    @cached_property
    def _runner(self) -> Runner:
        modules = tuple(dict.fromkeys(one.name.rpartition(".")[0] for one in self.functions))
        package = Package(self._path, modules, tuple(self.settings.library.requires))
        try:
            return Runner.kept(package, self.settings.sandbox, digest_files(self.files))
        except PackageNotFoundError as error:
            raise InputError(f"library.requires: {error.name} is not installed") from None


def call_of(function: Function, values: Mapping[str, object]) -> str:
    named = {one.name for one in function.parameters if one.by_name}
    given = (f"{name}=" * (name in named) + repr(value) for name, value in values.items())
    return f"{function.name}({', '.join(given)})"


def filled(wording: str, values: Mapping[str, object]) -> str:
    """Puts each value where the wording marks its name, and adds the others at the end."""
    marked = {one.strip("`*") for one in _MARKED.findall(wording)}
    rest = [f"{name} = {value!r}" for name, value in values.items() if name not in marked]
    text = _MARKED.sub(
        lambda one: repr(values[name]) if (name := one[0].strip("`*")) in values else one[0],
        wording,
    )
    return f"{text} Use {listed(rest)}." if rest else text


def _request(what: str) -> str:
    return f"Answer with one Python expression that calls {what}, and nothing else."
