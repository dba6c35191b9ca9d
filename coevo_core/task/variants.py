"""Prompts for making a new maths question out of an old one, in both styles."""

from collections.abc import Sequence

from coevo_core.grading.questions import CLOSE, OPEN
from coevo_core.prompting import Blank, Prompt

# An old question, what changes, the new question, its answer and its concept.
EXAMPLES = (
    (
        "Lee owns 23 toy cars and loses 6. How many cars does he have?",
        "Share instead of losing.",
        "Sam shares 18 sweets equally between 3 friends. How many does each get?",
        "6",
        "division",
    ),
    (
        "What is 4 times 3?",
        "Put it in a shop.",
        "Mia buys 5 pens at $3 each. How much does she pay?",
        "15",
        "multiplication",
    ),
    (
        "A tree has 12 pears and 5 fall. How many stay?",
        "Add instead of taking away.",
        "Ana read 14 pages yesterday and 9 today. How many pages did she read?",
        "23",
        "addition",
    ),
)
TAGGED = f"{OPEN}\nthe complete statement of the new problem\n{CLOSE}"
SHORT_TASK = "You write short maths word problems that have one number as their answer."


def variant_prompt(style: str, task: str, old: str | None, with_answer: bool = False) -> Prompt:
    """`task` instructs a model that can follow it. With no `old` question, it starts afresh."""
    if style == "paper":
        box = "\n\n\\boxed{its final answer}" * with_answer
        return Prompt(f"{task} End your reply like this:\n\n{TAGGED}{box}", variant_request(old))
    closing = Blank(f"{CLOSE}\n\\boxed{{", ("}", "\n")) if with_answer else Blank(CLOSE, None)
    replies = [
        f"{OPEN}\n{new}\n{CLOSE}" + f"\n\\boxed{{{answer}}}" * with_answer
        for _, _, new, answer, _ in EXAMPLES
    ]
    return by_examples(old, replies, (Blank(f"{OPEN}\n", ("\n",)), closing))


def by_examples(old: str | None, replies: Sequence[str], form: tuple[Blank, ...]) -> Prompt:
    requests = [variant_request(example[0]) for example in EXAMPLES]
    return Prompt(
        SHORT_TASK, variant_request(old), tuple(zip(requests, replies, strict=True)), form
    )


def variant_request(old: str | None) -> str:
    return f"Old problem: {old}\nWrite a new problem." if old else "Write a new problem."
