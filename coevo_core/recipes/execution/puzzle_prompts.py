"""Absolute Zero's prompts, in both styles. Every program's entry is a function called f."""

from collections.abc import Sequence

from coevo_core.grading.programs import Check
from coevo_core.prompting import Blank, Prompt
from coevo_core.task.code import block
from coevo_core.tools import FENCE

DEDUCTION, ABDUCTION, INDUCTION = KINDS = "deduction", "abduction", "induction"
ANSWER_LABELS = {DEDUCTION: "output", ABDUCTION: "input", INDUCTION: "python"}

_RULES = (
    "The program defines a function f that takes at least one argument and returns plain data. It "
    "should keep track of some state over several steps, and always give the same result: no "
    "randomness, clocks, files, processes or printing. Arguments are Python literals, separated by "
    "commas."
)
_AIMS = {
    DEDUCTION: "whose output is hard to work out from its input",
    ABDUCTION: "whose input is hard to work out from its output",
}
# A program, two inputs with their outputs, and a hint.
_EXAMPLES = (
    ("def f(x):\n    return x + 4", (("3", "7"), ("10", "14")), "It adds a number."),
    ("def f(s):\n    return s * 2", (("'ab'", "'abab'"), ("'k'", "'kk'")), "It repeats text."),
    ("def f(a, b):\n    return a * b", (("2, 5", "10"), ("3, 3", "9")), "It multiplies."),
)


def arguments(check: Check) -> str:
    return check.given.removeprefix("f(").removesuffix(")")


def proposal(program: str, given: str) -> str:
    return f"{block(program)}\n{block(given, 'input')}"


def puzzle(kind: str, program: str, shown: Sequence[Check], hint: str = "") -> str:
    """Returns what the solver reads, which for induction leaves the program out."""
    if kind == DEDUCTION:
        return f"{block(program)}\nWhat does {shown[0].given} return?"
    if kind == ABDUCTION:
        return f"{block(program)}\nWhich arguments make f return {shown[0].expected}?"
    pairs = "\n".join(f"{check.given} == {check.expected}" for check in shown)
    return f"{hint}\n{pairs}\nWrite f."


def program_prompt(style: str, kind: str, earlier: Sequence[str]) -> Prompt:
    if style == "paper":
        return Prompt(
            f"Write a Python program and one input for it, {_AIMS[kind]}. {_RULES} Plan it first. "
            "End with the program in a block labelled python, and the arguments in one labelled "
            "input.",
            "\n\n".join(["Make it unlike these:", *earlier]),
        )
    request = "Write another function f, and an input for it."
    shown = [*(proposal(code, pairs[0][0]) for code, pairs, _ in _EXAMPLES), *earlier]
    form = (_opening("python"), *_line("input"))
    return Prompt(
        "You invent short Python puzzles.", request, tuple((request, s) for s in shown), form
    )


def inputs_prompt(style: str, program: str, count: int) -> Prompt:
    if style == "paper":
        return Prompt(
            f"Choose {count} inputs for f that give varied outputs, so that a reader could work f "
            "out from half of them. Plan first. End with a block labelled input, with the literal "
            "arguments of one call on each line, and a block labelled hint, which helps without "
            "giving any code.",
            block(program),
        )
    examples = tuple(
        (
            block(code),
            block("\n".join(given for given, _ in pairs), "input") + "\n" + block(hint, "hint"),
        )
        for code, pairs, hint in _EXAMPLES
    )
    lines = (Blank("" if n else f"{FENCE}input\n", ("\n",)) for n in range(count))
    form = (*lines, Blank(f"{FENCE}\n{FENCE}hint\n", ("\n",)), Blank(FENCE, None))
    return Prompt("You give inputs for a function, and a hint.", block(program), examples, form)


def solver_prompt(style: str, kind: str, text: str) -> Prompt:
    label = ANSWER_LABELS[kind]
    if style == "paper":
        answer = "the whole program" if kind == INDUCTION else "Python literals only"
        return Prompt(f"Reason step by step. End with a block labelled {label}: {answer}.", text)
    examples = []
    for code, pairs, hint in _EXAMPLES:
        checks = [Check("call", f"f({given})", value) for given, value in pairs]
        answer = {DEDUCTION: pairs[0][1], ABDUCTION: pairs[0][0], INDUCTION: code}[kind]
        examples.append((puzzle(kind, code, checks, hint), block(answer, label)))
    form = (_opening(label),)
    return Prompt("You solve short Python puzzles.", text, tuple(examples), form)


def _opening(label: str) -> Blank:
    return Blank(f"{FENCE}{label}\n", (FENCE,))


def _line(label: str) -> tuple[Blank, Blank]:
    return Blank(f"\n{FENCE}{label}\n", ("\n",)), Blank(FENCE, None)
