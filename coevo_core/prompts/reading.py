"""Prompts for short questions on a text: to answer one, and to write one from a passage."""

from typing import NamedTuple

from coevo_core.data.items import CHOOSE, with_choices
from coevo_core.grading.questions import CLOSE, OPEN
from coevo_core.prompting import Blank, Prompt
from coevo_core.tools import FENCE, Toolbox, output_block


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
# A small challenger asks only the kinds of question that it has seen.
_MORE_KINDS = (
    (
        "In 1928 Alexander Fleming noticed that a mould had killed the bacteria in a dish.",
        "Who noticed in 1928 that a mould had killed bacteria?",
        "Alexander Fleming",
    ),
    (
        "The human heart has four chambers, and its valves keep blood from flowing backwards.",
        "How many chambers does the human heart have?",
        "four",
    ),
    (
        "Many farms of Oklahoma were given up after years of drought, and their owners went west.",
        "What made the owners of Oklahoma's farms give them up?",
        "years of drought",
    ),
)
_BOX = Blank("\\boxed{", ("}", "\n"))
_ALONE = (
    "It must stand alone, for whoever answers it has not seen the passage: name its subject, and "
    "never mention the text. Its answer is a number, an expression or at most three words."
)
_LAYOUT = f" Think, then put it between {OPEN} and {CLOSE}, and its answer in \\boxed{{}}."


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


def chain_prompt(style: str, passage: str, hops: int, toolbox: Toolbox) -> Prompt:
    """For a question that takes that many steps, of which all but the first are searches."""

    def request(text: str, count: int) -> str:
        return f"Passage: {text}\n\nSearches: {count - 1}"

    def ending(question: str, answer: str) -> str:
        picked = f"<reasoning>Answer: {answer}</reasoning>"
        return f"{picked}\n{OPEN}\n{question}\n{CLOSE}\n\\boxed{{{answer}}}"

    if style == "paper":
        return Prompt(
            "Pick something that the passage names, and follow a chain of facts from it with "
            "exactly as many searches as you are told. Begin each turn by reasoning, between "
            "<reasoning> and </reasoning>. Then write a question that names only the chain's first "
            f"link, and whose one short answer is its last. Put it between {OPEN} and {CLOSE}, and "
            "the answer in \\boxed{}.",
            request(passage, hops),
            toolbox=toolbox,
        )
    river, *others = EXAMPLES
    looked_up = "<reasoning>I look up Vienna.</reasoning>\n" + searching(
        "Vienna", "Vienna is the capital of Austria."
    )
    chained = ending("Which country's capital lies on the Danube?", "Austria")
    single = (*((one.passage, one.question, one.answer) for one in others), *_MORE_KINDS)
    examples = (
        (request(river.passage, 2), looked_up + chained),
        *((request(text, 1), ending(*asked)) for text, *asked in single),
    )
    system = "You write a question on a passage, and its short answer."
    return Prompt(system, request(passage, hops), examples, toolbox=toolbox)
