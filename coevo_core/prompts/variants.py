"""Prompts for making a new question out of an old one, and for planning, in both styles."""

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
        return Prompt(f"{task} End your reply like this:\n\n{TAGGED}{box}", _request(old))
    closing = Blank(f"{CLOSE}\n\\boxed{{", ("}", "\n")) if with_answer else Blank(CLOSE, None)
    replies = [
        f"{OPEN}\n{new}\n{CLOSE}" + f"\n\\boxed{{{answer}}}" * with_answer
        for _, _, new, answer, _ in EXAMPLES
    ]
    return _by_examples(old, replies, (Blank(f"{OPEN}\n", ("\n",)), closing))


def explained_variant_prompt(style: str, old: str) -> Prompt:
    """The reply says how its question differs, and ends with the concepts that it needs."""
    if style == "paper":
        task = (
            "You are shown a maths problem. Write a new one that rests on different concepts, "
            "and has one number or expression as its answer. Reply like this:\n\n"
            f"<idea>how your problem differs in concept</idea>\n{TAGGED}\n"
            "<concepts>up to three concepts that it needs</concepts>"
        )
        return Prompt(task, _request(old))
    replies = [
        f"<idea>\n{idea}\n</idea>\n{OPEN}\n{new}\n{CLOSE}\n<concepts>{concept}</concepts>"
        for _, idea, new, _, concept in EXAMPLES
    ]
    form = (
        Blank("<idea>\n", ("\n",)),
        Blank(f"</idea>\n{OPEN}\n", ("\n",)),
        Blank(f"{CLOSE}\n<concepts>", ("</concepts>", "\n")),
    )
    return _by_examples(old, replies, form)


def plan_prompt(style: str, question: str) -> Prompt:
    task = "Write a plan for solving the problem, step by step, and do not solve it."
    if style == "paper":
        return Prompt(f"{task} Put the plan between <plan> and </plan>.", question)
    plans = (
        "Divide the sweets by the friends.",
        "Multiply the pens by the price.",
        "Add the pages.",
    )
    examples = tuple(
        (e[2], f"<plan>{plan}</plan>") for e, plan in zip(EXAMPLES, plans, strict=True)
    )
    return Prompt(task, question, examples, (Blank("<plan>", ("</plan>", "\n")),))


def _by_examples(old: str | None, replies: Sequence[str], form: tuple[Blank, ...]) -> Prompt:
    requests = [_request(example[0]) for example in EXAMPLES]
    return Prompt(SHORT_TASK, _request(old), tuple(zip(requests, replies, strict=True)), form)


def _request(old: str | None) -> str:
    return f"Old problem: {old}\nWrite a new problem." if old else "Write a new problem."
