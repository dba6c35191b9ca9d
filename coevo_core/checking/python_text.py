"""Reads Python that a model wrote, and runs none of it."""

import ast
import re
import warnings
from contextlib import suppress
from typing import Any

_FENCED = re.compile(r"```([\w+-]*)[ \t]*\r?\n(.*?)```", re.DOTALL)
_PYTHON = ("python", "python3", "py", "")
# What Python raises for text that is too deep, too long, or no code at all.
_UNREADABLE = (SyntaxError, ValueError, TypeError, OverflowError, RecursionError, MemoryError)


def fenced(text: str, *labels: str) -> list[str]:
    """What the closed blocks with one of those labels hold."""
    return [body for label, body in _FENCED.findall(text) if label.lower() in labels]


def read_program(text: str) -> str | None:
    """The last block of Python that defines something, since a demonstration often follows it."""
    blocks = [block.rstrip() for block in fenced(text, *_PYTHON) if block.strip()]
    defining = [block for block in blocks if re.search(r"^(def|class) ", block, re.MULTILINE)]
    return (defining or blocks)[-1] if blocks else None


def find_program(text: str) -> str | None:
    """Leniently: a block that is never closed will do, and so will bare code."""
    unclosed = re.split(r"```\w*[ \t]*\r?\n", text)[-1].partition("```")[0]
    return read_program(text) or unclosed.rstrip() or None


def parsed(source: str) -> ast.Module | None:
    with suppress(*_UNREADABLE), warnings.catch_warnings(action="ignore"):
        return ast.parse(source)
    return None


def expression(text: str) -> ast.expr | None:
    match parsed(text.strip()):
        case ast.Module(body=[ast.Expr(value)]):
            return value
    return None


def literal(text: str) -> tuple[Any] | None:
    """The value in a tuple, because None is a value too."""
    node = expression(text)
    return None if node is None else value_of(node)


def value_of(node: ast.expr) -> tuple[Any] | None:
    with suppress(*_UNREADABLE):
        return (ast.literal_eval(node),)
    return None


def plain_call(text: str, function: str | None = None) -> str | None:
    """In one spelling, if it calls that function with literals and does nothing else."""
    match expression(text):
        case ast.Call(ast.Name(name), given, named) as call if function in (None, name):
            if all(map(value_of, (*given, *(keyword.value for keyword in named)))):
                return unparsed(call)
    return None


def unparsed(node: ast.AST) -> str | None:
    with suppress(*_UNREADABLE):
        return ast.unparse(node)
    return None
