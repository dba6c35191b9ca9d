"""SE-Bench (arXiv 2602.04811): SFT on calls of a library, with its documentation removed.

The released recipe needs tasks with tests. Here the untrained model writes a call from a function's
documentation, the sandbox runs it, and the model words its task. A task is kept if any attempt
with the documentation in view gives that value. The docstring's own wording makes a second task.
"""

import re
from collections.abc import Sequence

from coevo_core.config.curriculum import Generation
from coevo_core.config.fields import Section, Temperature, Text, setting
from coevo_core.config.roles import Role
from coevo_core.conversations import MARK
from coevo_core.data.package_docs import Function
from coevo_core.english import listed
from coevo_core.grading.literal_calls import LiteralCall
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
from coevo_core.task.library import EXAMPLES, SHOWN, Library

_LINE = ("\n",)


class Attempts(Section):
    samples: int = setting(5, "solver replies; with 0, no wording is checked", shown=True, ge=0)
    temperature: Temperature = setting(0.6, "of the solver")


class SeBenchSettings(ClosedBookSettings):
    task: Text | None = setting("library", "it runs on no other", shown=True)
    writer: Role = setting(Role(max_tokens=128), "The base model, which writes calls and tasks.")
    generate: Generation = setting(
        Generation(questions=4000, temperature=0.9), "Each is a call, with up to two tasks."
    )
    vote: Attempts = setting(Attempts(), "A writer's task must lead back to its value.")


def call_prompt(function: Function) -> Prompt:
    examples = tuple((str(shown), call) for shown, call, _ in EXAMPLES)
    system = "Call the function once, with arguments of your own that are plain values."
    return Prompt(system, str(function), examples, (Blank(f"{function.name}(", _LINE),))


def task_prompt(plain: str) -> Prompt:
    """It shows the docstring's wording and not the call, so that no task names its function."""
    system = "Ask for the same thing in your own words. Keep every value, and do not answer."
    examples = tuple((plain_task(shown, call), task) for shown, call, task in _READ_EXAMPLES)
    return Prompt(system, plain, examples, (Blank(ends=_LINE),))


def plain_task(function: Function, call: LiteralCall) -> str:
    """Puts the call's values where the docstring's summary names them, and adds any others."""
    values = call.by_name(function.parameters)
    left = dict(values)

    def filled(found: re.Match[str]) -> str:
        name = found[0].strip("`*")
        return repr(left.pop(name, values[name])) if name in values else found[0]

    text = re.sub(r"`+\w+`+|\*\w+\*", filled, function.summary)
    rest = [f"{name} = {value!r}" for name, value in left.items()]
    return f"{text} Use {listed(rest)}." if rest else text


_READ_EXAMPLES = [
    (one, read, task) for one, call, task in EXAMPLES if (read := LiteralCall.read(call))
]


class SeBench(ClosedBook[SeBenchSettings]):
    summary = "It writes calls of your library from its docstrings, and learns them without those."
    description = (
        "The model reads a function's documentation, writes a call that runs, and words a task for "
        "it. It then learns to answer such tasks with the documentation taken away."
    )
    source = "arXiv 2602.04811"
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
            "generate": {"questions": 600},
            "vote": {"samples": 0},
            "train_solver": {**DECAYING, "steps": 120, "examples": 16},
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

    def writer_prompt(self) -> Prompt:
        """It is as long as any, for `coevo plan` to measure."""
        return call_prompt(self._longest[0])

    def longest_solver_prompt(self, question: str) -> Prompt:
        return self.task.documented_prompt(question, self._longest)

    def ways(self) -> Sequence[Way]:
        def prompt(question: str) -> Prompt:
            return self.task.documented_prompt(question, self.task.search(question, SHOWN))

        return [Way("the best-matching documentation in its prompt", prompt, with_source=True)]

    def functions(self, run: Run, count: int) -> list[Function]:
        """Every function comes as often as the next."""
        functions = run.rng.sample(self.task.functions, len(self.task.functions))
        return [functions[number % len(functions)] for number in range(count)]

    async def write(self, run: Run, function: Function) -> list[Question]:
        reply = await run.writer.reply(call_prompt(function))
        call, error = await self._working_call(run, reply.text.strip())
        text = plain_task(function, call) if call else reply.text
        error = error or ("too_long" if len(words(text)) > self.question_tokens else None)
        said = (text.replace(MARK, ""), call and str(call), error, reply.text, "", TEMPLATE)
        tokens = sum(reply.sampled)
        plain = Question(self.round, run.new_id("t"), *said, tokens=tokens, topic=function.name)
        if error or not call:
            return [plain]

        def parse(reply: Reply) -> Parsed:
            text = reply.text.replace(MARK, "").strip()
            faults = {
                "truncated": reply.truncated,
                "too_short": len(words(text)) < MIN_WORDS,
                "lacks_a_value": not call.is_stated_in(text),
            }
            return Parsed(
                text, plain.label, next((one for one, is_so in faults.items() if is_so), None)
            )

        prompt = task_prompt(plain.text)
        return [plain, await run.ask("writer", prompt, plain, parse=parse, topic=function.name)]

    async def solve(self, run: Run, question: Question) -> None:
        """The function stands among the nearest others, so that a wrong wording leads elsewhere."""
        if question.source != TEMPLATE:
            own = [one for one in self.task.functions if one.name == question.topic]
            shown = [*dict.fromkeys([*own, *self.task.search(question.text, SHOWN)])][:SHOWN]
            prompt = self.task.documented_prompt(question.text, run.rng.sample(shown, len(shown)))
            await run.attempt(question, self.settings.vote.samples, prompt=prompt)

    async def _working_call(self, run: Run, text: str) -> tuple[LiteralCall | None, str | None]:
        """A small model repeats its arguments, so other numbers are tried first."""
        if not (call := LiteralCall.read(text)):
            return None, "no_call"
        for one in (call.varied(run.rng), call):
            found = await batched(self.task.run, str(one), Turn.EARLY)
            if not found.error and found.value is not None:
                return one, None
        return call, "call_failed" if found.error else "no_value"

    @property
    def _longest(self) -> list[Function]:
        return sorted(self.task.functions, key=lambda one: -len(str(one)))[:SHOWN]
