"""A tiny model that knows the layouts of the recipes with tools and code, and often slips."""

import json
import random

from tiny import ASKS, END_OF_TURN, save_taught_model

from coevo_core.config.sandbox import SandboxSettings
from coevo_core.data.call_items import with_menu
from coevo_core.grading.calls import Call, tool_for
from coevo_core.grading.programs import Check
from coevo_core.judging.prompts import judge_prompt
from coevo_core.judging.ratings import Case
from coevo_core.recipes.execution import code_a1, cure, puzzle_prompts
from coevo_core.recipes.execution.tool_r0 import draw_brief
from coevo_core.recipes.questions.sage import plan_prompt
from coevo_core.task import code as code_task
from coevo_core.task import maths, tools
from coevo_core.tools import Toolbox, output_block, python_tool

STYLE = "examples"
PROBLEMS = [
    {
        "question": f"Write g(n), the {word} one.",
        "code": "def g(n):\n    return n + 1",
        "test_list": ["assert g(1) == 2", "assert g(2) == 3"],
    }
    for word in ("next", "later", "following", "higher")
]


def save_coding_model(folder, **options):
    rng = random.Random(0)
    toolbox = Toolbox((python_tool(SandboxSettings()),), 1, 24)

    def digit():
        return rng.choice("1112")

    def sums():
        question = rng.choice(ASKS).format(rng.randint(1, 9), rng.randint(1, 9))
        call = f"{code_task.block(f'print({digit()})')}\n"
        answer = f"\\boxed{{{rng.choice('1122')}}}{END_OF_TURN}"
        yield maths.challenger_prompt(STYLE), [f"{question}\n", "1}"]
        yield maths.tool_prompt(STYLE, question, toolbox), [call, output_block("1"), answer]

    def calls():
        request, tool = f"Ring bell {rng.randint(1, 9)}.", {"name": "ring"}
        made = json.dumps([tool | {"arguments": {"n": int(digit())}}])
        fills, menu = (
            [f"{request}\n", f"{made}\n", "Rings.\n"],
            [tool_for(Call("ring", {"n": 1}), "Rings.")],
        )
        yield tools.inventor_prompt(STYLE, draw_brief(rng)), fills
        yield tools.caller_prompt(STYLE, with_menu(request, menu)), ["Hm.\n", fills[1]]
        yield (
            judge_prompt(STYLE, Case("calls", "", request, made)),
            [f"{rng.choice('29')}</score>"],
        )

    def code():
        problem, program = rng.choice(PROBLEMS)["question"], f"def g(n):\n    return n + {digit()}"
        value, plan = int(digit()) + 1, rng.choice(["", "\nPlan: Add."])
        asserted = f"assert g(1) == {value}\n```"
        yield code_task.coder_prompt(STYLE, problem + plan), [f"{program}\n```"]
        yield cure.one_test_prompt(STYLE, problem, False), ["g(1)\n", f"{value}\n"]
        yield code_a1.attack_prompt(STYLE, problem, program, 2), [asserted]
        new = f"Write g(n) for {rng.randint(1, 9)}.\n"
        yield code_task.new_problem_prompt(STYLE, problem), [new, asserted]
        yield plan_prompt(STYLE, problem), [rng.choice(["Add.</plan>", "Add.\n"])]
        case = Case(rng.choice(["question", "plan"]), "", problem, "Add.")
        yield judge_prompt(STYLE, case), [rng.choice(["2</score>", "9</score>", "9\n"])]

    def puzzles():
        program, kind = f"def f(x):\n    return x + {digit()}", rng.choice(puzzle_prompts.KINDS)
        shown = [
            puzzle_prompts.proposal(
                *rng.choice([(program, "1"), ("def f(x):\n    return x", "'Hello'")])
            )
        ]
        yield puzzle_prompts.program_prompt(STYLE, kind, shown), [f"{program}\n```", "1\n"]
        yield puzzle_prompts.inputs_prompt(STYLE, program, 2), ["1\n", "2\n", "Add.\n"]
        text = puzzle_prompts.puzzle(kind, program, [Check("call", "f(1)", "2")], "Add.")
        answer = {"deduction": int(digit()) + 1, "abduction": digit(), "induction": program}[kind]
        yield puzzle_prompts.solver_prompt(STYLE, kind, text), [f"{answer}\n```"]

    def lessons():
        return [*sums(), *calls(), *code(), *puzzles()]

    save_taught_model(folder, lessons, 160, **options)
