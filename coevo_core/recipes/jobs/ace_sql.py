"""ACE-SQL (arXiv 2606.05906): one model selects a question's columns, and then writes its query.

selector  is right if its list is the set that right queries have used most, before this step
solver    is right if its query, on the columns that half of the lists name, gives the rows

Either earns 1 - 0.5 clip((tokens - 512) / 1536, 0, 1) if it is right, and else 0. The solver's
weight rises over the first quarter of a round, and PCGrad joins the two gradients.

The paper has gold queries and a schema that fits. Here templates write the queries, SFT is on
those, and the selector reads the tables that `sql.shortlist` lets through.
"""

import random
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from coevo_core.config.fields import Count, setting
from coevo_core.config.roles import Role
from coevo_core.config.training import JointTraining
from coevo_core.config.validation import Values, merge
from coevo_core.errors import InputError
from coevo_core.grading.thinking import after_thinking
from coevo_core.prompting import Prompt
from coevo_core.recipe.base import Way
from coevo_core.recipe.phases import Update
from coevo_core.recipe.presets import DECAYING, SMALL_FIT, SMALL_UPDATE
from coevo_core.recipe.roles import Shared, Trained
from coevo_core.recipe.run import Run
from coevo_core.recipe.tables import Row
from coevo_core.recipes.jobs.on_database import DatabaseSettings, OnDatabase, Practice
from coevo_core.records import TEMPLATE, Question
from coevo_core.sampling.reply import Reply
from coevo_core.scheduler import gather
from coevo_core.sql.composing import Draft
from coevo_core.sql.prompts import selector_prompt, solver_prompt
from coevo_core.sql.selections import Selection, narrowed, read_selection, spelled, used_by
from coevo_core.training.rollouts import Reward

FREE_TOKENS, LONGEST = 512, 2048
DECAY, RAMP = 0.5, 0.25


class Exercises(Practice):
    questions: Count = setting(3000, "that templates write, once for all rounds", shown=True)


class AceSqlSettings(DatabaseSettings):
    selector: Role = setting(Role(max_tokens=512), "The solver's weights, which list columns.")
    practice: Exercises = setting(Exercises(), "The questions, and whether SFT or GRPO trains.")
    train_solver_grpo: JointTraining = setting(
        JointTraining(batches=180, prompts=16, prompts_per_update=None, samples=8, kl=0.001),
        "GRPO for both roles, with as many lists as queries.",
    )


@dataclass(frozen=True)
class ColumnSets(Row):
    """A question's newest row counts the selections that its right queries have used."""

    question: str
    counts: dict[str, float]


def length_reward(tokens: int) -> float:
    return 1 - 0.5 * min(max((tokens - FREE_TOKENS) / (LONGEST - FREE_TOKENS), 0), 1)


def voted(lists: Sequence[Selection]) -> Selection:
    named = Counter(name for one in lists for name in one)
    return frozenset(name for name, count in named.items() if 2 * count >= len(lists))


def recounted(counts: Mapping[str, float], used: Iterable[str]) -> dict[str, float]:
    new = Counter(used)
    return {key: DECAY * counts.get(key, 0) + new[key] for key in sorted({*counts, *new})}


_SMALL: Values = {
    "sql": {"shortlist": 900},
    "selector": {"max_tokens": 48},
    "solver": {"max_tokens": 80},
    "practice": {"questions": 16},
    "train_solver": {**SMALL_FIT, "steps": 2, "examples": 4},
    "train_solver_grpo": {**SMALL_UPDATE, "prompts": 2, "samples": 4, "kl": 0.0},
    "eval": {"datasets": [], "validation": []},
}
_LEARN: Values = {
    "practice": {"questions": 600},
    "train_solver": {**DECAYING, "steps": 80, "examples": 12},
    "train_solver_grpo": {"batches": 8, "prompts": 8},
    "compute": {"train_batch": 4},  # its prompts are long
}


class AceSql(OnDatabase[AceSqlSettings]):
    summary = "For a large schema: one model learns to select the columns, then to write the query."
    description = (
        "Templates write queries on the database, each with its question. The model plays two "
        "roles. As the selector it lists the columns that a question needs. As the solver it "
        "writes the query, and sees only those columns."
    )
    source = "arXiv 2606.05906"
    evidence = "had one trial on a schema of 75 tables, which was inconclusive"
    schema = AceSqlSettings
    presets = {
        "smoke": _SMALL,
        "learn": merge(_SMALL, _LEARN),
        "paper": {
            "rounds": 2,
            "model": {"name": "Qwen/Qwen3-8B"},
            "sql": {"shortlist": 16_000},
            "selector": {"max_tokens": LONGEST},
            "solver": {"max_tokens": LONGEST},
            "eval": _SMALL["eval"],
        },
    }
    needs = ("checker", "database")
    roles = {"selector": Shared(), "solver": Trained()}
    state = {"column_sets": ColumnSets}
    answer_uses = ("selector",)
    phases = (
        Update(
            "solver",
            "practise",
            over="drafts",
            per="item",
            uses=["practice", "train_solver_grpo"],
            replies=lambda _: 2,
        ),
    )

    def selector_prompt(self, question: str) -> Prompt:
        return selector_prompt(self.task.shown_for(question), self.task.style, question)

    def ways(self) -> Sequence[Way]:
        return [Way("no selector", self.solver_prompt)]

    async def answer(self, run: Run, prompt: Prompt) -> Reply:
        listed = await run.selector.reply(self.selector_prompt(prompt.user))
        return await run.solver.reply(self._on(self._read(listed), prompt.user))

    def drafts(self, run: Run, count: int) -> list[Draft]:
        count = min(count, len(self._drafts))
        return self.tables.draw("drafts", self._drafts, count, run.rng)

    async def practise(self, run: Run, draft: Draft) -> None:
        said = (draft.question, draft.query, None, "", "", TEMPLATE)
        run.item = question = Question(self.round, run.new_id("t"), *said, topic=draft.form)
        run.record("questions", question)
        run.decide(question, label=draft.query)
        needed = used_by(draft.query, self.task.database)
        if self.imitates:
            self._imitate(run, question, needed)
        else:
            await self._reinforce(run, question, needed)

    def _imitate(self, run: Run, question: Question, needed: Selection) -> None:
        """A selector may list too much, so the solver also meets a table that it does not need."""
        text, shown = question.text, self.task.shown_for(question.text)
        if needed == used_by(question.label or "", shown):  # or the shortlist lacks a table
            run.reward(run.selector.force(self.selector_prompt(text), spelled(needed, shown)), 1.0)
        spare = run.rng.choice(shown.tables)
        more = {spare.name, *(f"{spare.name}.{one.name}" for one in spare.columns[:3])}
        prompt = self._on(needed | more if run.rng.random() < 0.5 else needed, text)
        reply = run.solver.force(prompt, self.task.ideal_reply(question.label or ""))
        run.reward(reply, Reward(1.0, label=question.label))

    async def _reinforce(self, run: Run, question: Question, needed: Selection) -> None:
        own, text, database = self.settings.train_solver_grpo, question.text, self.task.database
        earlier = (row.counts for row in self.tables.column_sets[::-1] if row.question == text)
        counts = next(earlier, {spelled(needed, database): 1.0})
        lists = await run.selector.replies(self.selector_prompt(text), own.samples)
        selections = [*map(self._read, lists)]
        for reply, selection in zip(lists, selections, strict=True):
            is_right = counts.get(spelled(selection, database)) == max(counts.values())
            run.reward(reply, is_right * length_reward(len(reply.tokens)), match=is_right)
        attempts = await run.attempt(
            question, own.samples, prompt=self._on(voted(selections), text)
        )
        checks = await gather(self.task.check(question, one) for one in attempts)
        ramp = min((run.batch + 1) / (RAMP * own.batches), 1)
        for attempt, check in zip(attempts, checks, strict=True):
            value = check.value * length_reward(attempt.tokens)
            run.reward(attempt, replace(check, value=value, weight=check.weight * ramp))
        right = [
            one.answer or "" for one, check in zip(attempts, checks, strict=True) if check.value
        ]
        run.success(attempts, len(right) / len(attempts), question.label)
        used = (spelled(used_by(query, database), database) for query in right)
        run.add("column_sets", ColumnSets(text, recounted(counts, used)))

    def _read(self, reply: Reply) -> Selection:
        return read_selection(after_thinking(reply.text), self.task.database)

    def _on(self, selection: Selection, question: str) -> Prompt:
        """With nothing selected, the solver reads what the selector did."""
        if not selection:
            return self.solver_prompt(question)
        return solver_prompt(narrowed(self.task.database, selection), self.task.style, question)

    @cached_property
    def _drafts(self) -> list[Draft]:
        """They are the same in every round, so that their counts carry over."""
        own = self.settings
        drafts = self.task.drafts(own.practice.questions, random.Random(own.seed))
        pairs = zip(drafts, self.tables.leaks([one.question for one in drafts]), strict=True)
        if not (
            kept := [one for one, leaks in pairs if not (leaks or self.is_held_out(one.query))]
        ):
            raise InputError(
                "every query that the templates wrote is held out; raise practice.questions"
            )
        return kept
