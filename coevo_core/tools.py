"""Lets a model call tools in the middle of a reply. A tool is a typed function, plain or async.

The model writes a fenced block with the tool's name as its label, and reads the result in a block
labelled `output`. A function of one string gets the block as it is; any other gets it as JSON.
"""

import asyncio
import inspect
import re
from collections.abc import Awaitable, Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Any, get_type_hints

from pydantic import ValidationError, validate_call

from coevo_core.config.sandbox import SandboxSettings
from coevo_core.errors import InputError, RunError
from coevo_core.grading.calls import read_json
from coevo_core.sandbox.runner import Program, run_programs, usable_cores
from coevo_core.scheduler import Turn, batched

Tool = Callable[..., object]
FENCE = "```"
PAUSE = f"{FENCE}\n"
_LAST_BLOCK = re.compile(rf"{FENCE}(\w+)[ \t]*\n((?:(?!{FENCE}).)*){FENCE}\n[^`]*\Z", re.DOTALL)


class ToolError(Exception):
    """A tool raises this when the model's request is at fault. The model reads the message."""


@dataclass(frozen=True)
class Toolbox:
    """Holds tools. A reply pauses at most `turns` times, and reads `result_tokens` of a result."""

    tools: tuple[Tool, ...]
    turns: int
    result_tokens: int

    def __post_init__(self) -> None:
        for tool in self.tools:
            untyped = inspect.signature(tool).parameters.keys() - get_type_hints(tool).keys()
            if untyped or not tool.__doc__:
                raise InputError(
                    f"the tool '{tool.__name__}' needs a docstring and typed arguments"
                )

    @property
    def manual(self) -> str:
        """Describes the tools for the system prompt."""
        return "\n".join(
            [
                "To use a tool, write a fenced block with its name as the label. Its result "
                "follows in a block labelled output.",
                *(
                    f"- {tool.__name__}: {inspect.getdoc(tool)}{_layout(tool)}"
                    for tool in self.tools
                ),
            ]
        )

    def joined(self, other: "Toolbox") -> "Toolbox":
        """Adds the other's tools, except those whose names are taken."""
        names = {tool.__name__ for tool in self.tools}
        more = (tool for tool in other.tools if tool.__name__ not in names)
        return replace(self, tools=(*self.tools, *more))

    def result(self, text: str) -> str | None:
        """Runs the call that the text ends in, if it ends in one."""
        block = _LAST_BLOCK.search(text)
        if not (tool := block and {t.__name__: t for t in self.tools}.get(block[1])):
            return None
        assert block
        try:
            if _takes_text(tool):
                return _as_text(tool(block[2]))
            if not isinstance(arguments := read_json(block[2]), dict):
                raise ToolError("write the arguments as one JSON object")
            return _as_text(validate_call(tool)(**arguments))
        except ValidationError as error:
            causes = (f"{'.'.join(map(str, one['loc']))}: {one['msg']}" for one in error.errors())
            return f"Error: {'; '.join(causes)}"
        except ToolError as error:
            return f"Error: {error}"
        except (InputError, RunError):
            raise
        except Exception as error:
            raise RunError(
                f"the tool '{tool.__name__}' failed: {error!r}. If the model's request was at "
                "fault, raise ToolError, whose message the model reads."
            ) from None


def call_tool(toolbox: Toolbox, text: str) -> Awaitable[str | None]:
    """Gives the toolbox's result for the text. All episodes' tools run in threads, side by side."""
    return batched(run_calls, (toolbox, text), Turn.EARLY)


def run_calls(calls: Sequence[tuple[Toolbox, str]]) -> list[str | None]:
    with ThreadPoolExecutor(usable_cores()) as threads:
        return list(threads.map(lambda call: call[0].result(call[1]), calls))


def output_block(result: str) -> str:
    """Fences a result for the model to read, and breaks up any fence inside it."""
    return f"{FENCE}output\n{result.strip().replace(FENCE, '` ` `')}\n{FENCE}\n"


def python_tool(settings: SandboxSettings) -> Tool:
    def python(code: str) -> str:
        """Runs a whole Python program, and shows what it prints."""
        (run,) = run_programs(settings, [Program(code)])
        return run.output + (run.error or "")

    return python


def _as_text(result: object) -> str:
    """An async tool runs to its end in an event loop of the calling thread's own."""
    return str(asyncio.run(result) if inspect.iscoroutine(result) else result)


def _arguments(tool: Tool) -> dict[str, Any]:
    return {name: kind for name, kind in get_type_hints(tool).items() if name != "return"}


def _takes_text(tool: Tool) -> bool:
    return [*_arguments(tool).values()] == [str]


def _layout(tool: Tool) -> str:
    typed = (
        f'"{name}": {inspect.formatannotation(kind)}' for name, kind in _arguments(tool).items()
    )
    return "" if _takes_text(tool) else f" Its block holds JSON: {{{', '.join(typed)}}}"
