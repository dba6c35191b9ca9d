"""Prompts for writing programs and their tests, in both styles."""

from coevo_core.prompting import Blank, Prompt
from coevo_core.tools import FENCE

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
IN_A_BLOCK = (Blank(f"{FENCE}python\n", (FENCE,)),)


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


def one_test_prompt(style: str, problem: str, is_script: bool) -> Prompt:
    """The tester sees no program, so it cannot copy one's mistakes."""
    given, result = (
        ("the whole standard input", "exactly what a right program prints")
        if is_script
        else ("one call of the function, with literal arguments", "its right value, as a literal")
    )
    if style == "paper" or is_script:
        return Prompt(
            "Write one new test for the problem. It must be correct, and should fail programs that "
            f"are nearly right. Work it out first. End with <input>{given}</input>, "
            f"<output>{result}</output> and <explanation>why</explanation>.",
            problem,
        )
    examples = tuple(
        (shown, f"<input>\n{call}\n</input>\n<output>\n{value}\n</output>")
        for shown, _, ((call, value), _) in EXAMPLES
    )
    form = (
        Blank("<input>\n", ("\n",)),
        Blank("</input>\n<output>\n", ("\n",)),
        Blank("</output>", None),
    )
    return Prompt("You write one correct test of a function.", problem, examples, form)


def attack_prompt(style: str, problem: str, program: str, tests: int) -> Prompt:
    def shown(problem: str, program: str) -> str:
        return f"{problem}\n\nThis attempt may have a bug:\n{block(program)}"

    if style == "paper":
        return Prompt(
            f"Write {tests} different tests that expose the attempt's bugs, the likeliest first. "
            "Aim at boundaries and gaps in its logic. Put them in one Python block, each as a line "
            "`assert call == value`, with literals, and the value that a right program gives.",
            shown(problem, program),
        )
    examples = tuple((shown(p, code), block(assertions(calls))) for p, code, calls in EXAMPLES)
    return Prompt("You test Python functions.", shown(problem, program), examples, IN_A_BLOCK)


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
