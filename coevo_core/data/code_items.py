"""Reads code problems, as HumanEval, MBPP, MBPP+ and CodeContests lay them out."""

import re

from coevo_core.data.cells import Cells, as_text
from coevo_core.data.code_tests import as_call, as_tests, classes_used
from coevo_core.data.recorded_inputs import against_reference
from coevo_core.errors import InputError
from coevo_core.grading.programs import Check, as_label
from coevo_core.grading.python_text import parsed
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
    sources = asserts or [cells.text("test", "tests")]
    function = cells.text("entry_point").strip() or _function(solution, "\n".join(sources))
    if not function.isidentifier():
        raise InputError("'entry_point' should name the function that the tests call")
    imports = (as_text(one, "test_imports") for one in cells.listed("test_imports"))
    setup = "\n".join([*imports, cells.text("test_setup_code")]).strip()
    if cells.get("base_input"):
        checks = [against_reference(cells, function, solution)]
    elif asserts and (classes := classes_used(solution, "\n".join([setup, *asserts]))):
        checks = [as_call(f"{classes}\n{setup}", assertion) for assertion in asserts]
        question += f"\n\nIts arguments hold objects of these classes:\n\n{classes}"
    else:
        stub = question if parsed(question) else ""
        checks = [as_tests(f"{stub}\n{setup}", function, source) for source in sources]
    if not re.search(rf"\b{function}\b", question):
        question += f"\n\nName the function {function}."
    return Item(cells.id, question, as_label(checks), solution, CODE)


def _function(solution: str, tests: str) -> str:
    defined = re.findall(r"^def\s+(\w+)", solution, re.MULTILINE)
    return next((name for name in defined if re.search(rf"\b{name}\s*\(", tests)), "")
