"""Makes tests for MBPP+, which has inputs and a reference solution, and no expected values.

Its inputs went through JSON, which has no tuples, sets or complex numbers. The problem's own
assertions show what they were, and how its results compare.
"""

import ast
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from coevo_core.data.cells import Cells
from coevo_core.errors import InputError
from coevo_core.grading.programs import Check
from coevo_core.grading.python_text import parsed, value_of
from coevo_core.sandbox.comparing import ABSOLUTE

TESTS = """
from cmath import infj, nanj
from copy import deepcopy
from math import inf, nan

reference = {{}}
exec({solution!r}, reference)
for number, arguments in enumerate({inputs!r}, 1):
    found = {wrap}(candidate(*arguments))
    expected = {wrap}(reference[{function!r}](*deepcopy(arguments)))
    assert agree(found, expected, {tolerance}), f"input {{number}} gives a wrong answer"
"""


def against_reference(cells: Cells, function: str, solution: str) -> Check:
    inputs = [*cells.listed("base_input"), *cells.listed("plus_input")]
    if not all(isinstance(one, list) for one in inputs):
        raise InputError("each of 'base_input' and 'plus_input' should be a list of arguments")
    if not (solution and parsed(solution)):
        raise InputError("'canonical_solution' should be the Python that gives the right answers")
    assertions = cells.text("assertion")
    shown = [
        [value for node in call.args for value in value_of(node) or (None,)]
        for call in ast.walk(parsed(assertions) or ast.Pass())
        if isinstance(call, ast.Call) and getattr(call.func, "id", None) == function
    ]
    inputs = [
        [_like(value, [own[n] for own in shown if n < len(own)]) for n, value in enumerate(given)]
        for given in inputs
    ]
    wrap = _wrapper(function, assertions, cells.text("prompt"))
    tests = TESTS.format(
        solution=solution, inputs=inputs, function=function, wrap=wrap, tolerance=_tolerance(cells)
    )
    return Check("tests", function, tests)


def _wrapper(function: str, assertions: str, prompt: str) -> str:
    if f"set({function}(" in prompt + assertions:
        return "set"
    only_truth = assertions and "==" not in assertions and "isclose" not in assertions
    return "bool" if only_truth else ""


def _tolerance(cells: Cells) -> float:
    with suppress(ValueError, TypeError):
        return float(cells.get("atol") or 0) or ABSOLUTE
    raise InputError("'atol' should be a number")


def _like(value: Any, models: Sequence[Any], outer: type[Any] = list) -> Any:
    """Gives a value the types of the models.

    A list that lies deeper than any in them is of the type that holds it.
    """
    if isinstance(value, str) and models and all(isinstance(m, int | complex) for m in models):
        with suppress(ValueError):
            return complex(value)
    if isinstance(value, dict):
        held = [item for model in models if isinstance(model, dict) for item in model.values()]
        return {key: _like(item, held) for key, item in value.items()}
    if not isinstance(value, list):
        return value
    models = [model for model in models if isinstance(model, list | tuple | set)]
    kind, inner = type(models[0]) if models else outer, [one for model in models for one in model]
    items = [_like(item, inner, kind) for item in value]
    with suppress(TypeError):  # no set can hold a list
        return kind(items)
    return items
