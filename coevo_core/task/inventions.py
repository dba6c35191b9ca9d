"""Measures a tool request that a model has invented, and the calls that answer one."""

import math
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from statistics import fmean
from typing import Any, NamedTuple

from coevo_core.data.call_items import with_menu
from coevo_core.english import COUNTS
from coevo_core.grading.calls import Call, as_calls, read_calls, read_json, spelled, tool_for
from coevo_core.grading.questions import Parsed, text_key
from coevo_core.grading.tags import last_tagged
from coevo_core.task.argument_lines import read_lines
from coevo_core.task.toolset import Toolset

SHORTEST_REQUEST = 8  # characters
SURPLUS_CALL = 0.25
_SPELLED = {word: str(number) for number, word in enumerate(COUNTS)}


class Invention(NamedTuple):
    """It is a challenger's reply, whose `menu` and `calls` are empty if they do not parse."""

    request: str
    menu: list[dict[str, Any]]
    calls: list[Call]
    fault: str | None  # one that earns nothing at all
    fits: bool = True  # whether its calls fit the schemas of the user's tools

    @classmethod
    def read(
        cls, text: str, shown: Sequence[str] = (), toolset: Toolset | None = None
    ) -> "Invention":
        """With a `purpose` it needs no reasoning, and its calls imply its tools.

        With the user's `toolset` it needs neither, and its menu is drawn from that. It may then
        name one `tool`, and give its `arguments` as lines.
        """
        request, calls, purpose = (
            last_tagged(text, tag) or "" for tag in ("question", "calls", "purpose")
        )
        parts, made = [request, calls], as_calls(read_json(calls))
        if toolset:
            if tool := toolset.by_name.get(last_tagged(text, "tool") or ""):
                lines = last_tagged(text, "arguments")
                parts = [request, "</arguments>" * ("</arguments>" in text)]
                made = [Call(tool["name"], read_lines(lines or "", tool))]
            menu = toolset.menu([call.name for call in made], request)
        elif purpose:
            menu = [tool_for(call, purpose) for call in made]
        else:
            parts += [last_tagged(text, tag) or "" for tag in ("reasoning", "tools")]
            menu = read_json(parts[-1])
        is_menu = isinstance(menu, list) and all(isinstance(t, dict) and "name" in t for t in menu)
        faults = {
            "missing_part": not all(parts),
            "too_short": len(request) < SHORTEST_REQUEST,
            "copied_from_prompt": any(text_key(request) in text_key(one) for one in shown),
        }
        fault = next((name for name, found in faults.items() if found), None)
        fits = not toolset or all(map(toolset.fits, made))
        return cls(request, menu if is_menu else [], made, fault, fits)

    @property
    def parsed(self) -> Parsed:
        unread = None if self.menu and self.calls else "unreadable_json"
        text = with_menu(self.request, self.menu).encode(errors="replace").decode()
        error = None if self.fits else "off_schema"
        return Parsed(text, spelled(self.calls), self.fault or unread or error)

    @property
    def format(self) -> float:
        return 0.0 if self.fault else fmean([True, bool(self.menu), bool(self.calls)])

    @property
    def validity(self) -> float:
        """The first call should be on the menu, complete, and take its values from the request."""
        name, arguments = self.calls[0]
        tool = next((tool for tool in self.menu if tool["name"] == name), None)
        is_complete = tool is not None and all(key in arguments for key in _required(tool))
        return (
            0.4 * (tool is not None)
            + 0.4 * is_complete
            + 0.2 * is_grounded(self.calls[0], self.request)
        )


def is_grounded(call: Call, request: str) -> bool:
    values = [v for v in call.arguments.values() if not isinstance(v, bool | None)]
    return all(_words(value) in _words(request) for value in values)


def flattened(call: Call) -> Call:
    """Makes an argument of each value in a list or an object, so that each is looked for alone."""

    def leaves(value: Any) -> Iterator[Any]:
        if isinstance(value, list | dict):
            for inner in value.values() if isinstance(value, dict) else value:
                yield from leaves(inner)
        else:
            yield value

    return Call(call.name, {str(n): value for n, value in enumerate(leaves(call.arguments))})


def in_band(success: float, low: float, high: float, width: float) -> float:
    """Gives 1 inside the band, a bell curve outside it, and 0 for a task that is never solved."""
    distance = max(low - success, success - high, 0)
    return math.exp(-(distance**2) / (2 * width**2)) if success else 0.0


def names_in(text: str) -> list[str]:
    """Lists the tools that a reply names, even if its JSON is broken or cut off."""
    return re.findall(r'\{\s*"name":\s*"([^"]+)",\s*"(?:arguments|parameters)"', text)


def reply_format(text: str) -> float:
    block = last_tagged(text, "calls")
    return 0.3 * bool(block) + 0.3 * (read_json(block) is not None) + 0.4 * bool(read_calls(text))


def accuracy(made: Sequence[Call], gold: Sequence[Call]) -> float:
    """Each gold call in turn takes the best of those that are left."""
    left, total = list(made), 0.0
    for call in gold[: len(made)]:
        scores = [likeness(one, call) for one in left]
        total += max(scores)
        del left[scores.index(max(scores))]
    return total / len(gold) / (1 + SURPLUS_CALL * len(left))


def likeness(made: Call, gold: Call) -> float:
    ours, theirs = made.arguments, gold.arguments
    keys = values = float(not ours and not theirs)
    if common := ours.keys() & theirs.keys():
        keys = 2 * len(common) / (len(ours) + len(theirs))
        values = fmean(_same(ours[key], theirs[key]) for key in common)
    return 0.2 * (made.name == gold.name) + 0.3 * keys + 0.5 * values


def is_exact(made: Sequence[Call], gold: Sequence[Call]) -> bool:
    return math.isclose(accuracy(made, gold), 1)


def _same(ours: Any, theirs: Any) -> bool:
    if isinstance(ours, bool) or isinstance(theirs, bool):
        return ours is theirs
    with suppress(TypeError, ValueError, OverflowError):
        if abs(float(ours) - float(theirs)) <= 1e-9:
            return True
    if isinstance(ours, str) and isinstance(theirs, str):
        return ours.split() == theirs.split()
    return ours == theirs


def _required(tool: dict[str, Any]) -> list[str]:
    """Models put the list beside the parameters, or among them."""
    for holder in (tool, tool.get("parameters")):
        if isinstance(holder, dict) and isinstance(listed := holder.get("required"), list):
            return [str(key) for key in listed]
    return []


def _words(value: Any) -> str:
    """Puts a space at both ends, so that only whole words match."""
    text = f"{value:.0f}" if isinstance(value, float) and value.is_integer() else str(value)
    words = re.findall(r"[^\W_]+", text.casefold())
    return f" {' '.join(_SPELLED.get(word, word) for word in words)} "
