"""One batch of play. It seeds every draw, and notes what happens for the tables."""

import random
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from itertools import cycle, islice
from typing import TYPE_CHECKING, Any, NamedTuple

from coevo_core.batching import shuffled_batches
from coevo_core.config.roles import Judge, Teacher
from coevo_core.data.overlap import overlapping
from coevo_core.grading.questions import Parsed
from coevo_core.judging.prompts import judge_prompt
from coevo_core.judging.ratings import Case, Rating, rating_of, read_verdict
from coevo_core.judging.rulings import Claim, Ruling, read_ruling, ruling_of
from coevo_core.play.recipe import Recipe
from coevo_core.play.ruling import claim_prompt, hear
from coevo_core.prompting import Prompt
from coevo_core.records import Attempt, Decision, Passage, PoolEntry, Question, Verdict, Vote
from coevo_core.sampling.policy import Policy, Reply
from coevo_core.sampling.protocol import Decoding
from coevo_core.voting.vote import vote

if TYPE_CHECKING:
    from coevo_core.training.influence import Influence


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
        self,
        recipe: Recipe[Any],
        policies: Mapping[str, Policy],
        seed: int,
        trained: str = "solver",
        batch: int = 0,
        influence: "Influence | None" = None,
    ) -> None:
        self._trained, self.batch, self.influence = trained, batch, influence
        self.recipe, self.policies, self.rng = recipe, policies, random.Random(seed)
        self.notes, self.round = recipe.notes, recipe.round
        self._shown: dict[str, Passage] = {}

    def draw(self, count: int) -> list[PoolEntry]:
        """From the pool. None comes twice while another has not come."""
        return shuffled_batches(self.notes.pool, 1, count, self._seed())[0]

    def reply(self, role: str, prompts: Sequence[Prompt], samples: int = 1) -> list[list[Reply]]:
        return self.policies[role].reply(prompts, samples, self._decoding(role), self._seed())

    def pose(
        self, questions: Sequence[Question | PoolEntry], samples: int = 1, role: str = "solver"
    ) -> list[list[Reply]]:
        """Replies to each, in the solver's prompt. Nothing is noted."""
        return self.reply(role, [self.recipe.solver_prompt(q.text) for q in questions], samples)

    def passages(self, count: int) -> list[Passage]:
        """From the documents that train, each cut to what the challenger reads."""
        trained, most = self.recipe.library.trained, self.recipe.settings.challenger.passage_tokens
        drawn = self.rng.sample(trained, min(count, len(trained)))
        clip = self.policies["challenger"].prompter.clip
        shown = {one.passage_id: replace(one, text=clip(one.text, most)) for one in drawn}
        self._shown |= shown
        return [*islice(cycle(shown.values()), count)]

    def source(self, question: Question) -> str:
        """Its passage, as its writer read it."""
        return self._shown[question.passage_id or ""].text

    def ask(
        self,
        role: str,
        requests: Sequence[tuple[Prompt, PoolEntry | Passage | None]],
        samples: int = 1,
        needs_answer: bool = False,
        parse: Callable[[Prompt, Reply], Parsed] | None = None,
    ) -> list[Written]:
        """New questions, in the order of the requests. Each comes with what it shows."""
        groups = self.reply(role, [prompt for prompt, _ in requests], samples)
        first = len(self.notes.questions)
        written: list[Written] = []
        for (prompt, parent), group in zip(requests, groups, strict=True):
            shown = [text for _, text in prompt.turns()]
            for reply in group:
                own = self.policies[role], reply, first + len(written)
                question = (
                    self.recipe.as_question(*own, parse(prompt, reply))
                    if parse
                    else self.recipe.read_question(*own, shown, needs_answer)
                )
                if self._trained == "challenger":  # its practice must not take the round's ids
                    question = replace(question, question_id=question.question_id.replace("q", "c"))
                if isinstance(parent, Passage):
                    question = replace(question, passage_id=parent.passage_id)
                elif parent:
                    question = replace(question, parent=parent.question_id)
                written.append(Written(reply, replace(question, source=role)))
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
        groups = self.pose(usable, samples)
        for question, replies in zip(usable, groups, strict=True):
            attempts = self._attempts(question, replies)
            self.notes.votes.append(result := vote(attempts))
            solved[question.question_id] = Solved(replies, [a.answer for a in attempts], result)
        return solved

    def note_success(self, question: Question, replies: Sequence[Reply], success: float) -> None:
        """Of attempts that were checked and not voted on. It stands in for an agreement."""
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
        settings, style = self.policies[role].settings, self.recipe.settings.prompts.style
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

    def hear(self, prompts: Sequence[Prompt], samples: int = 1) -> list[list[Reply]]:
        return hear(self.policies["judge"], prompts, samples, self._decoding("judge"), self._seed())

    def rule(self, groups: Sequence[Sequence[Claim]]) -> list[list[Ruling]]:
        """The judge's rulings, all drawn in one batch."""
        claims, settings = [claim for group in groups for claim in group], self.recipe.settings
        prompts = [claim_prompt(settings.prompts.style, claim) for claim in claims]
        heard = self.hear(prompts, settings.judge.samples)
        self.notes.verdicts += [
            Verdict(self.round, c.question_id, c.subject, None, r.text, read_ruling(r), c.criterion)
            for c, replies in zip(claims, heard, strict=True)
            for r in replies
        ]
        rulings = map(ruling_of, heard)
        return [[*islice(rulings, len(group))] for group in groups]

    def gate(
        self, questions: Sequence[Question], claims: Callable[[Question], list[Claim]], least: float
    ) -> list[Question]:
        """Those that fail a claim get its subject as their problem."""
        made = [[] if question.problem else claims(question) for question in questions]
        gated = []
        for question, own, rulings in zip(questions, made, self.rule(made), strict=True):
            pairs = zip(own, rulings, strict=True)
            failed = (r.problem or f"failed_{c.subject}" for c, r in pairs if r.value <= least)
            gated.append(replace(question, problem=next(failed, question.problem)))
        return gated

    def decide(
        self, question: Question, problem: str | None, label: str | None = None, **more: Any
    ) -> None:
        """With no `problem` of either kind it is kept, and joins any pool with `more` fields."""
        problem, id_, text = question.problem or problem, question.question_id, question.text
        self.notes.decisions.append(
            Decision(self.round, id_, not problem, problem or "kept", text, label)
        )
        if not problem and self.recipe.pools_questions:
            self.notes.pool.append(
                PoolEntry(self.round, id_, text, label, joined=self.round, **more)
            )

    def keep(self, written: Sequence[Written]) -> list[Question]:
        """All that have no problem, each with its writer's answer as its label."""
        for _, question in written:
            self.decide(question, None, question.claimed_answer)
        return [question for _, question in written if not question.problem]

    def _attempts(self, question: Question, replies: Sequence[Reply]) -> list[Attempt]:
        solver = self.policies["solver"]
        attempts = [self.recipe.read_attempt(solver, question, *one) for one in enumerate(replies)]
        self.notes.attempts += attempts
        return attempts

    def _decoding(self, role: str) -> Decoding:
        if isinstance(own := self.policies[role].settings, Teacher):
            return Decoding(own.temperature)
        return self.recipe.training(self._trained).decoding

    def _seed(self) -> int:
        return self.rng.getrandbits(31)
