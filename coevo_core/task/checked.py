"""The task of a user who has a checker: it scores any reply, so no row needs an answer."""

import json
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from typing import Self

from pydantic import model_validator

from coevo_core.checkers.calling import Case, functions_of
from coevo_core.checkers.process import CheckerProcess
from coevo_core.config.fields import Section, setting
from coevo_core.data.cells import Cells, with_numbers
from coevo_core.data.values import messages
from coevo_core.grading.questions import CLOSE, OPEN, Parsed
from coevo_core.progress import log
from coevo_core.prompting import Blank, Prompt
from coevo_core.records import HeldOut, Item, PoolEntry
from coevo_core.sampling.policy import Policy
from coevo_core.sampling.reply import Reply
from coevo_core.task.base import Grade, Labelled, Text
from coevo_core.task.named import NamedTask
from coevo_core.training.rollouts import Reward


class CheckerSettings(Section):
    seconds: float = setting(30.0, "that it may take for a reply", gt=0, le=3600)
    worst: float = setting(0.0, "the score that a test counts as 0%", shown=True)
    best: float = setting(1.0, "the score that a test counts as 100%, and as right", shown=True)

    @model_validator(mode="after")
    def _has_a_range(self) -> Self:
        if self.best <= self.worst:
            raise ValueError(f"best ({self.best:g}) must be above worst ({self.worst:g})")
        return self


class Checked(NamedTask):
    """`task` names the checker, and a question's label is its whole row as JSON."""

    name = kind = "checked"
    offers = ("checker", "questions")
    needs_no_labels = True
    recipe, recipe_for_data = "r_zero", "grpo"
    right_if = "the checker gives it the best score"
    schema, section = CheckerSettings, "checker"
    metric = "score"

    def validate(self) -> None:
        functions_of(self.settings.task or "")

    def item(self, cells: Cells, needs_answer: bool) -> Item:
        """A spreadsheet's cells stay text, except for a list of messages."""
        row = {}
        for column in cells.table.header:
            value = cells.row.values.get(column)
            row[column] = messages(value) or value if cells.row.separator else with_numbers(value)
        question, cells.read = cells.question, [*row]
        return Item(cells.id, question, json.dumps(row, default=str), kind=self.kind)

    def spelled(self, label: str) -> str:
        return f"Any reply that the checker accepts for {json.loads(label)}"

    async def check(self, question: Labelled, reply: Text) -> Reward:
        """The scores of several functions add up, and each is a part of the reward."""
        tokens = getattr(getattr(reply, "raw", reply), "tokens", ())
        said = (reply.text, tokens if isinstance(tokens, tuple) else ())
        case = Case(question.text, json.loads(question.label or "{}"), [said])
        process = _process(self.settings.task, self.settings.checker.seconds, Path.cwd())
        scores, error = await process.check(case)
        value = sum(scores.values())
        match = min(max(self._share(value), 0.0), 1.0)
        parts = {"match": match, "format": self.format(reply), **scores}
        reward = Reward(value, parts, feedback=f"It scores {value:g}.")
        return reward.unless(error or (None if scores else "the checker returned None"))

    async def grade(self, item: HeldOut, reply: Reply, judge: Callable[[], Policy]) -> Grade:
        check = await self.check(PoolEntry(0, item.item_id, item.question, item.answer), reply)
        own, answer = self.settings.checker, self.read(reply)
        if not check.weight:
            return Grade(answer, answer, None, check.problem, {"score": 0.0})
        if not own.worst <= check.value <= own.best:
            _warn_of_range(own.worst, own.best)
        credit = {"score": self._share(check.value), "reward": check.value}
        return Grade(answer, answer, check.value >= own.best, credit=credit)

    def question_prompt(self, topic: str | None = None, examples: Sequence[str] = ()) -> Prompt:
        request = "Write another request of the same kind" + f", about {topic}" * bool(topic)
        if self.style == "paper" or not examples:
            shown = "".join(f"\n\n{OPEN}\n{text}\n{CLOSE}" for text in examples)
            system = f"You write hard requests for an assistant, between {OPEN} and {CLOSE}.{shown}"
            return Prompt(system, f"{request}." if examples else f"Write a request about {topic}.")
        lines = (" ".join(text.split()) for text in examples)
        pairs = tuple((f"{request}.", f"{OPEN}\n{line}\n{CLOSE}") for line in lines)
        form = (Blank(f"{OPEN}\n", ("\n",)), Blank(CLOSE, None))
        return Prompt("You write requests that are all of one kind.", f"{request}.", pairs, form)

    def parse(self, reply: Reply, shown: Sequence[str], needs_answer: bool) -> Parsed:
        text, _, error = super().parse(reply, shown, needs_answer=False)
        return Parsed(text, json.dumps({"prompt": text}), error)

    def _share(self, value: float) -> float:
        own = self.settings.checker
        return float((value - own.worst) / (own.best - own.worst))


@cache  # episodes share a batch only if they wait for the very same work
def _process(name: str, seconds: float, workspace: Path) -> CheckerProcess:
    return CheckerProcess(name, seconds)


@cache  # once
def _warn_of_range(worst: float, best: float) -> None:
    log.warning(
        f"the checker gives scores outside {worst:g} to {best:g}, so the test may show less than "
        "0% or more than 100%. Set checker.worst and checker.best to its range."
    )
