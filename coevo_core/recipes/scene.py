"""One batch of play. It seeds every draw, and notes what happens for the tables."""

import random
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from coevo_core.batching import deal
from coevo_core.checking.judge import Case, Rating, rating_of, read_verdict
from coevo_core.checking.vote import vote
from coevo_core.config.parts import Judge, Teacher
from coevo_core.datasets.overlap import overlapping
from coevo_core.prompting import Prompt
from coevo_core.recipes.base import Recipe
from coevo_core.recipes.judge_prompts import judge_prompt
from coevo_core.records import Attempt, Decision, Question, Task, Verdict, Vote
from coevo_core.sampling.player import Player, Reply
from coevo_core.sampling.protocol import Decoding


class Written(NamedTuple):
    reply: Reply
    question: Question


class Solved(NamedTuple):
    replies: list[Reply]
    answers: list[str | None]
    vote: Vote


class Scene:
    """Roles sample at the temperature of the one that is `trained`."""

    def __init__(
        self, recipe: Recipe[Any], players: Mapping[str, Player], seed: int, trained: str = "solver"
    ) -> None:
        self._trained = trained
        self.recipe, self.players, self.dice = recipe, players, random.Random(seed)
        self.notes, self.round = recipe.notes, recipe.round

    def draw(self, count: int) -> list[Task]:
        """From the pool. None comes twice while another has not come."""
        return deal(self.notes.pool, 1, count, self._seed())[0]

    def reply(self, role: str, prompts: Sequence[Prompt], samples: int = 1) -> list[list[Reply]]:
        player, decoding = self.players[role], self.recipe.training(self._trained).decoding
        if isinstance(player.settings, Teacher):
            decoding = Decoding(player.settings.temperature)
        return player.reply(prompts, samples, decoding, self._seed())

    def ask(
        self,
        role: str,
        requests: Sequence[tuple[Prompt, Task | None]],
        samples: int = 1,
        needs_answer: bool = False,
    ) -> list[Written]:
        """New questions, in the order of the requests. Each comes with the task that it shows."""
        groups = self.reply(role, [prompt for prompt, _ in requests], samples)
        first = len(self.notes.questions)
        written: list[Written] = []
        for (prompt, parent), group in zip(requests, groups, strict=True):
            shown = [text for _, text in prompt.turns()]
            for reply in group:
                question = self.recipe.read_question(
                    self.players[role], reply, first + len(written), shown, needs_answer
                )
                made_from = parent.question_id if parent else None
                written.append(Written(reply, replace(question, source=role, parent=made_from)))
        noted = self.note([question for _, question in written])
        return [Written(reply, q) for (reply, _), q in zip(written, noted, strict=True)]

    def note(self, questions: Sequence[Question]) -> list[Question]:
        """New questions, of which a copy of a held-out one gets that as its problem."""
        leaked = overlapping((q.text for q in questions if not q.problem), self.notes.held_out)
        noted = [replace(q, problem="held_out") if q.text in leaked else q for q in questions]
        self.notes.questions += noted
        return noted

    def solve(self, questions: Sequence[Question], samples: int) -> dict[str, Solved]:
        """The solver's attempts at those that are well formed, by their id."""
        usable, solved = [question for question in questions if not question.problem], {}
        groups = self.reply("solver", [self.recipe.solver_prompt(q.text) for q in usable], samples)
        for question, replies in zip(usable, groups, strict=True):
            attempts = self._attempts(question, replies)
            self.notes.votes.append(result := vote(attempts))
            solved[question.question_id] = Solved(replies, [a.answer for a in attempts], result)
        return solved

    def note_success(self, question: Question, replies: Sequence[Reply], success: float) -> None:
        """Of attempts that were checked by running them. It stands in for an agreement."""
        answers = [attempt.answer for attempt in self._attempts(question, replies)]
        id_, label, counts = (
            question.question_id,
            question.claimed_answer,
            (len(answers), answers.count(None)),
        )
        self.notes.votes.append(
            Vote(self.round, id_, label, success, *counts, tied=False, timeouts=0)
        )

    def rate(self, cases: Sequence[Case], role: str = "judge") -> list[Rating]:
        settings, style = self.players[role].settings, self.recipe.settings.prompts.style
        assert isinstance(settings, Judge)
        groups = self.reply(role, [judge_prompt(style, case) for case in cases], settings.samples)
        for case, replies in zip(cases, groups, strict=True):
            work = Reply((), text=case.work)
            answer = self.recipe.read_answer(work) if case.subject == "answer" else None
            self.notes.verdicts += [
                Verdict(self.round, case.question_id, case.subject, answer, r.text, read_verdict(r))
                for r in replies
            ]
        return [rating_of(replies) for replies in groups]

    def decide(
        self, question: Question, problem: str | None, label: str | None = None, **more: Any
    ) -> None:
        """With no `problem` of either kind, it joins the pool as a task with `more` fields."""
        problem, id_, text = question.problem or problem, question.question_id, question.text
        self.notes.decisions.append(
            Decision(self.round, id_, not problem, problem or "kept", text, label)
        )
        if not problem:
            self.notes.pool.append(Task(self.round, id_, text, label, joined=self.round, **more))

    def _attempts(self, question: Question, replies: Sequence[Reply]) -> list[Attempt]:
        solver = self.players["solver"]
        attempts = [self.recipe.read_attempt(solver, question, *one) for one in enumerate(replies)]
        self.notes.attempts += attempts
        return attempts

    def _seed(self) -> int:
        return self.dice.getrandbits(31)
