"""Tool calls with no labels. The method is our own, and docs/your-tools.md explains it.

A frozen writer suggests values for one of the user's tools, and a request that states them.
Templates word a second request, with its texts and fresh numbers. The solver imitates both calls.
"""

from collections.abc import Mapping
from typing import Any

from coevo_core.config.curriculum import Checking, Generation
from coevo_core.config.fields import Text, setting
from coevo_core.config.roles import Role
from coevo_core.config.schema import Settings
from coevo_core.config.training import Imitation
from coevo_core.config.validation import Values
from coevo_core.data.call_items import with_menu
from coevo_core.data.tool_files import Tool
from coevo_core.errors import InputError
from coevo_core.grading.calls import Call, spelled
from coevo_core.grading.questions import Parsed
from coevo_core.prompting import Prompt
from coevo_core.recipe.base import Recipe
from coevo_core.recipe.curriculum import Filter, Generate, Solve, Verify, by_checker, keep_solved
from coevo_core.recipe.phases import Update
from coevo_core.recipe.presets import DECAYING, SMALL_FIT
from coevo_core.recipe.roles import Frozen, Trained
from coevo_core.recipe.run import Run
from coevo_core.records import TEMPLATE, Decision, Question
from coevo_core.sampling.reply import Reply
from coevo_core.scheduler import batched
from coevo_core.task.argument_lines import as_written, read_lines, with_some_options
from coevo_core.task.call_values import draw_arguments
from coevo_core.task.call_wording import EXAMPLES, REQUEST, request_for, writer_prompt
from coevo_core.task.inventions import SHORTEST_REQUEST, flattened, is_grounded
from coevo_core.task.tools import Tools
from coevo_core.task.toolset import Toolset, size_of
from coevo_core.training.rollouts import Reward

OPTIONS = 0.7  # the chance of each optional argument, which a small model tends to leave out


class TextToCallSettings(Settings):
    task: Text | None = setting("tools", "it runs on no other", shown=True)
    writer: Role = setting(Role(max_tokens=256), "The base model, which suggests values.")
    solver: Role = setting(Role(max_tokens=512), "The role that makes calls.")
    generate: Generation = setting(
        Generation(questions=3000, temperature=0.8), "Each gives up to two requests."
    )
    vote: Checking = setting(Checking(), "A writer's request must lead the solver to its call.")
    train_solver: Imitation = setting(  # type: ignore[assignment]
        Imitation(steps=150, examples=32, learning_rate=1e-5), "SFT on the kept calls."
    )


_SETS: Values = {"eval": {"datasets": ["tool_requests"], "validation": []}}
_SMALL: Values = {
    **_SETS,
    "model": {"name": "HuggingFaceTB/SmolLM2-135M-Instruct"},
    "toolset": {"menu_characters": 1000},
    "writer": {"max_tokens": 96},
    "solver": {"max_tokens": 96},
}


class TextToCall(Recipe[TextToCallSettings]):
    summary = "Templates and the model write requests for your tools; the solver learns the calls."
    description = (
        "Values are chosen for each tool's arguments, and a request is worded around them, by "
        "templates or by the untrained model. The solver learns to turn each request back into "
        "the call."
    )
    source = "coevo's own"
    evidence = "beat its best free baseline on BFCL's simple requests, with three seeds"
    schema = TextToCallSettings
    task: Tools
    presets = {
        "smoke": {
            **_SMALL,
            "generate": {"questions": 12},
            "vote": {"samples": 2},
            "train_solver": {**SMALL_FIT, "steps": 2, "examples": 4},
        },
        "learn": {
            **_SMALL,
            "generate": {"questions": 360},
            "vote": {"samples": 0},  # a small solver can read few calls before it trains
            "train_solver": {**DECAYING, "steps": 64, "examples": 6},
        },
        "paper": {**_SETS, "model": {"name": "Qwen/Qwen2.5-1.5B-Instruct"}, "rounds": 1},
    }
    question_tokens = 2048
    needs = ("calls", "checker")
    roles = {"writer": Frozen(), "solver": Trained()}
    phases = (
        Generate("write", over="drawn_tools", uses=["writer"]),
        Solve("solve", uses=["vote"]),
        Verify(by_checker),
        Filter(keep_solved),
        Update("solver", "imitate", over="curriculum", uses=["solver"]),
    )

    @property
    def toolset(self) -> Toolset:
        if not self.task.toolset:
            raise InputError("text_to_call needs your tools; add --data FILE, or set toolset.path")
        return self.task.toolset

    def writer_prompt(self) -> Prompt:
        """It is as long as any, for `coevo plan` to measure."""
        return writer_prompt(max(self.toolset.tools, key=size_of))

    def longest_solver_prompt(self, question: str) -> Prompt:
        """It has a menu for training, because a test may bring menus of its own."""
        largest = max(self.toolset.tools, key=size_of)["name"]
        return self.solver_prompt(with_menu(question, self.toolset.menu([largest], "")))

    def drawn_tools(self, run: Run, count: int) -> list[Tool]:
        """Every tool comes as often as the next, each time with other optional arguments."""
        tools = run.rng.sample(self.toolset.tools, len(self.toolset.tools))
        return [with_some_options(tools[n % len(tools)], run.rng, OPTIONS) for n in range(count)]

    async def write(self, run: Run, tool: Tool) -> list[Question]:
        async def parse(reply: Reply) -> Parsed:
            request = reply.text.partition(REQUEST)[2].strip()
            stated = _stated_in(request, _suggested(reply.text, tool))
            values = [*map(as_written, stated.values())]
            faults = {
                "truncated": reply.truncated,
                "too_short": len(request) < SHORTEST_REQUEST,
                # Equal values could belong to either argument.
                "ungrounded": not values or len(set(values)) < len(values),
            }
            fault = next((name for name, found in faults.items() if found), "")
            return await self._checked(run, request, Call(tool["name"], stated), fault)

        own = await run.ask("writer", writer_prompt(tool), parse=parse, topic=tool["name"])
        drawn = draw_arguments(tool, _suggested(own.reply, tool), run.rng)
        call = Call(tool["name"], {name: one.value for name, one in drawn.items()})
        text, label, error = await self._checked(run, request_for(tool, drawn, run.rng), call)
        said = (text, label, error, "", "", TEMPLATE)
        return [own, Question(self.round, run.new_id("t"), *said, topic=own.topic)]

    async def solve(self, run: Run, question: Question) -> None:
        if question.source != TEMPLATE:
            await run.attempt(question, self.settings.vote.samples)

    def imitate(self, run: Run, question: Decision) -> None:
        lesson = self.task.ideal_reply(question.label or "")
        reply = run.solver.force(self.solver_prompt(question.text), lesson)
        run.reward(reply, Reward(1.0, label=question.label))

    async def _checked(self, run: Run, request: str, call: Call, fault: str = "") -> Parsed:
        """Adds a menu, and tries the call if nothing is wrong so far and its tool may be called."""
        toolset = self.toolset
        text = with_menu(request, toolset.menu([call.name], request))
        text = text.encode(errors="replace").decode()
        if not fault and len(run.writer.prompter.encode_text(text)) > self.question_tokens:
            fault = "too_long"
        if not (fault or toolset.fits(call)):
            fault = "off_schema"
        if not fault and toolset.settings.allow and not await batched(toolset.work, call):
            fault = "call_failed"
        return Parsed(text, spelled([call]), fault or None)


def _suggested(reply: str, tool: Tool) -> dict[str, Any]:
    """Reads the writer's values, without any texts that it copied from its examples."""
    shown = {line.partition(": ")[2] for _, ideal in EXAMPLES for line in ideal.splitlines()}
    values = read_lines(reply.partition(REQUEST)[0], tool)
    return {key: v for key, v in values.items() if not (isinstance(v, str) and v in shown)}


def _stated_in(request: str, values: Mapping[str, Any]) -> dict[str, Any]:
    """Keeps the values that the request spells out, which it never does for a boolean."""
    return {
        name: value
        for name, value in values.items()
        if not isinstance(value, bool) and is_grounded(flattened(Call("", {name: value})), request)
    }
