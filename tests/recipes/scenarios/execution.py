"""The recipes with tool calls and programs: Tool-R0, Absolute Zero, CURE and Code-A1."""

import json
from dataclasses import replace

from recipes.scenarios.parts import (
    NONSENSE,
    THINK,
    UNFINISHED,
    UNREADABLE,
    Scenario,
    asking,
    batch,
    block,
    earlier,
    given,
    on,
    score,
)

from coevo_core.config.validation import merge
from coevo_core.grading.programs import Check, as_label
from coevo_core.records import CODE

MENU = [{"name": "book", "parameters": {"city": "string", "nights": "int"}, "required": ["city"]}]


def booking(name="book", **arguments):
    return f"<calls>{json.dumps([{'name': name, 'arguments': arguments}])}</calls>"


def invention(request, calls):
    return f"{THINK}{asking(request)}<tools>{json.dumps(MENU)}</tools>{calls}"


OSLO, ROME = booking(city="Oslo", nights=2), booking(city="Rome", nights=3)
INVENTIONS = [
    *[invention("Book two nights in Oslo.", OSLO)] * 2,
    invention("Book me a room somewhere warm.", ROME),
    invention("Book 4 nights, anywhere.", booking(nights=4)),
    invention("Cancel my stay in Bern.", booking("cancel", city="Bern")),
    invention("Book a night in Riga.", "<calls>none</calls>"),
    invention("Book.", OSLO),
    UNFINISHED,
]
TOOL_R0 = Scenario(
    "tool_r0",
    {
        "train_challenger": batch(1, len(INVENTIONS)),
        "reward": {"attempts": 5},
        "generate": {"questions": len(INVENTIONS)},
        "vote": {"samples": 5},
        "train_solver": batch(3, 5),
    },
    {
        "challenger": [(on("Invent a task"), INVENTIONS)],
        "judge": [
            (on("Rate the question", "Oslo"), score(9)),
            (on("Rate the question", "anywhere"), [UNREADABLE]),
            (on("Rate the question"), score(4)),
        ],
        "solver": [
            (
                on("Oslo"),
                [THINK + OSLO, THINK + booking(city="Oslo"), OSLO, "<calls>no</calls>", NONSENSE],
            ),
            (on("somewhere warm"), [*[THINK + ROME] * 4, THINK + booking(city="Nice", nights=3)]),
            (on("anywhere"), [THINK + booking(nights=4)]),
            (on("Bern"), [THINK + booking(city="Bern")]),
        ],
    },
    drawn=r"Topic: [^<]*",
)
TOOL_R0_GROUNDED = replace(
    TOOL_R0,
    changes=merge(TOOL_R0.changes, {"filter": {"grounded": True}, "train_solver": {"prompts": 2}}),
)


def function(body, name="f"):
    return f"def {name}(x):\n    return {body}"


def proposal(program, arguments):
    return f"{block(program)}\n{block(arguments, 'input')}"


def inputs(*lines, hint="It is simple."):
    return block("\n".join(lines), "input") + "\n" + block(hint, "hint")


def answers(label, *bodies):
    return [NONSENSE if body is None else block(body, label) for body in bodies]


# Induction draws any program of the pool, so all the valid puzzles here share one program.
SQUARE, IDENTITY = function("x * x"), function("x")
SHOWN_PUZZLES = r"(?<=Make it unlike these:).*?(?=<\|turn_end)"
DEDUCING, ABDUCING, INDUCING = "whose output is hard", "whose input is hard", "inputs for f"
ABSOLUTE_ZERO = Scenario(
    "absolute_zero",
    {"train_solver": batch(9, 1), "reward": {"attempts": 3}, "filter": {"inputs": 2}},
    {
        "challenger": [
            (on(DEDUCING), [proposal(SQUARE, n) for n in ("3", "12", "1")]),
            (on(ABDUCING), [proposal(SQUARE, n) for n in ("4", "4", "7")]),
            (on(INDUCING), [inputs("2", "5"), inputs("2", "5"), inputs("0", "1", hint="Same.")]),
        ],
        "solver": [
            (on("f(3) return"), answers("output", "9", "9", "6")),
            (on("f(12) return"), answers("output", "144", "24", None)),
            (on("f(1) return"), answers("output", "1")),
            (on("return 16?"), answers("input", "-4", "8", None)),
            (on("return 49?"), answers("input", "6")),
            (on("f(2) == 4"), answers("python", function("x**2"), function("x + 2"), None)),
            (on("f(0) == 0"), answers("python", IDENTITY)),
        ],
    },
    drawn=SHOWN_PUZZLES,
    round=2,
    pool=(
        earlier(
            1,
            f"{block(SQUARE)}\nWhat does f(2) return?",
            as_label([Check("call", "f(2)", "4")]),
            solution=SQUARE,
            kind="deduction",
        ),
    ),
    runs_code=True,
)
# Older puzzles stand in for the invalid ones, so each kind has only one puzzle, in several copies.
HELLO = proposal(IDENTITY, "'Hello'")
ABSOLUTE_ZERO_FROM_NOTHING = Scenario(
    "absolute_zero",
    merge(ABSOLUTE_ZERO.changes, {"train_solver": {"prompts": 3}, "filter": {"first": 2}}),
    {
        "challenger": [
            (
                on(DEDUCING),
                [HELLO, proposal(f"import os\n{IDENTITY}", "1"), proposal("def f(x:", "1")],
            ),
            (
                on(ABDUCING),
                [HELLO, proposal(function("1 / x"), "0"), proposal(function("None"), "1")],
            ),
            (on(INDUCING), [inputs("1", "2"), inputs("1"), NONSENSE]),
        ],
        "solver": [
            (on("What does"), answers("output", "'Hello'", "'Bye'", None)),
            (on("Which arguments"), answers("input", "'Hello'", "'Hello'", "0")),
            (on("Write f."), answers("python", IDENTITY, function("1"), None)),
        ],
    },
    drawn=SHOWN_PUZZLES,
    runs_code=True,
)


def problem(number, name, body, *cases):
    checks = as_label(Check("call", f"{name}({x})", f"{value}") for x, value in cases)
    return given(number, f"Write {name}(x).", checks, solution=function(body, name), kind=CODE)


def programs(name, *bodies):
    return answers("python", *(body and function(body, name) for body in bodies))


def case(call, value):
    return f"<input>{call}</input><output>{value}</output>"


TWICE = problem(1, "twice", "2 * x", (1, 2), (2, 4))
NEGATE = problem(2, "negate", "-x", (0, 0), (3, -3))
TESTING = "Write one new test"
CURE = Scenario(
    "cure",
    {"train_solver": batch(3, 4), "reward": {"seconds": 10.0}},
    {
        "tester": [
            (
                on(TESTING, "twice"),
                [case("twice(3)", 6), case("twice(2)", 4), case("twice(3)", 9), NONSENSE],
            ),
            (on(TESTING, "negate"), [case("negate(1)", -1), case("negate(1)", 1)]),
            (on(TESTING, "halve"), [case("halve(8)", 4)]),
        ],
        "solver": [
            (on("twice"), programs("twice", "2 * x", "x * x", "x / 0", None)),
            (on("negate"), programs("negate", "-x")),
            (on("halve"), programs("halve", "x", "2")),
        ],
    },
    pool=(TWICE, NEGATE, problem(3, "halve", "x // 2", (4, 2), (6, 3))),
    runs_code=True,
)


def suite(*claims):
    return block("\n".join(f"assert {claim}" for claim in claims))


# At each problem, one program's suites differ more than any other's.
CODE_A1 = Scenario(
    "code_a1",
    {"train_challenger": batch(2, 3), "train_solver": batch(2, 3), "reward": {"tests": 2}},
    {
        "challenger": [
            (
                on("Write twice"),
                [
                    suite("twice(3) == 6", "twice(5) == 10"),
                    suite("twice(2) == 4", "twice(4) == 9", "twice() == 1"),
                    "Très difficile.",
                ],
            ),
            (
                on("Write negate"),
                [suite("negate(2) == -2", "negate(-1) == 1"), suite("negate(0) == 0"), NONSENSE],
            ),
        ],
        "solver": [
            (on("twice"), programs("twice", "2 * x", "x * x", None)),
            (on("negate"), programs("negate", "-x", "-abs(x)", "x")),
        ],
    },
    round=2,
    pool=(TWICE, NEGATE),
    counts={
        json.dumps([TWICE.question_id, *Check("call", "twice(0)", "0")]): 1.0,
        json.dumps([TWICE.question_id, *Check("call", "twice(7)", "14")]): 3.0,
    },
    runs_code=True,
)

SCENARIOS = {
    "tool_r0": TOOL_R0,
    "tool_r0_grounded": TOOL_R0_GROUNDED,
    "absolute_zero": ABSOLUTE_ZERO,
    "absolute_zero_from_nothing": ABSOLUTE_ZERO_FROM_NOTHING,
    "cure": CURE,
    "code_a1": CODE_A1,
}
