"""Separates a reasoning model's thinking from its reply. No check reads the thinking."""

import re

_OPENING = re.compile(r"<think(?:ing)?>|\[THINK\]|<\|channel\|>analysis")
_CLOSING = re.compile(r"</think(?:ing)?>|\[/THINK\]|<\|channel\|>final<\|message\|>")


def after_thinking(text: str) -> str:
    """Returns what follows the thinking, which is nothing if the thinking was cut off.

    A chat template may open the thinking in the prompt, so a closing mark counts on its own.
    """
    reply = _CLOSING.split(text)[-1]
    return "" if _OPENING.search(reply) else reply


def opened_thinking(prompt: str) -> str:
    """Returns the opening mark that a prompt ends in, with its line break, or else nothing."""
    ending = _OPENING.findall(prompt)[-1:]
    return next((f"{mark}\n" for mark in ending if prompt.rstrip().endswith(mark)), "")
