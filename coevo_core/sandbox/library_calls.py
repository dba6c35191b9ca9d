"""Runs a program against the user's library, inside a cell."""

import ast
import sys
from collections.abc import Iterator
from importlib import import_module
from itertools import islice
from types import FrameType

MOST_ITEMS = 1000  # that are taken from an iterator


def outcome(program: str, package: str, modules: list[str], home: str) -> tuple[object, bool]:
    """Returns the value that the program ends with, and whether the library's own code ran."""
    sys.path.insert(0, home)
    for module in modules:
        import_module(module)
    names, has_run = {package: sys.modules[package]}, False

    def watch(frame: FrameType, event: str, _: object) -> None:
        nonlocal has_run
        module = frame.f_globals.get("__name__", "").partition(".")[0]
        has_run |= event == "call" and module == package and frame.f_code.co_name != "<module>"

    *before, last = ast.parse(program).body
    sys.setprofile(watch)
    try:
        exec(compile(ast.Module(before, []), "<program>", "exec"), names)
        value = eval(compile(ast.Expression(_value_of(last)), "<program>", "eval"), names)
        return [*islice(value, MOST_ITEMS)] if isinstance(value, Iterator) else value, has_run
    finally:
        sys.setprofile(None)


def _value_of(statement: ast.stmt) -> ast.expr:
    match statement:
        case (
            ast.Expr(ast.Call(ast.Name("print"), [value])) | ast.Expr(value) | ast.Assign(_, value)
        ):
            return value
    raise ValueError("the program does not end with a value")
