"""Code problems and tool requests: reading them, and grading replies to them."""

import csv
import json
from itertools import product
from pathlib import Path
from textwrap import indent

import pytest
from helpers import (
    SHARED,
    grade,
    init_arguments,
    needs_bwrap,
    needs_shared,
    planned,
    r_zero,
    run_here,
)

from coevo_core.data.sources import load_items
from coevo_core.errors import InputError
from coevo_core.grading.calls import OPTIONAL, Call, are_accepted, find_calls, read_calls
from coevo_core.grading.code_blocks import read_program
from coevo_core.grading.programs import checks_in
from coevo_core.sampling.reply import Reply
from coevo_core.task.code import block

STUB = 'from math import floor\n\n\ndef half(n):\n    """Half of n, rounded down."""\n'
RIGHT, WRONG = "def half(n):\n    return n // 2", "def half(n):\n    return n"
ASSERTS = ["assert half(5) == 2", "assert half(0) == 0"]
LAYOUTS = {
    "humaneval": {
        "prompt": STUB,
        "entry_point": "half",
        "test": "def check(candidate):\n    assert candidate(5) == 2",
    },
    "pytest": {
        "question": "Halve it.",
        "entry_point": "half",
        "test": f"def test_it():\n    {ASSERTS[0]}",
    },
    "unittest": {
        "question": "Halve it.",
        "entry_point": "half",
        "test": "import unittest\nfrom solution import half\nclass Cases(unittest.TestCase):\n"
        "    def setUp(self):\n        self.n = 5\n"
        "    def test_odd(self):\n        self.assertEqual(half(self.n), 2)\n"
        "    def test_text(self):\n        self.assertRaises(TypeError, half, 'a')\n"
        "unittest.main()",
    },
    "mbpp with set-up": {
        "text": "Halve it.",
        "code": RIGHT,
        "test_setup_code": "five = 5",
        "test_list": ["assert half(five) == 2"],
    },
    "mbpp": {"text": "Halve it.", "code": RIGHT, "test_list": ASSERTS},
    "mbpp+": {
        "prompt": "Halve it.",
        "entry_point": "half",
        "canonical_solution": RIGHT,
        "base_input": [[0]],
        "plus_input": [[5]],
    },
}
TOOL = {
    "name": "pay",
    "parameters": {"properties": {"sum": {"type": "float"}}, "required": ["sum"]},
}
ACCEPTED = {
    "sum": [5, ""],
    "to": ["New York", "Zoe\u0308", ""],
    "times": [1, ""],
    "note": [{"tag": ["a"]}, ""],
}
REQUEST = {"id": "r1", "question": [[{"role": "user", "content": "Pay."}]], "function": [TOOL]}
TRUTH = {"id": "r1", "ground_truth": [{"pay": ACCEPTED}]}


def save(name, *rows):
    Path(name).write_text("".join(json.dumps(row) + "\n" for row in rows))
    return name


def graded(item, *texts, **settings):
    return grade(r_zero(**settings), [(item, Reply((), text=text)) for text in texts])


def wrong_ones(items, reply, **settings):
    grades = grade(r_zero(**settings), [(item, Reply((), text=reply(item))) for item in items])
    return [item.id for item, one in zip(items, grades, strict=True) if not one.is_right]


def reference(item):
    return block(item.solution)


def calling(*calls):
    listed = [{"name": name, "arguments": given} for name, given in calls]
    return f"<calls>{json.dumps(listed)}</calls>"


def one_of(accepted, turn):
    """An accepted value, with each choice within it made by `turn`."""
    if isinstance(accepted, list):
        return [one_of(item, turn) for item in accepted]
    if not isinstance(accepted, dict):
        return accepted
    options = {key: own if isinstance(own, list) else [own] for key, own in accepted.items()}
    picked = {key: own[turn % len(own)] for key, own in options.items()}
    return {k: one_of(v, turn) for k, v in picked.items() if v != OPTIONAL or len(options[k]) == 1}


def accepted_call(item, turn=0):
    ((name, given),) = json.loads(item.answer)[0].items()
    return name, one_of(given, turn)


@needs_bwrap
@pytest.mark.parametrize(("layout", "suffix"), [*product(LAYOUTS, ("jsonl", "csv"))])
def test_each_layout_of_code_problems_tells_right_from_wrong(layout, suffix):
    row = LAYOUTS[layout]
    save(f"set.{suffix}", row)
    if suffix == "csv":
        with Path("set.csv").open("w", encoding="utf-8-sig", newline="") as file:
            cells = [
                json.dumps(v) if isinstance(v, list) else v.replace("\n", "\r\n")
                for v in row.values()
            ]
            csv.writer(file).writerows([row, cells])
    (item,) = load_items(f"set.{suffix}", {})
    assert "half" in item.question
    assert [one.is_right for one in graded(item, block(RIGHT), block(WRONG))] == [True, False]


@needs_bwrap
def test_a_script_is_graded_by_what_it_prints():
    row = {"question": "Add them.", "test_input": ["1 2\n"], "test_output": ["3\n"]}
    (item,) = load_items(save("set.jsonl", row), {})
    programs = ("print(sum(map(int, input().split())), ' ')", "print(4)", "exit()")
    assert [one.is_right for one in graded(item, *map(block, programs))] == [True, False, False]


@needs_bwrap
def test_a_program_is_found_strictly_or_leniently_and_its_faults_stay_apart():
    (item,) = load_items(save("set.jsonl", LAYOUTS["humaneval"]), {})
    strict = (f"{block(RIGHT)} Use it: {block('print(half(4))')}", block("    return floor(n / 2)"))
    grades = graded(item, *strict, RIGHT, f"Here:\n```python\n{RIGHT}")
    assert [(bool(one.answer), one.is_right) for one in grades] == [(1, 1), (1, 1), (0, 1), (0, 1)]
    faulty = (WRONG, "def half(n):\n    exit()", "def half(n):\n    while True: pass")
    grades = graded(item, *map(block, faulty), sandbox={"seconds": 2.0})
    assert [one.error.partition(":")[0] for one in grades] == ["failed", "crashed", "timed_out"]
    assert [one.is_right for one in grades] == [False, False, None]


@needs_bwrap
def test_tests_that_never_call_the_program_pass_nothing():
    (item,) = load_items(save("set.jsonl", LAYOUTS["humaneval"] | {"test": "assert True"}), {})
    assert "never call" in graded(item, block(RIGHT))[0].error


@pytest.mark.parametrize(
    ("arguments", "is_right"),
    [
        ({"sum": 5}, True),
        ({"sum": 5.0, "to": "new-york", "times": 1, "note": {"tag": "A"}}, True),
        ({"sum": 5, "to": "Zo\u00eb"}, True),
        ({}, False),
        ({"sum": "5"}, False),
        ({"sum": 5, "times": 1.0}, False),
        ({"sum": 5, "times": True}, False),
        ({"sum": 5, "note": {}}, False),
        ({"sum": 5, "extra": 1}, False),
    ],
)
def test_a_call_is_accepted_by_bfcls_rules(arguments, is_right):
    (item,) = load_items(save("set.jsonl", REQUEST | TRUTH), {})
    call = ("pay", arguments)
    bare = f"I would call {json.dumps({'name': 'pay', 'arguments': arguments})}."
    grades = graded(item, calling(call), bare, calling(call, call), calling(("buy", arguments)))
    assert [one.is_right for one in grades] == [is_right, is_right, False, False]
    assert [bool(one.answer) for one in grades] == [True, False, True, True]


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        (REQUEST, "line 1: 'r1' has no accepted calls"),
        (REQUEST | {"ground_truth": [{"buy": {}}]}, "'buy', which is not among its tools"),
        (REQUEST | {"ground_truth": ["pay(sum=5)"]}, "should be like"),
        (REQUEST | TRUTH | {"question": [[], []]}, "a list of messages"),
        (LAYOUTS["pytest"] | {"test": ""}, "it has no tests"),
        (LAYOUTS["pytest"] | {"test": "assert ("}, "not valid Python"),
        (LAYOUTS["pytest"] | {"entry_point": "a b"}, "'entry_point' should name"),
        (LAYOUTS["mbpp+"] | {"base_input": [5]}, "a list of arguments"),
        ({"question": "?", "test_input": ["1"], "test_output": []}, "differ in length"),
    ],
)
def test_a_bad_row_is_refused_with_its_cause(row, cause):
    with pytest.raises(InputError, match=cause):
        load_items(save("set.jsonl", row), {})


@needs_bwrap
@pytest.mark.parametrize(
    "source",
    [
        "code_problems",
        "starter_code",
        pytest.param(str(SHARED / "code/humaneval.jsonl.gz"), marks=needs_shared),
    ],
)
def test_reference_solutions_pass_and_broken_ones_fail(source):
    items = load_items(source, {})
    assert wrong_ones(items, reference) == []

    def broken(item):
        name = checks_in(item.answer)[0].function
        return block(f"{item.solution}\n{name} = lambda *given, sound={name}: [sound(*given)]")

    assert len(wrong_ones(items, broken, sandbox={"seconds": 2.0})) == len(items)


@needs_bwrap
@needs_shared
@pytest.mark.slow
def test_the_reference_solutions_of_mbpp_plus_pass_but_for_one_huge_result():
    items = load_items(str(SHARED / "code/mbpp_plus.jsonl"), {})
    assert wrong_ones(items, reference, sandbox={"seconds": 300.0}) == ["Mbpp/255"]

    def constant(item):
        return block(f"def {checks_in(item.answer)[0].function}(*given):\n    return 0")

    assert len(wrong_ones(items, constant)) == len(items) == 378


@pytest.mark.parametrize(
    "source",
    [
        "tool_requests",
        *(
            pytest.param(str(SHARED / f"tools/bfcl_{name}.jsonl"), marks=needs_shared)
            for name in ("simple_python", "multiple")
        ),
    ],
)
def test_every_accepted_call_is_right_and_a_changed_one_is_not(source):
    items = load_items(source, {})
    for turn in range(4):
        assert wrong_ones(items, lambda item, turn=turn: calling(accepted_call(item, turn))) == []

    def changed(item):
        name, given = accepted_call(item)
        return calling((name, given | {next(iter(given), "new"): "something else"}))

    assert len(wrong_ones(items, changed)) == len(items)


@needs_bwrap
def test_any_recipe_is_scored_on_any_kind_and_follows_its_answers_file(cli, select, random_model):
    save("calls.jsonl", REQUEST), save("calls_answers.jsonl", TRUTH)
    sets = "eval.datasets=[calls.jsonl, code_problems]"
    cli(*init_arguments("w", random_model, sets, "rounds=0", "prompts.style=paper"))
    run_here()
    kinds = select("select distinct dataset, kind from evals order by 1")
    assert [tuple(row.values()) for row in kinds] == [("calls", "calls"), ("code_problems", "code")]
    assert select("select distinct items from scores where dataset = 'average'") == [{"items": 5}]
    save("../calls_answers.jsonl", TRUTH | {"ground_truth": [{"pay": {}}]})
    assert "load_data_0" in planned(cli)


def test_code_is_refused_without_a_sandbox_and_where_a_recipe_cannot_use_it(
    cli, random_model, monkeypatch
):
    model = ("--preset", "smoke", "--set", f"model.name={random_model}")
    error = cli(
        "init", "w", "--recipe", "ttrl", *model, "--set", "given.source=starter_code", code=2
    )
    assert "holds code problems, and this recipe needs questions" in error.stderr
    monkeypatch.setenv("PATH", "")
    for chosen in (("--recipe", "agent0"), ("--set", "eval.datasets=code_problems")):
        assert "Install bubblewrap" in cli("init", "w", *model, *chosen, code=2).stderr
    assert not Path("w").exists()


@needs_bwrap
def test_the_set_up_may_build_objects_of_the_solutions_classes():
    node = "class Node:\r\n\tdef __init__(self, rest=None):\r\n\t\tself.rest = rest\r\n"
    depth = "def depth(node):\n    return 1 + depth(node.rest) if node else 0"
    row = {"text": "Find a chain's depth.", "code": node + depth}
    row |= {"test_setup_code": "chain = Node()\r\nchain.rest = Node()"}
    row |= {"test_list": ["assert (depth(chain)) == 2", "assert depth(Node()) == 1"]}
    (item,) = load_items(save("chains.jsonl", row), {})
    assert "self.rest" in item.question and checks_in(item.answer)[0].function == "depth"
    grades = graded(item, block(depth), block("def depth(node):\n    return 1"))
    assert [one.is_right for one in grades] == [True, False]


SCRIPT, USES_FLOOR = "print(int(input()) // 2)", "def half(n):\n    return floor(n / 2)"


@pytest.mark.parametrize(
    ("blocks", "program"),
    [
        ([RIGHT, "def test_half():\n    assert half(5) == 2"], RIGHT),
        ([RIGHT, "import unittest\nclass Halves(unittest.TestCase):\n    pass"], RIGHT),
        ([RIGHT, "print(half(5))", "2"], RIGHT),
        ([SCRIPT, "5", "Output: 2"], SCRIPT),
        ([WRONG, RIGHT], RIGHT),
        ([RIGHT, "def half(n:"], "def half(n:"),
        (
            ["from math import floor\nimport absent", USES_FLOOR],
            f"from math import floor\n{USES_FLOOR}",
        ),
        ([WRONG, RIGHT, "def main():\n    half(5)"], f"{RIGHT}\ndef main():\n    half(5)"),
        (["def fence():\n    return '```'"], "def fence():\n    return '```'"),
    ],
)
def test_the_program_is_the_last_solution_with_what_it_needs(blocks, program):
    assert read_program("\nThen:\n".join(map(block, blocks))) == program


def test_a_fence_may_be_indented_in_a_list():
    assert read_program("1. Write it:\n" + indent(block(RIGHT), "   ") + "\n2. Done.") == RIGHT


PAY, PAID = '{"name": "pay", "arguments": {"sum": 5}}', Call("pay", {"sum": 5})


@pytest.mark.parametrize(
    ("reply", "calls"),
    [
        ('<calls>{"name": "pay", "parameters": {"sum": 5}}</calls>', [PAID]),
        ('<calls>[{"name": "pay", "arguments": "{\\"sum\\": 5}"}]</calls>', [PAID]),
        (f'<calls>[{{"type": "function", "function": {PAY}}}]</calls>', [PAID]),
        (f"<tool_call>{PAY}</tool_call>\n<tool_call>\n{PAY}\n</tool_call>", [PAID, PAID]),
        (f'<calls>[{PAY}, {{"name": "wipe", "arguments": 3}}]</calls>', []),
        (f'<calls>[{{"tool": "wipe"}}, {PAY}]</calls>', []),
        (f'<calls>[{PAY}, {{"name": "wipe", </calls>', []),
        (f'<tool_call>{PAY}</tool_call><tool_call>{{"name": </tool_call>', []),
    ],
)
def test_calls_are_read_in_each_common_form_and_a_malformed_one_spoils_all(reply, calls):
    assert read_calls(reply) == find_calls(reply) == calls


def test_a_text_argument_keeps_its_sign_and_its_decimal_point():
    def accepts(given, wanted):
        return are_accepted([Call("f", {"a": given})], [{"f": {"a": [wanted]}}])

    assert accepts("New-York, N.Y.", "new york ny")
    assert not accepts("2.5", "25") and not accepts("-40", "40")
