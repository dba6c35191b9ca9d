"""Maths, and any other questions whose short answer goes in a box."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import ClassVar

from coevo_core.grading.accepted import accepted_by
from coevo_core.grading.answers import final_answer, last_box
from coevo_core.grading.code_blocks import read_program
from coevo_core.grading.questions import CLOSE, OPEN
from coevo_core.grading.tags import box_format
from coevo_core.prompting import Blank, Prompt
from coevo_core.records import ANSWER, HeldOut, PoolEntry
from coevo_core.sampling.policy import Policy
from coevo_core.sampling.reply import Reply
from coevo_core.sandbox.runner import Program
from coevo_core.task.base import Grade, Task, Text
from coevo_core.task.code import block, execute
from coevo_core.task.variants import variant_prompt
from coevo_core.tools import Toolbox, output_block

# A topic, a question, its working and its answer. Small models imitate what they cannot be told,
# so each step gives its reason first: a bare "He starts with 9 + 14" gets copied into any story.
EXAMPLES = (
    (
        "toy cars",
        "Lee owns 23 toy cars and loses 6. How many cars does he have?",
        "He loses 6, so he has 23 - 6 = 17.",
        "17",
    ),
    (
        "shopping",
        "Mia buys 4 pens at $3 each and pays with $20. What is her change?",
        "Each pen is 3, so they cost 4 * 3 = 12. She pays 20, so her change is 20 - 12 = 8.",
        "8",
    ),
    (
        "reading",
        "Ana read 14 pages yesterday and 9 today. How many pages did she read?",
        "We need the total, so she read 14 + 9 = 23.",
        "23",
    ),
    (
        "sharing",
        "Sam shares 18 sweets equally between 3 friends. How many does each get?",
        "They are shared equally, so each gets 18 / 3 = 6.",
        "6",
    ),
)
PROGRAMS = (
    "# He loses 6.\nprint(23 - 6)",
    "# She pays 20, and 4 pens cost 3 each.\nprint(20 - 4 * 3)",
    "# We need the total.\nprint(14 + 9)",
    "# They are shared equally.\nprint(18 // 3)",
)
LONGEST_OUTPUT = 100  # characters
LAYOUT = (
    "Reply with the problem and its answer and nothing else, laid out like this:\n\n"
    f"{OPEN}\nthe complete statement of the problem\n{CLOSE}\n\n\\boxed{{its final answer}}"
)


class Maths(Task):
    name, kind = "maths", ANSWER
    offers: ClassVar[tuple[str, ...]] = ("votes", "checker", "replies", "questions", "variants")
    offers += ("reasoning", "working", "arithmetic")
    given_set, test_set = "starter_problems", "word_problems"
    recipe, recipe_for_data = "r_zero", "checked_working"
    right_if = "its final answer equals the expected one"

    def prompt(self, question: str) -> Prompt:
        return solver_prompt(self.style, question)

    def read(self, reply: Text) -> str | None:
        return last_box(reply.text)

    def format(self, reply: Text) -> float:
        return box_format(reply.text)

    async def grade(self, item: HeldOut, reply: Reply, judge: Callable[[], Policy]) -> Grade:
        lenient = final_answer(reply.text) if (answer := self.read(reply)) is None else answer
        return Grade(answer, lenient, lenient is not None and self.same(lenient, item.answer))

    def ideal_reply(self, label: str) -> str:
        return f"The answer is \\boxed{{{accepted_by(label)[0]}}}."

    def demonstration(self, question: PoolEntry) -> str:
        working = (question.solution or "").partition("####")[0].strip()
        closing = "" if last_box(working) else self.ideal_reply(question.label or "")
        return f"{working} {closing}".strip()

    def question_prompt(self, topic: str | None = None, examples: Sequence[str] = ()) -> Prompt:
        return challenger_prompt(self.style, topic, examples)

    def variant_prompt(self, instruction: str, old: str, with_answer: bool = False) -> Prompt:
        return variant_prompt(self.style, instruction, old, with_answer)


async def with_printed_answer(task: Task, reply: Reply, prelude: str = "") -> Reply:
    """Runs the reply's program in the sandbox, and adds its last line of output as the answer."""
    if not (program := read_program(reply.text)):
        return reply
    (ran,) = await execute(task.settings.sandbox, [Program(prelude + program)])
    printed = "" if ran.error else ran.output.strip().rpartition("\n")[2][:LONGEST_OUTPUT]
    return replace(reply, text=f"{reply.text}\n{task.ideal_reply(printed)}") if printed else reply


def challenger_prompt(style: str, topic: str | None = None, examples: Sequence[str] = ()) -> Prompt:
    """A topic, or the user's example questions, takes the place of maths."""
    return (_by_examples if style == "examples" else _by_instructions)(topic, examples)


def _by_examples(topic: str | None, examples: Sequence[str]) -> Prompt:
    system = "You write short maths word problems that have one number as their answer."
    request = "Write a new maths word problem"
    shown = [(about, question, answer) for about, question, _, answer in EXAMPLES]
    if examples:
        system = "You write short questions that are all of one kind."
        request = "Write another question of the same kind"
        # A question ends at the end of its line. With no box to imitate, the model writes none.
        shown = [(topic or "", " ".join(text.split()), "?") for text in examples]

    def asking(about: str) -> str:
        return f"{request}, about {about}." if topic else f"{request}."

    return Prompt(
        system=system,
        user=asking(topic or ""),
        examples=tuple(
            (asking(about), f"{OPEN}\n{question}\n{CLOSE}\n\\boxed{{{answer}}}")
            for about, question, answer in shown
        ),
        form=(Blank(f"{OPEN}\n", ("\n",)), Blank(f"{CLOSE}\n\\boxed{{", ("}", "\n"))),
    )


def _by_instructions(topic: str | None, examples: Sequence[str]) -> Prompt:
    task = (
        "You set problems for mathematics competitions. Invent one problem of your own, from "
        "any branch of mathematics. Fewer than 30% of strong school students should be able "
        "to solve it, and it should not resemble a well-known problem. "
    )
    if topic or examples:
        about = f" about {topic}" if topic else ""
        task = f"You set hard problems{about}. Invent one of your own that has one short answer. "
    if examples:
        task += "Make it of the same kind as these, and copy none:\n\n" + "".join(
            f"- {text}\n\n" for text in examples
        )
    return Prompt(task + LAYOUT, "Set one new and difficult problem now, in exactly that layout.")


def solver_prompt(style: str, question: str) -> Prompt:
    examples = tuple(
        (shown, f"{working} The answer is \\boxed{{{answer}}}.")
        for _, shown, working, answer in EXAMPLES
    )
    return Prompt(
        system="Work through the problem one step at a time, and end with the answer in \\boxed{}.",
        user=question,
        examples=examples if style == "examples" else (),
    )


def tool_prompt(style: str, question: str, toolbox: Toolbox) -> Prompt:
    """By examples, it is the plain prompt with each working turned into a program."""
    plain = solver_prompt(style, question)
    examples = tuple(
        (asked, f"{block(program)}\n{output_block(answer)}The answer is \\boxed{{{answer}}}.")
        for (_, asked, _, answer), program in zip(EXAMPLES, PROGRAMS, strict=True)
    )
    return replace(plain, examples=examples if plain.examples else (), toolbox=toolbox)
