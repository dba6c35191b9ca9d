"""Tasks that are answered in prose: instructions with rules, and open tasks with rubrics."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from statistics import fmean

from coevo_core.config import fields
from coevo_core.corpus.facts import sentences
from coevo_core.data.cells import Cells
from coevo_core.data.columns import ANSWERS_OPTIONAL, RUBRIC_MARKS, Names
from coevo_core.data.open_items import rubric_item
from coevo_core.data.sources import load_items
from coevo_core.errors import InputError
from coevo_core.grading.instructions import Rule, follows
from coevo_core.grading.tags import last_tagged
from coevo_core.grading.thinking import after_thinking
from coevo_core.judging.prompts import claim_prompt
from coevo_core.judging.ratings import MIDDLE
from coevo_core.judging.rulings import read_ruling, rubric_claims, ruling_of
from coevo_core.prompting import Blank, Prompt
from coevo_core.records import INSTRUCTIONS, RUBRIC, HeldOut, Item
from coevo_core.sampling.policy import Policy
from coevo_core.sampling.protocol import Decoding
from coevo_core.sampling.reply import Reply
from coevo_core.scheduler import gather
from coevo_core.task.base import Grade, Labelled, Task, Text
from coevo_core.task.chat import turns_of
from coevo_core.task.documents import EXAMPLES, Example, searching
from coevo_core.tools import FENCE, Toolbox
from coevo_core.training.rollouts import Reward

JUDGING = Decoding(temperature=0.01)  # next to greedy
ON_TASK = "The reply does what the task asks."
IN_TURNS = "Begin each turn with your reasoning, between <reasoning> and </reasoning>."
# A task on each example's passage, a good answer, and the points that it should make.
WRITINGS = (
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


class _Prose(Task):
    def prompt(self, question: str) -> Prompt:
        return plain_prompt(question)

    def read(self, reply: Text) -> str | None:
        return read_prose(reply.text)

    def same(self, one: str, other: str) -> bool:
        return one == other


class Instructions(_Prose):
    name, kind = "instructions", INSTRUCTIONS
    offers = ("checker", "constraints")
    test_set = "instructions"
    recipe = "seif"
    right_if = "it obeys every rule of its instruction"

    async def check(self, question: Labelled, reply: Text) -> Reward:
        met = _obeyed(answer := self.read(reply), question.label or "", loosely=False)
        parts = {"match": fmean(met), "format": float(answer is not None)}
        said = f"It keeps {sum(met)} of the {len(met)} rules."
        return Reward(parts["match"], parts, label=question.label, feedback=said)

    async def grade(self, item: HeldOut, reply: Reply, judge: Callable[[], Policy]) -> Grade:
        """The lenient grade is IFEval's loose reading."""

        def graded(loosely: bool) -> Grade:
            met = _obeyed(text := self.read(reply), item.answer, loosely)
            return Grade(text, text, all(met), credit={"constraints": fmean(met)})

        return graded(loosely=True)._replace(strict=graded(loosely=False))


class Wanted(fields.Section):
    good: fields.Text | None = fields.setting(
        None, "what a good reply is like; a sentence is a criterion", shown=True
    )


class Open(_Prose):
    name, kind = "open", RUBRIC
    offers = ("passages", "rubrics")
    test_set = "rubric_tasks"
    recipe = "scope"
    right_if = "a judge model finds that it meets every criterion"
    schema, section = Wanted, "rubric"

    @classmethod
    def best_recipe(cls, flags: Mapping[str, str]) -> str:
        """A folder holds documents, and a file prompts."""
        return "dr_tulu" if "good" in flags or Path(flags.get("data", "")).is_file() else cls.recipe

    @property
    def flags(self) -> Mapping[str, str]:  # type: ignore[override]
        own = {"good": "rubric.good", "judge": "judge.model", "judge_server": "judge.server"}
        return own | {"data": "given.source" if self._has_prompts else "corpus.path"}

    def assignments(self, flags: Mapping[str, str]) -> list[str]:
        """The judge of the training also grades the test, which the small base model could not."""
        keys = {"judge": "eval.judge_model", "judge_server": "eval.judge_server"}
        tested = [f"{key}={flags[flag]}" for flag, key in keys.items() if flag in flags]
        return [*super().assignments(flags), *tested]

    def load(self, source: str, names: Names, *, quiet: bool = False) -> list[Item]:
        """Gives each prompt the criteria of its own row, and those of `rubric.good`."""
        if not self._has_prompts:
            return super().load(source, names, quiet=quiet)
        good = sentences(self.settings.rubric.good or "")

        def read(cells: Cells) -> Item:
            if cells.get(*RUBRIC_MARKS):
                return replace(rubric_item(cells), solution=_pair_in(cells))
            if not good:
                raise InputError(
                    "it has no rubric. Say what a good reply is like, in --good or rubric.good"
                )
            return Item(cells.id, cells.question, "", _pair_in(cells))

        def judged(item: Item) -> Item:
            own = criteria_in(item.answer) if item.kind == RUBRIC else []
            criteria = dict.fromkeys([*own, *[ON_TASK] * (not own), *good])
            label = json.dumps([*criteria], ensure_ascii=False)
            return Item(item.id, item.question, label, item.solution, RUBRIC)

        items = load_items(source, {**names, **ANSWERS_OPTIONAL}, quiet=quiet, read=read)
        return [*map(judged, items)]

    @property
    def _has_prompts(self) -> bool:
        return "given" in type(self.settings).model_fields

    async def grade(self, item: HeldOut, reply: Reply, judge: Callable[[], Policy]) -> Grade:
        """A reply is right if it more likely than not meets every criterion."""
        claims = rubric_claims(item.item_id, item.question, text := self.read(reply), item.answer)
        said = await gather(judge().reply(claim_prompt(self.style, c), JUDGING) for c in claims)
        rulings = [ruling_of([one]) for one in said]
        met = [ruling.value for ruling in rulings] or [0.0]  # an unreadable one counts as no
        error = next((ruling.error for ruling in rulings if ruling.error), None)
        verdicts = [
            {"criterion": claim.criterion, "reply": one.text, "score": read_ruling(one)}
            for claim, one in zip(claims, said, strict=True)
        ]
        credit = {"rubric": fmean(met)}
        return Grade(text, text, min(met) > MIDDLE, error, credit, None, json.dumps(verdicts))


def criteria_in(label: str | None) -> list[str]:
    return json.loads(label or "[]")


def _pair_in(cells: Cells) -> str:
    """Returns the JSON of a row's chosen and rejected reply, if it has both."""
    texts = [turns_of(cells.get(name), name)[-1][1] for name in ("chosen", "rejected")]
    return json.dumps(texts, ensure_ascii=False) if all(texts) else ""


def _obeyed(text: str | None, rules: str, loosely: bool) -> list[bool]:
    return [follows(text or "", Rule(*rule), loosely) for rule in json.loads(rules)]


def read_prose(reply: str) -> str | None:
    """Returns what the answer tags hold, closed or not, or else all after the last search."""
    reply = after_thinking(reply)
    return (
        last_tagged(reply, "answer")
        or (
            reply.rpartition("<answer>")[2] if "<answer>" in reply else _after_searches(reply)
        ).strip()
        or None
    )


def plain_prompt(task: str) -> Prompt:
    return Prompt("Do as you are asked, and keep to every instruction.", task)


def writer_prompt(style: str, task: str, toolbox: Toolbox | None = None) -> Prompt:
    if style == "paper":
        system = (
            f"Do as you are asked. {IN_TURNS} End with your reply, between <answer> and </answer>."
        )
        return Prompt(system, task, toolbox=toolbox)
    if not toolbox:
        return plain_prompt(task)
    examples = tuple(
        (
            asked,
            f"{researched(one)}<answer>{answer}</answer>",
        )
        for one, (asked, answer, _) in zip(EXAMPLES, WRITINGS, strict=False)
    )
    return Prompt("You look a subject up, and write about it.", task, examples, toolbox=toolbox)


def _after_searches(reply: str) -> str:
    _, searched, rest = reply.rpartition(f"{FENCE}output\n")
    return rest.partition(f"{FENCE}\n")[2] if searched else reply


def researched(example: Example) -> str:
    found = searching(example.query, example.passage)
    return f"<reasoning>I search.</reasoning>\n{found}<reasoning>Now I write.</reasoning>\n"


def listed(tag: str, entries: Sequence[str]) -> str:
    return "\n".join([f"<{tag}>", *(f"- {entry}" for entry in entries), f"</{tag}>"])


def list_form(tag: str, count: int) -> tuple[Blank, ...]:
    leads = [f"<{tag}>\n-", *"-" * (count - 1)]
    return (*(Blank(lead, ("\n",)) for lead in leads), Blank(f"</{tag}>", None))
