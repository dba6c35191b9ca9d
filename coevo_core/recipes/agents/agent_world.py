"""Agent-World (arXiv 2604.18292): chains of real tool calls become tasks, which replay can check.

A walk picks the next tool by weight: 3 if a result so far has one of its arguments, 2 if the last
tool's description names one, and else 1. A chain counts if a fresh server gives the same results.
The teacher words its request, and each link is kept if two of five attempts make that call.

The paper's teacher also writes the tools, and grades whole conversations by rubrics.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from coevo_core.config.fields import Count, Section, Text, setting
from coevo_core.config.roles import Role, Teacher
from coevo_core.config.schema import Settings
from coevo_core.config.training import Training
from coevo_core.config.validation import Values
from coevo_core.data.call_items import with_menu
from coevo_core.data.mcp_servers import Result
from coevo_core.data.tool_files import Tool
from coevo_core.errors import InputError
from coevo_core.grading.calls import Call, read_json, spelled
from coevo_core.grading.thinking import after_thinking
from coevo_core.prompting import Prompt
from coevo_core.recipe.base import ON_A_TOY, Recipe
from coevo_core.recipe.phases import Map, Update
from coevo_core.recipe.presets import SMALL_UPDATE
from coevo_core.recipe.roles import Frozen, Trained
from coevo_core.recipe.run import Run
from coevo_core.recipe.store import (
    words_in,
)
from coevo_core.recipe.tables import Row
from coevo_core.recipes.agents.loop import (
    LONGEST_ENTRY,
)
from coevo_core.scheduler import batched, gather
from coevo_core.task.argument_lines import arguments_of
from coevo_core.task.call_values import draw_arguments
from coevo_core.task.tools import Tools

ATTEMPTS, AGREEING = 5, 2
WORD = (
    "Write, in one line, what a user would ask for so that these calls serve it. State each value "
    "that does not come from an earlier result, and reveal no result."
)


class Walking(Section):
    chains: Count = setting(200, "walks in each round", shown=True)
    calls: Count = setting(3, "in a chain, at most", shown=True)


class WorldSettings(Settings):
    task: Text | None = setting("tools", "it runs on no other", shown=True)
    solver: Role = setting(Role(max_tokens=512), "The role that makes calls.")
    writer: Teacher = setting(Teacher(samples=1, max_tokens=256), "It words each request.")
    explore: Walking = setting(Walking(), "Where the tasks come from.")
    train_solver: Training = setting(
        Training(batches=50, prompts=32, samples=8, prompts_per_update=None, clip_high=0.28),
        "GRPO on each link of a chain.",
    )


@dataclass(frozen=True)
class Link(Row):
    """Its text has a chain's request and the calls so far, and its label is the next call."""

    question_id: str
    text: str
    label: str | None
    problem: str | None = None


def need(tool: Tool, last: Tool | None, known: Mapping[str, Any]) -> int:
    names = arguments_of(tool).keys()
    return (
        3
        if names & known.keys()
        else 2
        if last and names & words_in(last["description"]).keys()
        else 1
    )


def _values_in(text: str) -> dict[str, Any]:
    """Reads the fields of a result, or of the first record that it lists."""
    found = read_json(text)
    found = found[0] if isinstance(found, list) and found else found
    return found if isinstance(found, dict) else {}


_SETS: Values = {"eval": {"datasets": ["tool_requests"], "validation": []}}


class AgentWorld(Recipe[WorldSettings]):
    summary = "It walks an MCP server's tools, and trains on the chains that a replay bears out."
    description = (
        "Chains of calls are made on the tools that may be called, each fed by the results before "
        "it. A teacher model words a request for each chain, and the solver is rewarded for its "
        "next call."
    )
    source = "arXiv 2604.18292"
    evidence = ON_A_TOY
    schema = WorldSettings
    task: Tools
    presets = {
        "smoke": {
            **_SETS,
            "solver": {"max_tokens": 96},
            "writer": {"max_tokens": 48},
            "explore": {"chains": 4, "calls": 2},
            "train_solver": {**SMALL_UPDATE, "prompts": 2, "samples": 4},
        },
        "paper": {**_SETS, "model": {"name": "Qwen/Qwen3-8B"}},
    }
    question_tokens = 1024
    needs = ("calls", "checker", "trial_calls")
    roles = {"solver": Trained(), "writer": Frozen()}
    phases = (
        Map(
            "walk",
            lambda run, count: range(count),
            name="links",
            record=Link,
            uses=["explore"],
            count=lambda own: own.explore.chains,
            replies=lambda own: 1 + ATTEMPTS * own.explore.calls,
        ),
        Update("solver", "practise", "kept", uses=["solver", "links"]),
    )

    def kept(self, run: Run, count: int) -> list[Link]:
        if not (usable := [one for one in self.tables.links if not one.problem]):
            raise InputError("no chain of calls gave a task that the solver can do; see `links`")
        return run.rng.choices(usable, k=count)

    async def walk(self, run: Run, number: int) -> list[Link]:
        toolset = self.task.toolset
        assert toolset
        calls, results, known, last = list[Call](), list[Result](), dict[str, Any](), None
        for _ in range(self.settings.explore.calls):
            weights = [need(tool, last, known) for tool in toolset.allowed]
            (tool,) = run.rng.choices(toolset.allowed, weights)
            drawn = {name: one.value for name, one in draw_arguments(tool, {}, run.rng).items()}
            call = Call(
                tool["name"], drawn | {k: known[k] for k in arguments_of(tool) if k in known}
            )
            if call not in calls and toolset.fits(call):
                *_, result = await batched(toolset.call_each, [*calls, call])
                if result.has_worked and result.text.strip():
                    calls, results, last = [*calls, call], [*results, result], tool
                    known |= _values_in(result.text)
        if not calls or await batched(toolset.call_each, calls) != results:
            return [
                Link(run.new_id(), "", spelled(calls), "not_replayed" if calls else "call_failed")
            ]
        log = [
            f"{spelled([c])} gave: {r.text[:LONGEST_ENTRY]}"
            for c, r in zip(calls, results, strict=True)
        ]
        reply = await run.writer.reply(Prompt(WORD, "\n".join(log)))
        request = after_thinking(reply.text).strip().partition("\n")[0]
        texts = ("\n".join([request, *log[:n]]) for n in range(len(calls)))
        menu = toolset.menu([call.name for call in calls], request)
        links = [
            Link(run.new_id(), with_menu(t, menu), spelled([c]))
            for t, c in zip(texts, calls, strict=True)
        ]
        if await batched(self.tables.leaks, request):
            return [replace(one, problem="held_out") for one in links]
        return await gather(self._checked(run, one) for one in links)

    async def practise(self, run: Run, link: Link) -> None:
        reply = await run.solver.reply(self.solver_prompt(link.text))
        run.reward(reply, await self.task.check(link, reply))

    async def _checked(self, run: Run, link: Link) -> Link:
        replies = await run.solver.replies(self.solver_prompt(link.text), ATTEMPTS)
        checks = await gather(self.task.check(link, one) for one in replies)
        return (
            link
            if sum(one.is_right for one in checks) >= AGREEING
            else replace(link, problem="unsolved")
        )
