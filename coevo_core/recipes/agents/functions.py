"""What the recipes share whose entries are Python functions, which only the sandbox runs."""

import ast
from collections.abc import Sequence
from typing import TypeVar

from coevo_core.prompting import Prompt
from coevo_core.recipe.run import Run
from coevo_core.recipe.store import TOOL, Entry, likeness
from coevo_core.recipes.agents.loop import (
    LONGEST_ENTRY,
    StoreSettings,
    WithStore,
)
from coevo_core.records import PoolEntry
from coevo_core.sampling.reply import Reply
from coevo_core.task.code import block
from coevo_core.task.maths import EXAMPLES, with_printed_answer

LONGEST_FUNCTION = 2000  # characters
SYSTEM = (
    "Write a Python program that prints only the answer. Put the work in a general function with a "
    "docstring, or call a function that you are given."
)
GIVEN = "You are given these functions:"
_PROGRAM = '''def left(had, lost):
    """Takes a loss away."""
    return had - lost

print(left(23, 6))'''
_SHOWN = (EXAMPLES[0][1], block(_PROGRAM))
K = TypeVar("K", bound=StoreSettings)


def _statements(source: str) -> list[ast.stmt]:
    try:
        return ast.parse(source).body if len(source) <= 8 * LONGEST_FUNCTION else []
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return []


def functions_in(source: str) -> list[Entry]:
    """Makes an entry of each function, with the program's imports. None is in a store yet."""
    body = _statements(source)
    imports = [ast.unparse(one) for one in body if isinstance(one, ast.Import | ast.ImportFrom)]
    texts = {
        one.name: "\n".join([*imports, ast.get_source_segment(source, one) or ""])
        for one in body
        if isinstance(one, ast.FunctionDef) and not one.decorator_list
    }
    return [
        Entry("", TOOL, t, "", 0, 0, name)
        for name, t in texts.items()
        if len(t) <= LONGEST_FUNCTION
    ]


def called_in(source: str, entries: Sequence[Entry]) -> list[Entry]:
    """Lists the entries that a program calls, and does not define again."""
    calls = (
        node for one in _statements(source) for node in ast.walk(one) if isinstance(node, ast.Call)
    )
    names = {getattr(call.func, "id", "") for call in calls} - {
        one.name for one in functions_in(source)
    }
    return [one for one in entries if one.name in names]


def outline(entry: Entry) -> str:
    """Gives a function's signature and the start of its docstring."""
    *_, found = _statements(entry.text)
    assert isinstance(found, ast.FunctionDef)
    said = " ".join((ast.get_docstring(found) or "").split())
    return f"{entry.name}({ast.unparse(found.args)}): {said}"[:LONGEST_ENTRY]


class WithFunctions(WithStore[K]):
    """A reply is a program, and the last line that it prints is the answer."""

    def advised(self, prompt: Prompt, entries: Sequence[Entry]) -> Prompt:
        manual = "\n".join([f"\n\n{GIVEN}", *map(outline, entries)]) * bool(entries)
        return Prompt(SYSTEM + manual, prompt.user, (_SHOWN,) * (self.task.style == "examples"))

    async def carried_out(self, reply: Reply, entries: Sequence[Entry]) -> Reply:
        """The whole library is there, since one function may call another."""
        library = "".join(f"{one.text}\n\n" for one in (*self.store, *entries))
        return await with_printed_answer(self.task, reply, library)

    async def answer(self, run: Run, prompt: Prompt) -> Reply:
        return await self.carried_out(await run.solver.reply(prompt), self.recall(prompt.user))

    def publish(self, function: Entry, question: PoolEntry) -> None:
        """Of two functions with one name, or with nearly the same words, the shorter stays."""
        alike = [
            o
            for o in self.store
            if o.name == function.name or likeness(o.text, function.text) >= 0.9
        ]
        if all(len(function.text) < len(old.text) for old in alike):
            columns = {"name": function.name, "topic": question.text[:LONGEST_ENTRY]}
            if not self.store.add(TOOL, function.text, question.question_id, **columns).dropped:
                for old in alike:
                    self.store.drop(old, "merged")
