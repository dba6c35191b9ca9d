"""The user's own tools: their menus, and the checks of a call that a model wrote for them."""

import json
import random
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import groupby
from pathlib import Path
from typing import Self

from pydantic import model_validator

from coevo_core.config.fields import Count, Section, Text, setting
from coevo_core.data.mcp_servers import Result, Servers
from coevo_core.data.tool_files import SERVER, Tool, fits, read_values, servers_in, tools_in
from coevo_core.errors import InputError, blaming, suggest
from coevo_core.grading.calls import Call, spelled
from coevo_core.hashing import derive_seed

LIST = "tools.json"  # in a workspace, what the servers listed


class ToolsetSettings(Section):
    path: Text | None = setting(None, "your tools, as JSON schemas; null has tools invented")
    servers: Text | None = setting(None, "the MCP configuration that they were listed from")
    allow: list[Text] = setting([], "the only tools that may be called, to check a written call")
    seconds: float = setting(30.0, "that a server has for each answer", gt=0, le=3600)
    menu_characters: Count = setting(4000, "of the tools that come with a training request")

    @model_validator(mode="after")
    def _calls_have_a_server(self) -> Self:
        if self.allow and not self.servers:
            raise ValueError("a tool can be allowed only if the tools are an MCP configuration's")
        return self


class Toolset:
    """It reads `path`. Only `coevo init`, before there is such a file, asks the servers."""

    def __init__(self, settings: ToolsetSettings) -> None:
        self.settings = settings
        if settings.path:
            with blaming(settings.path):
                if servers_in(values := read_values(Path(settings.path))) is not None:
                    raise InputError("give an MCP configuration to `coevo init` as --data")
                self._listed = tools_in(values)
        else:
            listed = self._servers.tools()
            with blaming(settings.servers):
                self._listed = tools_in(listed)
        self.by_name = {
            tool["name"]: {key: value for key, value in tool.items() if key != SERVER}
            for tool in self._listed
        }
        self.tools = [*self.by_name.values()]
        self._server_of = {tool["name"]: tool.get(SERVER, "") for tool in self._listed}

    def validate(self) -> None:
        for name in self.settings.allow:
            if name not in self.by_name:
                raise InputError(
                    f"toolset.allow: no tool is '{name}'. {suggest(name, self.by_name)}"
                )
            self._servers.require(self._server_of[name])

    def save(self, path: Path) -> None:
        path.write_text(json.dumps(self._listed, indent=2) + "\n")

    def menu(self, wanted: Sequence[str], seed: str) -> list[Tool]:
        """Lists the wanted tools among as many others as fit, in an order that the seed fixes."""
        rng, room = random.Random(derive_seed(seed)), self.settings.menu_characters
        shuffled, chosen = rng.sample(self.tools, len(self.tools)), set[str]()
        for tool in sorted(shuffled, key=lambda tool: tool["name"] not in wanted):
            if (size := size_of(tool)) <= room or tool["name"] in wanted or not chosen:
                chosen.add(tool["name"])
                room -= size
        return rng.sample([tool for tool in self.tools if tool["name"] in chosen], len(chosen))

    def fits(self, call: Call) -> bool:
        return call.name in self.by_name and fits(call.arguments, self.by_name[call.name])

    def work(self, calls: Sequence[Call]) -> list[bool]:
        """Says whether each call worked. One that is not allowed is never made, and passes."""
        allowed = {spelled([call]): call for call in calls if call.name in self.settings.allow}
        worked: dict[str | None, bool] = {}
        for server in sorted({self._server_of[call.name] for call in allowed.values()}):
            own = {key: c for key, c in allowed.items() if self._server_of[c.name] == server}
            results = self._servers.call(server, [*own.values()])
            worked |= {key: one.has_worked for key, one in zip(own, results, strict=True)}
        return [worked.get(spelled([call]), True) for call in calls]

    @property
    def allowed(self) -> list[Tool]:
        return [self.by_name[name] for name in dict.fromkeys(self.settings.allow)]

    def call_each(self, chains: Sequence[Sequence[Call]]) -> list[list[Result]]:
        """Makes each chain of calls in order, on servers that start afresh for it."""
        if barred := {call.name for chain in chains for call in chain} - {*self.settings.allow}:
            raise InputError(f"the recipe calls {min(barred)}, which toolset.allow does not list")

        def results(chain: Sequence[Call]) -> Iterator[Result]:
            for server, calls in groupby(chain, key=lambda call: self._server_of[call.name]):
                yield from self._servers.call(server, [*calls])

        return [[*results(chain)] for chain in chains]

    @cached_property
    def _servers(self) -> Servers:
        return Servers(Path(self.settings.servers or ""), self.settings.seconds)


def size_of(tool: Tool) -> int:
    return len(json.dumps(tool, ensure_ascii=False))
