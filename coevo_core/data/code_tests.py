"""Turns a code problem's tests into checks: assertions, test functions or unittest classes."""

import ast

from coevo_core.errors import InputError
from coevo_core.grading.programs import Check
from coevo_core.grading.python_text import names_bound, names_used, parsed, value_of

# The program runs in another process, from which an exception arrives only as its description.
_RAISING = """
def {function}(*arguments, **keywords):
    import builtins
    try:
        return candidate(*arguments, **keywords)
    except BaseException as crash:
        name, _, message = str(crash).partition(": ")
        kind = getattr(builtins, name, None)
        if isinstance(kind, type) and issubclass(kind, Exception):
            raise kind(message) from None
        raise
"""
_RUN_CASES = """
import unittest as _unittest
_result = _unittest.TestResult()
for _case in list(globals().values()):
    if isinstance(_case, type) and issubclass(_case, _unittest.TestCase):
        _unittest.defaultTestLoader.loadTestsFromTestCase(_case).run(_result)
assert _result.wasSuccessful(), [text[-200:] for _, text in _result.errors + _result.failures][:1]
"""


def as_tests(preamble: str, function: str, source: str) -> Check:
    """Returns a check whose tests run apart from the program, and call it as `function`."""
    if not source.strip():
        raise InputError("it has no tests: fill 'test', 'test_list' or 'test_input'")
    tree = _tree(source)
    names = [node.name for node in tree.body if isinstance(node, ast.FunctionDef)]
    calls = [f"{name}()" for name in names if name.startswith("test")]
    calls += ["check(candidate)"] * ("check" in names)
    binding = f"{function} = candidate"
    if any(
        isinstance(node, ast.ClassDef) and "TestCase" in ast.unparse(node) for node in tree.body
    ):
        binding = _RAISING.format(function=function)
        calls.append(_RUN_CASES)
    kept = [node for node in tree.body if not _is_plumbing(node, function)]
    if len(kept) < len(tree.body):
        source = "\n".join(map(ast.unparse, kept))
    return Check("tests", function, "\n".join([preamble, binding, source, *calls]))


def classes_used(solution: str, tests: str) -> str:
    """Returns the solution's classes, such as a tree's `Node`, of which the tests make objects."""
    used, tree = names_used(_tree(tests)), parsed(solution)
    classes = (node for node in (tree.body if tree else ()) if isinstance(node, ast.ClassDef))
    return "\n".join(ast.unparse(node) for node in classes if node.name in used)


def as_call(setup: str, assertion: str) -> Check:
    """Returns a check that builds its arguments beside the program, as objects cannot be sent."""
    match _tree(assertion).body:
        case [ast.Assert(ast.Compare(ast.Call() as call, [ast.Eq()], [value]))] if value_of(value):
            return Check("call", f"{setup}\n{ast.unparse(call)}", ast.unparse(value))
    raise InputError(
        "a test that uses a class of the solution should read: assert function(...) == value"
    )


def _tree(source: str) -> ast.Module:
    if not (tree := parsed(source)):
        raise InputError("its tests are not valid Python")
    return tree


def _is_plumbing(node: ast.stmt, function: str) -> bool:
    """Says whether a statement only imports the solution or starts unittest, as a file would."""
    if isinstance(node, ast.ImportFrom):
        return function in names_bound(node) or node.module == "solution"
    return isinstance(node, ast.Expr) and ast.unparse(node).startswith("unittest.main(")
