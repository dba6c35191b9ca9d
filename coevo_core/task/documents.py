"""Short questions on a text, which the solver answers from memory, a passage or a search."""

import random
from collections.abc import Callable, Sequence
from typing import NamedTuple

from coevo_core.data.choices import LETTERS
from coevo_core.data.items import CHOOSE, with_choices
from coevo_core.grading.accepted import accepted_by
from coevo_core.grading.questions import CLOSE, OPEN, Parsed, text_key
from coevo_core.grading.short_answers import find_short, overlap, read_short
from coevo_core.grading.squad import squad_scores
from coevo_core.judging.rulings import read_list
from coevo_core.prompting import Blank, Prompt
from coevo_core.records import TEXT, HeldOut
from coevo_core.sampling.policy import Policy
from coevo_core.sampling.reply import Reply
from coevo_core.task.base import Grade, Task, Text
from coevo_core.tools import FENCE, Toolbox, output_block

FEWEST_CHOICES, MOST_CHOICES = 4, 8


class Example(NamedTuple):
    passage: str
    question: str
    answer: str
    wrong: tuple[str, ...]
    query: str


EXAMPLES = (
    Example(
        "The Danube rises in the Black Forest. It passes Vienna and ends in the Black Sea.",
        "Where does the Danube rise?",
        "the Black Forest",
        ("the Urals", "Lake Geneva", "the Pyrenees"),
        "where the Danube rises",
    ),
    Example(
        "The Suez Canal took ten years to dig. It opened in 1869 and is 193 kilometres long.",
        "In which year did the Suez Canal open?",
        "1869",
        ("1805", "1914", "1956"),
        "year the Suez Canal opened",
    ),
    Example(
        "Bronze is made by melting copper with tin. It is harder than either metal.",
        "Which metal is added to copper to make bronze?",
        "tin",
        ("zinc", "lead", "silver"),
        "metal added to copper to make bronze",
    ),
)
_BOX = Blank("\\boxed{", ("}", "\n"))
_ALONE = (
    "It must stand alone, for whoever answers it has not seen the passage: name its subject, and "
    "never mention the text. Its answer is a number, an expression or at most three words."
)
_LAYOUT = f" Think, then put it between {OPEN} and {CLOSE}, and its answer in \\boxed{{}}."


class Documents(Task):
    name, kind = "documents", TEXT
    offers = ("votes", "checker", "replies", "passages")
    given_set = "almanac_questions"
    flags = {"data": "corpus.path"}
    recipe = "self_evolution"
    right_if = "its short answer matches an accepted one"

    def prompt(self, question: str) -> Prompt:
        return answer_prompt(self.style, question)

    def read(self, reply: Text) -> str | None:
        return read_short(reply.text)

    async def grade(self, item: HeldOut, reply: Reply, judge: Callable[[], Policy]) -> Grade:
        found = find_short(reply.text)
        credit = overlap(found, item.answer)
        if item.passage and item.document:  # as SQuAD is laid out
            credit |= squad_scores(found, item.answer)
        is_right = found is not None and self.same(found, item.answer)
        return Grade(self.read(reply), found, is_right, credit=credit)

    def ideal_reply(self, label: str) -> str:
        return f"\\boxed{{{accepted_by(label)[0]}}}"

    def parse(self, reply: Reply, shown: Sequence[str], needs_answer: bool) -> Parsed:
        parsed = super().parse(reply, shown, needs_answer)
        if parsed.problem or not needs_answer:
            return parsed
        return _with_answer(parsed.text, reply.text.rpartition(CLOSE)[2])


def with_passage(passage: str, question: str) -> str:
    return f"Passage: {passage}\n\nQuestion: {question}"


def searching(query: str, result: str) -> str:
    return f"{FENCE}search\n{query}\n{FENCE}\n{output_block(result)}"


def answer_prompt(
    style: str, question: str, passage: str | None = None, toolbox: Toolbox | None = None
) -> Prompt:
    asked = with_passage(passage, question) if passage else question
    if style == "paper":
        return Prompt(
            "Answer the question. Reason one step at a time, and end with the answer in "
            "\\boxed{}, in as few words as will do.",
            asked,
            toolbox=toolbox,
        )
    examples = []
    for place, one in enumerate(EXAMPLES):
        shown, answer = one.question, one.answer
        if question.endswith(CHOOSE):
            choices = [*one.wrong[: (place + 1) % 3], answer, *one.wrong[(place + 1) % 3 :]]
            shown, answer = with_choices(shown, choices), "BCA"[place]
        looked_up = searching(one.query, one.passage) if toolbox else ""
        shown = with_passage(one.passage, shown) if passage else shown
        examples.append((shown, f"{looked_up}\\boxed{{{answer}}}"))
    form = (Blank(),) if toolbox else (_BOX,)
    return Prompt("You answer a question in a few words.", asked, tuple(examples), form, toolbox)


def setter_prompt(style: str, passage: str, aim: str = "hard", choices: str = "never") -> Prompt:
    """`choices` is never, always, or free for the writer to choose, which examples cannot show."""
    if style == "paper":
        wrong = "add 3 to 7 plausible wrong answers, one to a line, between <wrong> and </wrong>."
        more = {"always": f" Then {wrong}", "free": f" If it suits multiple choice, {wrong}"}
        return Prompt(
            f"Write one question that combines several facts of the passage. {_ALONE}{_LAYOUT}"
            + more.get(choices, ""),
            f"Passage: {passage}\n\nMake it {aim}.",
        )
    has_choices = choices == "always"
    examples = tuple(
        (
            f"Passage: {one.passage}\n\nMake it {aim}.",
            f"{OPEN}\n{one.question}\n{CLOSE}\n\\boxed{{{one.answer}}}"
            + "\n".join(["", "<wrong>", *one.wrong, "</wrong>"]) * has_choices,
        )
        for one in EXAMPLES
    )
    line = ("\n",)
    form = (
        Blank(f"{OPEN}\n", line),
        Blank(f"{CLOSE}\n\\boxed{{", line if has_choices else _BOX.ends),
    )
    wrongs = (Blank("<wrong>\n", line), Blank("", line), Blank("", line), Blank("</wrong>", None))
    system = "You write a question on a passage, and its short answer."
    return Prompt(
        system, f"Passage: {passage}\n\nMake it {aim}.", examples, form + wrongs * has_choices
    )


def _with_answer(text: str, rest: str) -> Parsed:
    """With wrong answers it is multiple choice. We shuffle them, so no place gives it away."""
    answer = " ".join((read_short(rest) or "").split())
    wrong = [one for one in read_list(rest, "wrong") if text_key(one) != text_key(answer)]
    if not (answer and wrong):
        return Parsed(text, answer or None, None if answer else "no_boxed_answer")
    choices = [answer, *wrong][:MOST_CHOICES]
    random.Random(text).shuffle(choices)
    problem = "too_few_choices" if len(choices) < FEWEST_CHOICES else None
    return Parsed(with_choices(text, choices), LETTERS[choices.index(answer)], problem)
