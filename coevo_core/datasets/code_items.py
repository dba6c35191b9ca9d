"""Code problems, as HumanEval, MBPP, MBPP+ and CodeContests lay them out."""

import ast
import re

from coevo_core.checking.programs import Check, as_label
from coevo_core.checking.python_text import parsed
from coevo_core.datasets.cells import Cells, as_text
from coevo_core.datasets.recorded_inputs import against_reference
from coevo_core.errors import InputError
from coevo_core.records import CODE, Item

SCRIPT = "Read from standard input, and print the answer."


def code_item(cells: Cells) -> Item:
    question = as_text(cells.question, "question").strip()
    solution = cells.text("canonical_solution", "solution", "code")
    if inputs := cells.listed("test_input"):
        if len(inputs) != len(outputs := cells.listed("test_output")):
            raise InputError("'test_input' and 'test_output' differ in length")
        checks = [
            Check("script", as_text(given, "test_input"), as_text(printed, "test_output"))
            for given, printed in zip(inputs, outputs, strict=True)
        ]
        return Item(cells.id, f"{question}\n\n{SCRIPT}", as_label(checks), solution, CODE)
    asserts = [as_text(one, "test_list") for one in cells.listed("test_list")]
    function = cells.text("entry_point").strip() or _function(solution, "\n".join(asserts))
    if not function.isidentifier():
        raise InputError("'entry_point' should name the function that the tests call")
    stub = question if parsed(question) else ""
    if cells.get("base_input"):
        checks = [against_reference(cells, function, solution)]
    else:
        sources = asserts or [cells.text("test", "tests")]
        imports = "\n".join(as_text(one, "test_imports") for one in cells.listed("test_imports"))
        checks = [_tests(f"{stub}\n{imports}", function, source) for source in sources]
    if not re.search(rf"\b{function}\b", question):
        question += f"\n\nName the function {function}."
    return Item(cells.id, question, as_label(checks), solution, CODE)


def _function(solution: str, tests: str) -> str:
    defined = re.findall(r"^def\s+(\w+)", solution, re.MULTILINE)
    return next((name for name in defined if re.search(rf"\b{name}\s*\(", tests)), "")


def _tests(preamble: str, function: str, source: str) -> Check:
    if not source.strip():
        raise InputError("it has no tests: fill 'test', 'test_list' or 'test_input'")
    if not (tree := parsed(source)):
        raise InputError("its tests are not valid Python")
    names = [node.name for node in tree.body if isinstance(node, ast.FunctionDef)]
    calls = [f"{name}()" for name in names if name.startswith("test")]
    calls += ["check(candidate)"] * ("check" in names)
    return Check(
        "tests", function, "\n".join([preamble, f"{function} = candidate", source, *calls])
    )
