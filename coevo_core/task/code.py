"""Programming problems, whose programs run against tests in the sandbox."""

from collections.abc import Awaitable, Callable, Sequence
from functools import cache, partial
from statistics import fmean
from typing import Any

from coevo_core.config.sandbox import SandboxSettings
from coevo_core.grading import programs
from coevo_core.grading.code_blocks import find_program, read_program
from coevo_core.grading.programs import Check, checks_in, completed, first_fault, passed
from coevo_core.grading.questions import CLOSE, Parsed
from coevo_core.prompting import Blank, Prompt
from coevo_core.records import CODE, HeldOut, PoolEntry
from coevo_core.sampling.policy import Policy
from coevo_core.sampling.reply import Reply
from coevo_core.sandbox.runner import Execution, Program, run_programs
from coevo_core.scheduler import Turn, Work, batched, gather
from coevo_core.task.base import Grade, Labelled, Task, Text
from coevo_core.tools import FENCE
from coevo_core.training.rollouts import Reward

# A problem, its solution, and calls with their values.
EXAMPLES = (
    (
        "Write halve(n), which returns n divided by two, rounded down.",
        "def halve(n):\n    return n // 2",
        (("halve(9)", "4"), ("halve(0)", "0")),
    ),
    (
        "Write first_two(text), which returns its first two characters.",
        "def first_two(text):\n    return text[:2]",
        (("first_two('plum')", "'pl'"), ("first_two('x')", "'x'")),
    ),
    (
        "Write doubled(numbers), which returns a list of each times two.",
        "def doubled(numbers):\n    return [2 * n for n in numbers]",
        (("doubled([1, 5])", "[2, 10]"), ("doubled([])", "[]")),
    ),
)
LOADS = Check("call", "0", "0")
IN_A_BLOCK = (Blank(f"{FENCE}python\n", (FENCE,)),)


class Code(Task):
    name, kind = "code", CODE
    offers = ("checker", "replies", "variants", "programs")
    given_set, test_set = "starter_code", "code_problems"
    recipe, recipe_for_data = "absolute_zero", "grpo"
    right_if = "its program passes all of the problem's tests"

    def prompt(self, question: str) -> Prompt:
        return coder_prompt(self.style, question)

    def read(self, reply: Text) -> str | None:
        return read_program(reply.text)

    def same(self, one: str, other: str) -> bool:
        return one == other

    async def check(self, question: Labelled, reply: Text) -> Reward:
        program = completed(question.text, self.read(reply))
        runs = await run_checks(self.settings.sandbox, program, checks_in(question.label))
        return passing_reward(runs, bool(program))

    async def inspect(self, question: str, reply: Text) -> str:
        """It runs the program, and any lines `assert call == value` of the problem itself."""
        if not (program := completed(question, self.read(reply))):
            return "It has no program."
        return await first_failure(
            self.settings.sandbox, program, programs.read_assertions(question)
        )

    async def grade(self, item: HeldOut, reply: Reply, judge: Callable[[], Policy]) -> Grade:
        program = completed(item.question, found := find_program(reply.text))
        fault = first_fault(
            await run_checks(self.settings.sandbox, program, checks_in(item.answer))
        )
        is_right = None if fault and fault.ending == "timed_out" else not fault
        error = f"{fault.ending}: {fault.error}" if fault else None
        return Grade(self.read(reply), found, is_right, error)

    def demonstration(self, question: PoolEntry) -> str | None:
        return question.solution and block(question.solution.rstrip())

    def public(self, label: str) -> str:
        """Returns the name of the function that the tests call, if they call one."""
        return checks_in(label)[0].function or ""

    def variant_prompt(self, instruction: str, old: str, with_answer: bool = False) -> Prompt:
        """It always asks for a harder problem and for its tests."""
        return new_problem_prompt(self.style, old)

    def parse(self, reply: Reply, shown: Sequence[str], needs_answer: bool) -> Parsed:
        """A problem's tests must all call one function, which it must name."""
        text, _, error = super().parse(reply, shown, needs_answer=False)
        checks = programs.read_assertions(read_program(reply.text.rpartition(CLOSE)[2]) or "")
        functions = {check.function or "" for check in checks}
        is_testable = len(functions) == 1 and functions.pop() in text
        label = programs.as_label(checks) if checks else None
        return Parsed(
            text, label, error or (None if is_testable or not needs_answer else "no_tests")
        )


def run_checks(
    sandbox: SandboxSettings, program: str | None, checks: Sequence[Check]
) -> Awaitable[list[Execution]]:
    """Runs each check of a program, together with those that other episodes wait for."""
    return batched(_in_sandbox(programs.run_checks, sandbox), (program, checks), Turn.EARLY)


async def first_failure(
    sandbox: SandboxSettings, program: str | None, calls: Sequence[Check]
) -> str:
    """Says how the program fails to load or fails the first of these checks, or else nothing."""
    checks = [LOADS, *calls]
    for check, run in zip(checks, await run_checks(sandbox, program, checks), strict=True):
        if run.ending != "finished":
            found = f"gives {run.value!r}" if run.error == programs.WRONG else f"fails: {run.error}"
            wanted = f"`{check.given}` should give {check.expected}, but it"
            return f"{'It' if check is LOADS else wanted} {found}"
    return ""


def execute(sandbox: SandboxSettings, wanted: Sequence[Program]) -> Awaitable[list[Execution]]:
    work = _in_sandbox(run_programs, sandbox)
    return gather(batched(work, program, Turn.EARLY) for program in wanted)


@cache  # episodes share a batch only if they wait for the very same function
def _in_sandbox(work: Callable[..., Any], sandbox: SandboxSettings) -> Work[Any, Any]:
    return partial(work, sandbox)


def passing_reward(runs: Sequence[Execution], has_program: bool) -> Reward:
    """Gives the share of its checks that a program passes, and names any crash or time-out."""
    share, fault = fmean(passed(runs)), first_fault(runs)
    error = fault.ending if fault and fault.ending != "failed" else None
    said = f"A test fails: {fault.error}" if fault else "It passes every test."
    parts = {"match": share, "format": float(has_program)}
    return Reward(share, parts, problem=error if has_program else "no_answer", feedback=said)


def block(body: str, label: str = "python") -> str:
    return f"{FENCE}{label}\n{body}\n{FENCE}"


def assertions(calls: tuple[tuple[str, str], ...]) -> str:
    return "\n".join(f"assert {call} == {value}" for call, value in calls)


def coder_prompt(style: str, problem: str) -> Prompt:
    if style == "paper":
        task = "Think the problem through, then give the complete program in one Python block."
        return Prompt(task, problem)
    examples = tuple((shown, block(program)) for shown, program, _ in EXAMPLES)
    return Prompt("You write short, correct Python.", problem, examples, IN_A_BLOCK)


def new_problem_prompt(style: str, old: str) -> Prompt:
    if style == "paper":
        return Prompt(
            "You are shown a programming problem. Write a new one that is somewhat harder, and "
            "that asks for one Python function by name. Put it between <question> and </question>. "
            "Then give at least three correct tests in one Python block, each as a line "
            "`assert call == value` with literals.",
            old,
        )
    examples = tuple(
        (before[0], f"<question>\n{new}\n</question>\n{block(assertions(calls))}")
        for before, (new, _, calls) in zip(EXAMPLES[-1:] + EXAMPLES[:-1], EXAMPLES, strict=True)
    )
    form = (Blank("<question>\n", ("\n",)), Blank(f"</question>\n{FENCE}python\n", (FENCE,)))
    return Prompt("You write another short Python problem, and its tests.", old, examples, form)
