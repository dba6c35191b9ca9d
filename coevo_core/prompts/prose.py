"""Prompts for tasks that are answered in prose: to do one, to set one, and to say what is good."""

from collections.abc import Sequence

from coevo_core.grading.questions import CLOSE, OPEN
from coevo_core.grading.tags import last_tagged
from coevo_core.grading.thinking import after_thinking
from coevo_core.prompting import Blank, Prompt
from coevo_core.prompts.reading import EXAMPLES, Example, searching
from coevo_core.tools import FENCE, Toolbox

_IN_TURNS = "Begin each turn with your reasoning, between <reasoning> and </reasoning>."
# A task on each example's passage, a good answer, and the points that it should make.
_TASKS = (
    (
        "Describe the course of the Danube.",
        "It rises in the Black Forest, passes Vienna and ends in the Black Sea.",
        ("the Black Forest", "Vienna", "the Black Sea"),
    ),
    (
        "Summarise the making of the Suez Canal.",
        "Its 193 kilometres took ten years to dig, and it opened in 1869.",
        ("ten years of digging", "the year 1869", "its length"),
    ),
)
CHECKABLE = (
    'Use no commas. / Use fewer than 50 words. / Use at least 50 words. / Include the word "X". / '
    'Do not use the word "X". / Write in lowercase. / Write in capitals. / Give exactly 3 bullet '
    'points. / End with "X". / Wrap it in double quotes.'
)
_CONSTRAINED = {
    "hard": (
        (
            "Describe a bridge.",
            ("Use no commas.", 'Include the word "stone".', "Use fewer than 30 words."),
        ),
        (
            "Praise a cook.",
            ("Use at least 15 words.", 'Do not use the word "good".', "Write in lowercase."),
        ),
        (
            "Explain a clock.",
            ('Include the word "hour".', "Use fewer than 20 words.", "Use no commas."),
        ),
    ),
    "soft": (
        (
            "Describe a bridge.",
            (
                "Be cheerful.",
                "Write for a child.",
                "Mention a sound.",
                "Ask a question.",
                "Be brief.",
            ),
        ),
        (
            "Praise a cook.",
            (
                "Be formal.",
                "Name a dish.",
                "Speak as a guest.",
                "Mention a smell.",
                "End with thanks.",
            ),
        ),
    ),
}


def read_prose(reply: str) -> str | None:
    """What the answer tags hold, closed or not, or else all that follows the last search."""
    reply = after_thinking(reply)
    return (
        last_tagged(reply, "answer")
        or (
            reply.rpartition("<answer>")[2] if "<answer>" in reply else _after_searches(reply)
        ).strip()
        or None
    )


def plain_prompt(style: str, task: str) -> Prompt:
    return Prompt("Do as you are asked, and keep to every instruction.", task)


def writer_prompt(style: str, task: str, toolbox: Toolbox | None = None) -> Prompt:
    if style == "paper":
        system = (
            f"Do as you are asked. {_IN_TURNS} End with your reply, between <answer> and </answer>."
        )
        return Prompt(system, task, toolbox=toolbox)
    if not toolbox:
        return plain_prompt(style, task)
    examples = tuple(
        (
            asked,
            f"{_researched(one)}<answer>{answer}</answer>",
        )
        for one, (asked, answer, _) in zip(EXAMPLES, _TASKS, strict=False)
    )
    return Prompt("You look a subject up, and write about it.", task, examples, toolbox=toolbox)


def task_prompt(style: str, passage: str, kind: str, searches: int, toolbox: Toolbox) -> Prompt:
    def request(text: str, wanted: str, count: int) -> str:
        return f"Passage: {text}\n\nKind of task: {wanted}\nSearches: {count}"

    if style == "paper":
        return Prompt(
            "Starting from the passage, make exactly as many searches as you are told, each led by "
            f"the last. {_IN_TURNS} Then set a task of the given kind, between {OPEN} and {CLOSE}. "
            "It needs facts from every search, names its subjects in full, gives no answer away, "
            "and says what form the reply should take.",
            request(passage, kind, searches),
            toolbox=toolbox,
        )
    examples = tuple(
        (
            request(one.passage, wanted, 1),
            f"{_researched(one)}{OPEN}\n{asked}\n{CLOSE}",
        )
        for one, (asked, _, _), wanted in zip(
            EXAMPLES, _TASKS, ("long answer", "summary"), strict=False
        )
    )
    system = "You set a writing task on the subject of a passage."
    return Prompt(system, request(passage, kind, searches), examples, toolbox=toolbox)


def rubric_prompt(style: str, task: str, sources: str) -> Prompt:
    asked = f"Sources: {sources}\n\nTask: {task}"
    if style == "paper":
        return Prompt(
            "Write 3 to 5 criteria for a good reply to the task, from the sources. Each is one "
            "requirement of this task that can be checked, in at most 25 words. Put them one to a "
            "line between <criteria> and </criteria>.",
            asked,
        )
    examples = tuple(
        (
            f"Sources: {one.passage}\n\nTask: {shown}",
            _listed("criteria", [f"It mentions {p}." for p in points]),
        )
        for one, (shown, _, points) in zip(EXAMPLES, _TASKS, strict=False)
    )
    return Prompt("You list what a good reply must say.", asked, examples, _lines("criteria", 3))


def constraint_prompt(style: str, task: str, kind: str, count: int) -> Prompt:
    """`kind` is hard, for constraints that a rule can check, or soft."""
    if style == "paper":
        kinds = {
            "soft": "They may be of content, tone, style, audience, role, format or length.",
            "hard": f"Take each from another of these patterns, word for word: {CHECKABLE}",
        }
        return Prompt(
            f"Add {count} constraints to the prompt, and do not rewrite it. Each asks for one "
            f"thing, and none contradicts another. {kinds[kind]} Reason between <reasoning> and "
            "</reasoning>, then list one to a line between <constraints> and </constraints>.",
            task,
        )
    examples = tuple(
        (shown, _listed("constraints", own[:count])) for shown, own in _CONSTRAINED[kind]
    )
    return Prompt("You add constraints to a prompt.", task, examples, _lines("constraints", count))


def _after_searches(reply: str) -> str:
    _, searched, rest = reply.rpartition(f"{FENCE}output\n")
    return rest.partition(f"{FENCE}\n")[2] if searched else reply


def _researched(example: Example) -> str:
    found = searching(example.query, example.passage)
    return f"<reasoning>I search.</reasoning>\n{found}<reasoning>Now I write.</reasoning>\n"


def _listed(tag: str, entries: Sequence[str]) -> str:
    return "\n".join([f"<{tag}>", *(f"- {entry}" for entry in entries), f"</{tag}>"])


def _lines(tag: str, count: int) -> tuple[Blank, ...]:
    leads = [f"<{tag}>\n-", *"-" * (count - 1)]
    return (*(Blank(lead, ("\n",)) for lead in leads), Blank(f"</{tag}>", None))
