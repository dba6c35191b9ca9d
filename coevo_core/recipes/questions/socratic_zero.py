"""Socratic-Zero (arXiv 2509.24726): distillation from a frozen teacher that grades and writes.

The solver learns by DPO to prefer its solutions that the teacher passes. The teacher aims new
questions at its mistakes, and the challenger imitates those, most where the solver gets half right.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby

from coevo_core.config.fields import Count, GroupSize, Section, Share, setting
from coevo_core.config.parts import Given
from coevo_core.config.roles import Role, Teacher
from coevo_core.config.schema import Settings
from coevo_core.config.training import Decoding, Imitation, Preference
from coevo_core.errors import InputError
from coevo_core.grading.questions import CLOSE, OPEN
from coevo_core.grading.thinking import after_thinking
from coevo_core.judging.ratings import UNREADABLE, Case
from coevo_core.prompting import Prompt
from coevo_core.recipe.base import ON_A_TOY, Recipe
from coevo_core.recipe.curriculum import Filter, Generate, Solve, Verify
from coevo_core.recipe.judges import rate
from coevo_core.recipe.lengths import QUESTION, REPLY
from coevo_core.recipe.phases import Update
from coevo_core.recipe.presets import SHORT, SMALL_FIT, STARTER
from coevo_core.recipe.roles import Frozen, Trained
from coevo_core.recipe.run import Run
from coevo_core.records import Attempt, PoolEntry, Question, Vote
from coevo_core.sampling.reply import Reply
from coevo_core.scheduler import gather
from coevo_core.training.rollouts import Reward

TASK = (
    "You are shown a maths problem, perhaps with a student's wrong solution. Write a new problem "
    "that makes the student face that same mistake, or a harder one if no solution is shown. It "
    "must be complete in itself and have one short answer."
)
PASS = 0.5  # the least rating of a right solution
_UPDATE = {"learning_rate": 5e-6, "warmup_steps": 10}
UNSCORED = (UNREADABLE, "grader_timeout")


class Lessons(Section):
    attempts: GroupSize = setting(8, "solver replies per question", shown=True)
    variants: Count = setting(1, "new questions from each old one", shown=True)
    teacher_grades: bool = setting(True, "or else a solution's answer must match the label")
    replay: Share = setting(0.25, "share of the older questions that come again")
    target: Share = setting(0.5, "the success rate that the challenger imitates most")
    width: float = setting(0.2, "of the bell curve around that", gt=0)


class SocraticZeroSettings(Settings):
    given: Given = setting(
        Given(source="math_train", limit=100), "Questions with worked solutions."
    )
    challenger: Role = setting(Role(max_tokens=2048), "The paper's generator.")
    solver: Role = setting(Role(max_tokens=2048), "The student.")
    teacher: Teacher = setting(Teacher(samples=1), "A stronger model, which never trains.")
    train_challenger: Imitation = setting(
        Imitation.model_validate(_UPDATE), "Weighted SFT on the teacher's questions."
    )
    train_solver: Preference = setting(  # type: ignore[assignment]
        Preference.model_validate(_UPDATE), "DPO on the teacher's grades."
    )
    reward: Lessons = setting(Lessons(), "How the curriculum grows.")


def _size(settings: SocraticZeroSettings) -> int:
    return settings.given.limit or 1000


class SocraticZero(Recipe[SocraticZeroSettings]):
    summary = "A frozen teacher grades and writes; the solver learns by DPO, a challenger by SFT."
    description = (
        "A teacher model, which is never trained, writes new questions aimed at the mistakes of "
        "the model in training, the solver. The solver learns to prefer its solutions that pass to "
        "those that fail, and a second copy, the challenger, learns to imitate the teacher's "
        "questions."
    )
    source = "arXiv 2509.24726"
    evidence = ON_A_TOY
    schema = SocraticZeroSettings
    supervision = "distilled from a teacher"
    presets = {
        "smoke": {
            **STARTER,
            "given": {"source": "starter_problems", "limit": 4},
            "challenger": SHORT,
            "teacher": {
                **SHORT,
                "model": "HuggingFaceTB/SmolLM2-360M-Instruct",
                "temperature": 0.4,
            },
            "train_challenger": {**SMALL_FIT, "steps": 1, "examples": 4},
            "train_solver": {**SMALL_FIT, "steps": 2, "examples": 2},
            "reward": {"attempts": 4, "variants": 3, "teacher_grades": False},
        },
        "paper": {
            "rounds": 5,
            "model": {"name": "Qwen/Qwen3-8B"},
            "teacher": {"model": "Qwen/Qwen3-235B-A22B", "server": "http://localhost:8000/v1"},
        },
    }
    needs = ("votes", "variants", "labels")
    roles = {"challenger": Trained(), "solver": Trained(), "teacher": Frozen()}
    phases = (
        Update(
            "solver",
            "study",
            "syllabus",
            uses=["solver", "teacher", "given"],
            count=_size,
            replies=lambda s: s.reward.attempts * (1 + s.teacher.samples),
        ),
        Generate(
            "write",
            "mistakes",
            uses=["teacher", "solver_rollouts", "given"],
            count=_size,
            samples=lambda s: s.reward.variants,
            decoding=lambda s: Decoding(),
        ),
        Solve(
            "solve",
            uses=["teacher", "train_solver"],
            decoding=lambda s: s.train_solver.decoding,
            replies=lambda s: 2 + s.reward.attempts,
        ),
        Verify("verify"),
        Filter("select", uses=["attempts"]),
        Update("challenger", "imitate", over="lessons", uses=["challenger"], replies=lambda s: 0),
    )

    def challenger_prompt(self, request: str = f"{QUESTION}\nA wrong solution: {REPLY}") -> Prompt:
        return self.task.variant_prompt(TASK, request)

    def syllabus(self, run: Run, count: int) -> list[PoolEntry]:
        """Returns the last round's new questions, and a share of the older ones."""
        older = [entry for entry in self.tables.pool if entry.joined < self.round - 1]
        new = [entry for entry in self.tables.pool if entry.joined == self.round - 1]
        again = run.rng.sample(older, math.ceil(self.settings.reward.replay * len(older)))
        return new + again or run.draw("pool", 1)

    async def study(self, run: Run, question: PoolEntry) -> None:
        """If every solution fails, the worked one that came with the question is the winner."""
        prompt = self.solver_prompt(question.text)
        replies = await run.solver.replies(prompt, self.settings.reward.attempts)
        grades = await gather(self._grade(run, question, reply) for reply in replies)
        for reply, grade in zip(replies, grades, strict=True):
            run.reward(reply, grade)
        if (text := question.solution) and not any(grade.value for grade in grades):
            if self.task.read(Reply((), text=text)) is None:
                text += f"\nThe answer is \\boxed{{{question.label}}}."
            run.reward(
                run.solver.force(prompt, text), Reward(1.0, label=question.label), reference=1
            )

    def mistakes(self, run: Run, count: int) -> Iterator[tuple[PoolEntry, str]]:
        """Yields a request for each question that was solved, with any wrong solution to it."""
        pool = {entry.question_id: entry for entry in self.tables.pool}
        own = (row for row in self.tables.solver_rollouts if "reference" not in row.parts)
        for id_, group in groupby(own, key=lambda row: row.question_id):
            # A control replaces the reward, and keeps the teacher's grade as a part.
            rows = [r for r in group if r.problem not in UNSCORED]
            wrong = [after_thinking(r.text) for r in rows if not r.parts.get("method", r.reward)]
            if len(wrong) < len(rows):
                failed = run.rng.choice(wrong or [""])
                yield pool[id_], pool[id_].text + f"\nA wrong solution: {failed}" * bool(failed)

    async def write(self, run: Run, mistake: tuple[PoolEntry, str]) -> Question:
        old, request = mistake
        return await run.ask("teacher", self.challenger_prompt(request), old, asked=request)

    async def solve(self, run: Run, question: Question) -> None:
        """The first two attempts are the teacher's. Only if they agree does the solver try."""
        first, second = await run.attempt(question, 2, role="teacher")
        if self.task.match(second.answer, first.answer).value:
            await run.attempt(question, self.settings.reward.attempts)

    def verify(self, run: Run, question: Question, attempts: Sequence[Attempt]) -> Vote | None:
        own = [attempt for attempt in attempts if attempt.answered_by == "solver"]
        return run.vote(own, truth=attempts[0].answer) if own else None

    def select(self, run: Run, questions: Sequence[Question], votes: Mapping[str, Vote]) -> None:
        solutions = {a.question_id: a.text for a in self.tables.stream("attempts") if not a.sample}
        for question in questions:
            if not (vote := votes.get(question.question_id)):
                run.decide(question, "teacher_disagrees")
            elif run.decide(question, vote=vote):
                own = {"solution": solutions[question.question_id], "request": question.asked}
                run.add_to_pool(question, vote.label, success=vote.agreement, **own)

    def lessons(self, run: Run, count: int) -> list[PoolEntry]:
        if lessons := [entry for entry in self.tables.pool if entry.request]:
            return lessons
        raise InputError(
            "none of the teacher's questions passed its own check, so there is nothing to "
            "imitate. See the curriculum table; raise reward.variants or change teacher.model."
        )

    def imitate(self, run: Run, lesson: PoolEntry) -> None:
        prompt, text = (
            self.challenger_prompt(str(lesson.request)),
            f"{OPEN}\n{lesson.text}\n{CLOSE}",
        )
        reward = Reward(self.utility(lesson.success), label=lesson.label)
        run.reward(run.challenger.force(prompt, text), reward, success=lesson.success)

    def utility(self, success: float) -> float:
        own = self.settings.reward
        return math.exp(-((success - own.target) ** 2) / (2 * own.width**2))

    async def _grade(self, run: Run, question: PoolEntry, reply: Reply) -> Reward:
        """A solution with no readable grade is neither a winner nor a loser."""
        if not self.settings.reward.teacher_grades:
            return await self.task.check(question, reply)
        shown = (question.text, after_thinking(reply.text), question.label)
        rating = await rate(run, Case("answer", question.question_id, *shown), "teacher")
        passed, parts = float(rating.reaches(PASS)), {"rating": rating.value}
        return Reward(passed, parts, label=question.label).unless(rating.error)
