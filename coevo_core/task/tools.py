"""Requests that come with a menu of tools, and are served by the right calls."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from coevo_core.data.call_items import MENU, with_menu
from coevo_core.data.columns import Names
from coevo_core.data.sources import load_items
from coevo_core.data.tool_files import Tool, read_values, servers_in
from coevo_core.errors import InputError, blaming
from coevo_core.grading.calls import (
    Call,
    are_accepted,
    as_calls,
    find_calls,
    read_calls,
    read_json,
    spelled,
    tool_for,
)
from coevo_core.grading.questions import Parsed
from coevo_core.prompting import Blank, Prompt
from coevo_core.records import CALLS, HeldOut, Item
from coevo_core.sampling.policy import Policy
from coevo_core.sampling.reply import Reply
from coevo_core.task.argument_lines import arguments_of, as_lines, in_words
from coevo_core.task.base import Grade, Labelled, Task, Text
from coevo_core.task.inventions import Invention
from coevo_core.task.toolset import LIST, Toolset, ToolsetSettings
from coevo_core.training.rollouts import Reward


class Example(NamedTuple):
    topic: str
    request: str
    name: str
    description: str
    arguments: dict[str, Any]

    @property
    def tool(self) -> dict[str, Any]:
        return tool_for(Call(self.name, self.arguments), self.description)

    @property
    def calls(self) -> str:
        return json.dumps([{"name": self.name, "arguments": self.arguments}])


class Brief(NamedTuple):
    """A brief says what one invented task should be like, and may have `given` tools for it."""

    topic: str
    is_dialogue: bool
    calls: int
    tools: int
    given: Sequence[Tool] = ()


# Each request states every value, and a small challenger copies that habit.
EXAMPLES = (
    Example(
        "music",
        "Play the album Blue Train at volume 6.",
        "play_album",
        "Plays an album.",
        {"album": "Blue Train", "volume": 6},
    ),
    Example(
        "painting",
        "Work out the paint for a wall 5 metres wide and 3 metres high, with 2 coats.",
        "paint.estimate",
        "Estimates the paint for a wall.",
        {"width": 5, "height": 3, "coats": 2},
    ),
    Example(
        "deliveries",
        "Send a parcel of 12 kilos from Leeds to Porto.",
        "send_parcel",
        "Books a delivery.",
        {"weight": 12, "origin": "Leeds", "destination": "Porto"},
    ),
)
LAYOUT = '[{"name": "tool", "arguments": {"argument": "value"}}]'


class Tools(Task):
    name, kind = "tools", CALLS
    offers = ("votes", "checker", "questions", "calls")
    test_set = "tool_requests"
    recipe, recipe_for_data = "tool_r0", "text_to_call"
    right_if = "it calls the expected tools with the expected values"
    schema, section = ToolsetSettings, "toolset"
    flags = {"data": "toolset.path", "allow": "toolset.allow"}

    def assignments(self, flags: Mapping[str, Any]) -> list[str]:
        """An MCP configuration may hold secrets, so it never becomes the `path` that DVC tracks."""
        found = [f"toolset.allow={json.dumps(flags['allow'])}"] if "allow" in flags else []
        if "data" in flags:
            with blaming(path := Path(flags["data"])):
                key = "path" if servers_in(read_values(path)) is None else "servers"
            found.append(f"toolset.{key}={path}")
        return found

    @cached_property
    def toolset(self) -> Toolset | None:
        """These are the user's own tools, if the settings name any."""
        own = getattr(self.settings, self.section, None)
        return Toolset(own) if own and (own.path or own.servers) else None

    @property
    def files(self) -> list[Path]:
        own = getattr(self.settings, self.section, None)
        if own and own.servers and not own.path:
            raise InputError("toolset.path is empty; `coevo init --data` lists a server's tools")
        return super().files

    def validate(self) -> None:
        if self.toolset:
            self.toolset.validate()

    def keep_in(self, workspace: Path) -> dict[str, str]:
        if not self.toolset or self.toolset.settings.path:
            return {}
        self.toolset.save(workspace / LIST)
        return {"path": LIST}

    def examples(self) -> list[str]:
        return [
            f"A request for {tool['name']}({', '.join(tool['parameters'].get('properties', ()))}). "
            + tool["description"]
            for tool in (self.toolset.tools if self.toolset else ())
        ]

    def load(self, source: str, names: Names, *, quiet: bool = False) -> list[Item]:
        tools = self.toolset.tools if self.toolset else ()
        return load_items(source, names, quiet=quiet, tools=tools)

    def prompt(self, question: str) -> Prompt:
        if self.toolset and MENU not in question:
            question = with_menu(question, self.toolset.tools)
        return caller_prompt(self.style, question)

    def read(self, reply: Text) -> str | None:
        return spelled(read_calls(reply.text))

    def same(self, one: str, other: str) -> bool:
        return one == other

    async def check(self, question: Labelled, reply: Text) -> Reward:
        """A label is the calls that a model wrote, or a data set's list of accepted values."""
        listed = json.loads(question.label or "[]")
        if all(call.keys() == {"name", "arguments"} for call in listed):
            return await super().check(question, reply)
        is_right = are_accepted(read_calls(reply.text), listed)
        reward = self.match(answer := self.read(reply), answer if is_right else None)
        return replace(reward, label=question.label)

    async def grade(self, item: HeldOut, reply: Reply, judge: Callable[[], Policy]) -> Grade:
        found = read_calls(reply.text) or find_calls(reply.text)
        return Grade(self.read(reply), spelled(found), are_accepted(found, json.loads(item.answer)))

    def ideal_reply(self, label: str) -> str:
        """Makes the label's one call, with its arguments in the order of the tool's schema."""
        ((name, given),) = as_calls(read_json(label))
        order = arguments_of(self.toolset.by_name[name]) if self.toolset else {}
        return _calling(Call(name, {key: given[key] for key in order if key in given} | given))

    def question_prompt(self, topic: str | None = None, examples: Sequence[str] = ()) -> Prompt:
        given = self.toolset.menu((), repr((topic, examples))) if self.toolset else ()
        prompt = inventor_prompt(self.style, Brief(topic or "everyday life", False, 1, 3, given))
        like = "".join(f"\nMake it like this one: {text}" for text in examples)
        return replace(prompt, user=prompt.user + like)

    def parse(self, reply: Reply, shown: Sequence[str], needs_answer: bool) -> Parsed:
        return Invention.read(reply.text, shown, self.toolset).parsed


def caller_prompt(style: str, request: str) -> Prompt:
    if style == "paper":
        return Prompt(
            "Serve the request with the tools listed after it. Think between <reasoning> and "
            f"</reasoning>, then give your calls as JSON, like this: <calls>{LAYOUT}</calls>",
            request,
        )
    examples = tuple(
        (with_menu(one.request, [one.tool]), _calling(Call(one.name, one.arguments)))
        for one in EXAMPLES
    )
    system = "You serve a request by calling one of its tools."
    return Prompt(system, request, examples, _lines("reasoning", "calls"))


def inventor_prompt(style: str, brief: Brief) -> Prompt:
    """Small models cannot follow a brief or write a schema, so by examples they get its topic."""
    if brief.given:
        return _request_prompt(style, brief)
    if style == "paper":
        voice = "a short dialogue that ends in a request" if brief.is_dialogue else "one request"
        return Prompt(
            "Invent a task for an assistant that calls tools. Give four tagged parts: <reasoning>, "
            "your plan; <question>, what a real user would say; <tools>, a JSON list of tools, "
            'each with "name", "description", typed "parameters" and a "required" list; and '
            f"<calls>, the right calls, like {LAYOUT}. Close each tag. Arguments are strings, "
            "numbers or booleans, and the user states the value of each.",
            f"Topic: {brief.topic}. The user's part is {voice}. List {brief.tools} tools, and make "
            f"{brief.calls} of them the right {'calls' if brief.calls > 1 else 'call'}.",
        )
    examples = tuple(
        (
            f"Topic: {one.topic}.",
            _tagged(question=one.request, calls=one.calls, purpose=one.description),
        )
        for one in EXAMPLES
    )
    system = "You invent a request with names and numbers in it, and the call that serves it."
    form = _lines("question", "calls", "purpose")
    return Prompt(system, f"Topic: {brief.topic}.", examples, form)


def _request_prompt(style: str, brief: Brief) -> Prompt:
    """Asks for a request to the given tools. By examples, it fills in a lone tool's arguments."""
    if style == "paper" or len(brief.given) > 1:
        count = "one call" if brief.calls == 1 else f"{brief.calls} calls, each of another tool"
        return Prompt(
            "Write a task for an assistant that has the tools below. Give three tagged parts: "
            "<reasoning>, your plan; <question>, what a real user would say; and <calls>, the "
            f"right calls, like {LAYOUT}. Close each tag. The arguments must fit the tool's "
            "schema, and the user states the value of each.",
            with_menu(f"The request needs {count}.", brief.given),
        )
    examples = tuple(
        (
            in_words(one.tool),
            _tagged(question=one.request, tool=one.name, arguments=as_lines(one.arguments).strip()),
        )
        for one in EXAMPLES
    )
    (tool,), system = brief.given, "You write a request for a tool, which states every argument."
    form = (
        Blank("<question>\n", ("\n",)),
        Blank(f"</question>\n<tool>\n{tool['name']}\n</tool>\n<arguments>\n", None),
        *(Blank(f"{name}:", ("\n",)) for name in arguments_of(tool)),
        Blank("</arguments>", None),
    )
    return Prompt(system, in_words(tool), examples, form)


def _calling(call: Call) -> str:
    calls = json.dumps([call._asdict()], ensure_ascii=False)
    return _tagged(reasoning=f"This needs {call.name}.", calls=calls)


def _tagged(**parts: str) -> str:
    return "\n".join(f"<{tag}>\n{text}\n</{tag}>" for tag, text in parts.items())


def _lines(*tags: str) -> tuple[Blank, ...]:
    """Makes a form in which the model writes one line for each tag."""
    closings = ["", *(f"</{tag}>\n" for tag in tags)]
    blanks = (Blank(f"{shut}<{tag}>\n", ("\n",)) for shut, tag in zip(closings, tags, strict=False))
    return (*blanks, Blank(f"</{tags[-1]}>", None))
