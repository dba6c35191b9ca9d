"""Lists and calls the tools of the servers in an MCP configuration, with the `mcp` package.

Nothing that leaves this module holds a secret of the configuration.
"""

import asyncio
import logging
import os
import re
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Any, NamedTuple, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError

from coevo_core.data.tool_files import MAX_TOOLS, SERVER, Tool, read_values, servers_in
from coevo_core.errors import InputError, RunError, blaming, first_line
from coevo_core.extras import require_extra
from coevo_core.grading.calls import Call
from coevo_core.progress import log

T = TypeVar("T")
HIDDEN = "[hidden]"
LONGEST_RESULT = 2048  # characters
SHORTEST_SECRET = 8  # characters, unless its name says that it is one
_SECRET_NAME = re.compile("key|token|secret|pass|auth|cred|cookie|pwd", re.IGNORECASE)
_VARIABLE = re.compile(r"\$\{(?:env:)?(\w+)(?::-([^}]*))?\}")


class Result(NamedTuple):
    has_worked: bool
    text: str


class Server(BaseModel):
    """It is one entry of `mcpServers`. Keys that only other clients know are ignored."""

    model_config = ConfigDict(coerce_numbers_to_str=True, hide_input_in_errors=True)

    command: str | None = None
    args: list[str] = []
    env: dict[str, str] = {}
    cwd: str = "."
    url: str | None = None
    headers: dict[str, str] = {}
    type: str | None = None

    @property
    def secrets(self) -> list[str]:
        """Lists the longest first. A header such as "Bearer KEY" also has one in its last word."""
        named = [*self.env.items(), *self.headers.items(), ("url", self.url or "")]
        named += [(name, value.rpartition(" ")[2]) for name, value in self.headers.items()]
        found = {
            value
            for name, value in named
            if len(value) >= SHORTEST_SECRET or (len(value) > 2 and _SECRET_NAME.search(name))
        }
        return sorted(found, key=lambda value: (-len(value), value))

    def hiding(self, value: Any) -> Any:
        """Returns a text or a JSON value without this server's secrets."""
        if isinstance(value, dict):
            return {self.hiding(key): self.hiding(inner) for key, inner in value.items()}
        if isinstance(value, list):
            return [*map(self.hiding, value)]
        for secret in self.secrets if isinstance(value, str) else ():
            value = value.replace(secret, HIDDEN)
        return value


class Servers:
    """Each use starts a server afresh, in the configuration's folder, and then ends it."""

    def __init__(self, configuration: Path, seconds: float) -> None:
        require_extra("mcp", "an MCP configuration")
        self._folder, self._seconds = configuration.parent, seconds
        with blaming(configuration):
            entries = (servers_in(read_values(configuration)) or {}).items()
            self._servers = {
                name: _server(name, entry)
                for name, entry in entries
                if not (isinstance(entry, dict) and entry.get("disabled"))
            }
            if not self._servers:
                raise InputError("it has no server under 'mcpServers'")

    def tools(self) -> list[Tool]:
        """Lists every server's tools, and calls none."""
        found = []
        for name, server in self._servers.items():
            tools = self._use(name, _listed, InputError)
            if (safe := server.hiding(tools)) != tools:
                log.warning(f"the tools of {name!r} quote its env or headers, now {HIDDEN}")
            found += [tool | {SERVER: name} for tool in safe]
        return found

    def require(self, name: str) -> None:
        if name not in self._servers:
            raise InputError(f"toolset.servers has no server {name!r}, which has an allowed tool")

    def call(self, name: str, calls: Sequence[Call]) -> list[Result]:
        """Makes the calls on that server one by one."""
        from mcp import MCPError

        async def result(client: Any, call: Call) -> Result:
            try:
                found = await client.call_tool(call.name, call.arguments)
            except MCPError:  # a refusal, or a time-out
                return Result(False, "The server refused the call, or did not answer in time.")
            text = "\n".join(getattr(part, "text", "") for part in found.content)
            return Result(not found.is_error, self._servers[name].hiding(text)[:LONGEST_RESULT])

        async def try_all(client: Any) -> list[Result]:
            return [await result(client, call) for call in calls]

        self.require(name)
        return self._use(name, try_all, RunError, len(calls))

    def _use(
        self, name: str, job: Callable[[Any], Awaitable[T]], kind: type[Exception], calls: int = 0
    ) -> T:
        server = self._servers[name]

        async def use(stderr: IO[str]) -> T:
            deadline = asyncio.timeout(self._seconds * (2 + calls))
            async with deadline, self._client(server, stderr) as client:
                return await job(client)

        for logger in ("mcp", "client", "httpx2"):  # they quote what was sent and received
            logging.getLogger(logger).setLevel(logging.CRITICAL + 1)
        with TemporaryFile("w+", errors="replace") as stderr:
            try:
                return asyncio.run(use(stderr))
            except Exception as error:
                stderr.seek(0)
                said = server.hiding(stderr.read()).strip().rpartition("\n")[2][:300]
                cause = server.hiding(_cause(error)) + f". Its last words: {said!r}" * bool(said)
                raise kind(f"the MCP server {name!r} failed: {cause}") from None

    @asynccontextmanager
    async def _client(self, server: Server, stderr: Any) -> AsyncIterator[Any]:
        import httpx2
        from mcp import Client, StdioServerParameters, stdio_client
        from mcp.client.sse import sse_client
        from mcp.client.streamable_http import streamable_http_client

        async with AsyncExitStack() as stack:
            if server.command:
                own = server.model_dump(include={"command", "args", "env"})
                command = StdioServerParameters(**own, cwd=self._folder / server.cwd)
                transport: Any = stdio_client(command, stderr)
            elif server.type == "sse":
                transport = sse_client(server.url or "", server.headers)
            else:
                http = httpx2.AsyncClient(headers=server.headers, timeout=self._seconds)
                await stack.enter_async_context(http)
                transport = streamable_http_client(server.url or "", http_client=http)
            client = Client(
                transport, read_timeout_seconds=self._seconds, validate_tool_results=False
            )
            yield await stack.enter_async_context(client)


async def _listed(client: Any) -> list[Tool]:
    tools, cursor = list[Tool](), None
    while len(tools) <= MAX_TOOLS:
        page = await client.list_tools(cursor=cursor)
        tools += (
            {"name": one.name, "description": one.description, "parameters": one.input_schema}
            for one in page.tools
        )
        if not (cursor := page.next_cursor):
            break
    return tools


def _server(name: str, entry: Any) -> Server:
    with blaming(f"server {name!r}"):
        try:
            server = Server.model_validate(entry)
        except ValidationError as error:
            fault = error.errors()[0]
            raise InputError(f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}") from None
        if not (server.command or server.url):
            raise InputError("it needs a 'command' or a 'url'")
        return Server(**_expanded(server.model_dump()))


def _expanded(value: Any) -> Any:
    """Fills in `${NAME}` and `${NAME:-default}` from the environment, as MCP clients do."""

    def filled(found: re.Match[str]) -> str:
        if (text := os.environ.get(found[1], found[2])) is None:
            raise InputError(f"the environment variable {found[1]} is not set")
        return text

    if isinstance(value, dict):
        return {key: _expanded(inner) for key, inner in value.items()}
    if isinstance(value, list):
        return [*map(_expanded, value)]
    return _VARIABLE.sub(filled, value) if isinstance(value, str) else value


def _cause(error: BaseException) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    if isinstance(error, TimeoutError):
        return "it did not answer in time; raise toolset.seconds"
    return first_line(error) or type(error).__name__
