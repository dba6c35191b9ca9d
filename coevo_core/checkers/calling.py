"""Calls a checker, or reward functions as TRL's GRPOTrainer does. It runs as the child process."""

import asyncio
import math
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from inspect import Parameter, isawaitable, signature
from pathlib import Path
from socket import socket
from traceback import extract_tb
from types import SimpleNamespace
from typing import Any, NamedTuple

from coevo_core.conversations import turns_in
from coevo_core.errors import InputError
from coevo_core.grading.thinking import after_thinking
from coevo_core.importing import users_object
from coevo_core.sandbox.channel import BrokenChannelError, receive, send

Function = Callable[..., Any]
Scores = dict[str, float]  # by function; one that gave None is left out


class Case(NamedTuple):
    """Holds replies to one question, each with its tokens, and that question's row."""

    question: str
    row: dict[str, Any]
    replies: Sequence[tuple[str, Sequence[int]]]


def functions_of(name: str) -> list[Function]:
    found = users_object(name, "task")
    functions = [*found] if isinstance(found, list | tuple) else [found]
    if not (functions and all(callable(one) and not isinstance(one, type) for one in functions)):
        raise InputError(f"task '{name}' is not a Task, a function or a list of functions")
    for function in functions:
        if not takes_batches(function):
            try:
                signature(function).bind("prompt", "reply", {})
            except TypeError:
                raise InputError(
                    f"task '{name}': {_name(function)} must take (prompt, reply, row), or "
                    "`completions` as a reward function of TRL does"
                ) from None
    return functions


def takes_batches(function: Function) -> bool:
    parameters = signature(function).parameters
    only_keywords = all(one.kind is Parameter.VAR_KEYWORD for one in parameters.values())
    return "completions" in parameters or (bool(parameters) and only_keywords)


def scores_of(functions: Sequence[Function], case: Case) -> list[Scores]:
    scores = [Scores() for _ in case.replies]
    for number, function in enumerate(functions):
        if takes_batches(function):
            values = [*_awaited(function(**_as_trl_passes(function, case)))]
        else:
            asked = turns_in(case.question)[-1][1]
            replies = (after_thinking(text).strip() for text, _ in case.replies)
            values = [_awaited(function(asked, reply, case.row)) for reply in replies]
        if len(values) != len(scores):
            raise ValueError(f"{_name(function)} gave {len(values)} rewards for {len(scores)}")
        is_namesake = _name(function) in map(_name, functions[:number])
        for own, value in zip(scores, values, strict=True):
            if value is not None:
                own[_name(function) + f"_{number}" * is_namesake] = _number(value, function)
    return scores


def _as_trl_passes(function: Function, case: Case) -> dict[str, Any]:
    """A row whose prompt is a list of messages gets its completions as messages too."""
    count, row = len(case.replies), dict(case.row)
    is_chat = isinstance(row.pop("prompt", None) or row.get("messages"), list)
    turns = [{"role": role, "content": text} for role, text in turns_in(case.question)]
    given = {key: [value] * count for key, value in row.items()} | {
        "prompts": [turns if is_chat else case.question] * count,
        "completions": [
            [{"role": "assistant", "content": text}] if is_chat else text
            for text, _ in case.replies
        ],
        "completion_ids": [[*tokens] for _, tokens in case.replies],
        "trainer_state": SimpleNamespace(global_step=0, max_steps=1, epoch=0.0),
        "log_extra": lambda *_: None,
        "log_metric": lambda *_: None,
    }
    parameters = signature(function).parameters
    takes_all = any(one.kind is Parameter.VAR_KEYWORD for one in parameters.values())
    return {key: value for key, value in given.items() if takes_all or key in parameters}


def _awaited(result: Any) -> Any:
    async def wait() -> Any:
        return await result

    return asyncio.run(wait()) if isawaitable(result) else result


def _number(value: Any, function: Function) -> float:
    if isinstance(value, str) or not hasattr(value, "__float__") or not math.isfinite(value):
        raise ValueError(f"{_name(function)} returned {value!r:.40}, and not a finite number")
    return float(value)


def _name(function: Function) -> str:
    return getattr(getattr(function, "func", function), "__name__", type(function).__name__)


def _cause(error: BaseException) -> str:
    theirs = [frame for frame in extract_tb(error.__traceback__) if frame.filename != __file__]
    place = f" ({Path(theirs[0].filename).name}, line {theirs[0].lineno})" if theirs else ""
    return f"{type(error).__name__}: {error}"[:300] + place


def _serve(channel: socket) -> None:
    name, sys.path[:] = receive(channel)
    functions = functions_of(name)
    send(channel, "ready")
    while True:
        case = Case(*receive(channel)[1])
        try:
            send(channel, "scores", scores_of(functions, case))
        except (Exception, SystemExit) as error:  # the user's code can raise anything
            send(channel, "error", _cause(error))


if __name__ == "__main__":
    with suppress(BrokenChannelError):
        _serve(socket(fileno=int(sys.argv[1])))
