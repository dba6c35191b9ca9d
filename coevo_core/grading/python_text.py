"""Reads Python that a model wrote, and runs none of it."""

import ast
import warnings
from contextlib import suppress
from typing import Any

# What Python raises for text that is too deep, too long, or no code at all.
_UNREADABLE = (SyntaxError, ValueError, TypeError, OverflowError, RecursionError, MemoryError)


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
    """Returns a literal's value in a tuple, because None is a value too."""
    node = expression(text)
    return None if node is None else value_of(node)


def value_of(node: ast.expr) -> tuple[Any] | None:
    with suppress(*_UNREADABLE):
        return (ast.literal_eval(node),)
    return None


def plain_call(text: str, function: str | None = None) -> str | None:
    """Respells the text if it calls that function with literals and does nothing else."""
    match expression(text):
        case ast.Call(ast.Name(name), given, named) as call if function in (None, name):
            if all(map(value_of, (*given, *(keyword.value for keyword in named)))):
                return unparsed(call)
    return None


def unparsed(node: ast.AST) -> str | None:
    with suppress(*_UNREADABLE):
        return ast.unparse(node)
    return None


def names_used(node: ast.AST) -> list[str]:
    return [inner.id for inner in ast.walk(node) if isinstance(inner, ast.Name)]


def names_bound(node: ast.stmt) -> list[str]:
    """Returns the names that an import, a definition or an assignment gives a value."""
    match node:
        case ast.Import(aliases) | ast.ImportFrom(_, aliases):
            return [(alias.asname or alias.name).partition(".")[0] for alias in aliases]
        case ast.FunctionDef(name) | ast.AsyncFunctionDef(name) | ast.ClassDef(name):
            return [name]
        case ast.Assign(targets):
            return [name for target in targets for name in names_used(target)]
        case ast.AnnAssign(ast.Name(name)):
            return [name]
    return []
