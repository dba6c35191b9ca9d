"""SE-Bench (arXiv 2602.04811): SFT on calls of a library, with its documentation removed.

The released recipe needs tasks with tests. Here the untrained model picks a function's arguments
from its documentation, the sandbox runs the call, and the model rewords the docstring as its task.
That is kept if any attempt with the documentation in view gives the value. The docstring as it
stands makes a second task.
"""

import random
from collections.abc import Mapping, Sequence

from coevo_core.config.curriculum import Checking, Generation
from coevo_core.config.fields import Text, setting
from coevo_core.config.roles import Role
from coevo_core.conversations import MARK
from coevo_core.data.package_docs import Function
from coevo_core.grading.python_text import literal
from coevo_core.grading.questions import MIN_WORDS, Parsed, words
from coevo_core.prompting import Blank, Prompt
from coevo_core.recipe.base import Way
from coevo_core.recipe.curriculum import Filter, Generate, Solve, Verify, by_checker, keep_solved
from coevo_core.recipe.phases import Update
from coevo_core.recipe.presets import DECAYING, SMALL_FIT
from coevo_core.recipe.roles import Frozen, Trained
from coevo_core.recipe.run import Run
from coevo_core.recipes.knowledge.closed_book import ClosedBook, ClosedBookSettings
from coevo_core.records import TEMPLATE, Question
from coevo_core.sampling.reply import Reply
from coevo_core.scheduler import Turn, batched
from coevo_core.task.library import EXAMPLES, SHOWN, Library, call_of, filled

OPTIONS = 0.3  # the chance of each optional argument
_LINE = ("\n",)


class SeBenchSettings(ClosedBookSettings):
    task: Text | None = setting("library", "it runs on no other", shown=True)
    writer: Role = setting(Role(max_tokens=128), "The base model, which writes calls and tasks.")
    generate: Generation = setting(
        Generation(questions=4000, temperature=0.9), "Each is a call, with up to two tasks."
    )
    vote: Checking = setting(
        Checking(samples=5, temperature=0.6), "A writer's task must lead back to its value."
    )


def values_prompt(function: Function, names: Sequence[str]) -> Prompt:
    """A small model that is asked for a whole call mostly passes it variables."""
    examples = tuple(
        (str(one.function), "".join(f"{name} = {value!r}\n" for name, value in one.values.items()))
        for one in EXAMPLES
    )
    form = tuple(Blank(f"{name} =", _LINE) for name in names) or (Blank(ends=None),)
    return Prompt("Give each argument a literal value to try.", str(function), examples, form)


def wording_prompt(summary: str) -> Prompt:
    """It does not show the function's name, so that no task gives that away."""
    system = "Ask for the same thing in other words. Keep each name that is in backticks."
    examples = tuple((one.function.summary, one.reworded) for one in EXAMPLES)
    return Prompt(system, summary, examples, (Blank(ends=_LINE),))


def varied(value: object, rng: random.Random) -> object:
    """Changes a whole number, or a list of them."""
    if type(value) is int:
        return rng.randint(min(2 * value, 1), max(2 * value, 9))
    if type(value) is list and value and all(type(one) is int for one in value):
        return [rng.randint(-9, 3 * max(*value, 9)) for _ in range(rng.randint(3, 7))]
    return value


class SeBench(ClosedBook[SeBenchSettings]):
    summary = "It writes calls of your library from its docstrings, and learns them without those."
    description = (
        "The model reads a function's documentation, writes a call that runs, and words a task for "
        "it. It then learns to answer such tasks with the documentation taken away."
    )
    source = "arXiv 2602.04811"
    evidence = "went from 0 to over 40% on an unseen library, with three seeds"
    schema = SeBenchSettings
    task: Library
    presets = {
        "smoke": {
            "writer": {"max_tokens": 48},
            "solver": {"max_tokens": 56},
            "generate": {"questions": 12},
            "vote": {"samples": 2},
            "rehearsal": {"prompts": 2},
            "train_solver": {**SMALL_FIT, "steps": 2, "examples": 4},
        },
        "learn": {
            "writer": {"max_tokens": 56},
            "solver": {"max_tokens": 80},
            "generate": {"questions": 480},
            "vote": {"samples": 0},
            "train_solver": {**DECAYING, "steps": 80, "examples": 16},
        },
        "paper": {
            "rounds": 1,
            "model": {"name": "Qwen/Qwen3-8B"},
            "prompts": {"thinking": False},
            "train_solver": {"steps": 1000, "examples": 32, "learning_rate": 1e-5},
            "eval": {"datasets": [], "validation": []},
        },
    }
    question_tokens = 400
    needs = ("functions",)
    roles = {"writer": Frozen(), "solver": Trained()}
    phases = (
        Generate("write", over="functions", uses=["writer"], replies=lambda _: 2),
        Solve("solve", uses=["vote"]),
        Verify(by_checker),
        Filter(keep_solved),
        Update("solver", "study", over="lessons", uses=["solver", "curriculum"]),
    )

    def sizes(self) -> Mapping[str, float]:
        return self.sizes_for("generate.questions", 12 * len(self.task.functions), examples=8 / 3)

    def writer_prompt(self) -> Prompt:
        """It is as long as any, for `coevo plan` to measure."""
        return values_prompt(longest := self._longest[0], [one.name for one in longest.parameters])

    def longest_solver_prompt(self, question: str) -> Prompt:
        return self.task.documented_prompt(question, self._longest)

    def ways(self) -> Sequence[Way]:
        def prompt(question: str) -> Prompt:
            return self.task.documented_prompt(question, self.task.search(question, SHOWN))

        return [Way("the best-matching documentation in its prompt", prompt, with_source=True)]

    def functions(self, run: Run, count: int) -> list[Function]:
        return self.tables.draw("functions", self.task.functions, count, run.rng)

    async def write(self, run: Run, function: Function) -> list[Question]:
        names = [
            one.name for one in function.parameters if one.is_required or run.rng.random() < OPTIONS
        ]
        reply = await run.writer.reply(values_prompt(function, names))
        values, error = await self._working_values(run, function, names, reply.text)
        text, call = filled(function.summary, values).replace(MARK, ""), call_of(function, values)
        is_too_long = len(run.writer.prompter.encode_text(text)) > self.question_tokens
        said = (text, call, "too_long" if is_too_long else error, reply.text, "", TEMPLATE)
        tokens = sum(reply.sampled)
        plain = Question(self.round, run.new_id("t"), *said, tokens=tokens, topic=function.name)
        if plain.problem:
            return [plain]

        def parse(reply: Reply) -> Parsed:
            text = reply.text.replace(MARK, "").strip()
            faults = {"truncated": reply.truncated, "too_short": len(words(text)) < MIN_WORDS}
            return Parsed(filled(text, values), call, next(filter(faults.get, faults), None))

        prompt = wording_prompt(function.summary)
        return [plain, await run.ask("writer", prompt, plain, parse=parse, topic=function.name)]

    async def solve(self, run: Run, question: Question) -> None:
        """The function stands among the nearest others, so that a wrong wording leads elsewhere."""
        if question.source != TEMPLATE:
            own = [one for one in self.task.functions if one.name == question.topic]
            shown = [*dict.fromkeys([*own, *self.task.search(question.text, SHOWN)])][:SHOWN]
            prompt = self.task.documented_prompt(question.text, run.rng.sample(shown, len(shown)))
            await run.attempt(question, self.settings.vote.samples, prompt=prompt)

    async def _working_values(
        self, run: Run, function: Function, names: Sequence[str], reply: str
    ) -> tuple[dict[str, object], str | None]:
        """A small model repeats its values, so other numbers are tried first."""
        lines = (line.partition("=")[2] for line in reply.splitlines())
        own = {name: one[0] for name, one in zip(names, map(literal, lines), strict=False) if one}
        if len(own) < len(names):
            return own, "malformed"
        for values in ({name: varied(one, run.rng) for name, one in own.items()}, own):
            found = await batched(self.task.run, call_of(function, values), Turn.EARLY)
            if not found.error and found.value is not None:
                return values, None
        return own, "call_failed" if found.error else "no_result"

    @property
    def _longest(self) -> list[Function]:
        return sorted(self.task.functions, key=lambda one: -len(str(one)))[:SHOWN]
