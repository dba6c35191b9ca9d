"""Socratic-Zero (arXiv 2509.24726): distillation from a frozen teacher that grades and writes.

The solver learns by DPO to prefer its solutions that the teacher passes. The teacher aims new
questions at its mistakes, and the challenger imitates those, most where the solver gets half right.
"""

import math
from collections.abc import Sequence
from statistics import fmean

from coevo_core.batching import in_groups
from coevo_core.config.fields import Count, GroupSize, Section, Share, setting
from coevo_core.config.parts import Given
from coevo_core.config.roles import Role, Teacher
from coevo_core.config.schema import Settings
from coevo_core.config.training import Imitation, Preference
from coevo_core.data.given import Needs
from coevo_core.errors import InputError
from coevo_core.grading.questions import CLOSE, OPEN
from coevo_core.grading.thinking import after_thinking
from coevo_core.judging.ratings import Case, Rating
from coevo_core.play.one_policy import OnePolicy
from coevo_core.play.recipe import REPLY
from coevo_core.play.scene import Scene
from coevo_core.presets.questions import SOCRATIC_ZERO_PRESETS
from coevo_core.prompting import Prompt
from coevo_core.prompts.variants import variant_prompt
from coevo_core.records import PoolEntry
from coevo_core.rewards.matching import match_reward
from coevo_core.sampling.policy import Policy, Reply
from coevo_core.training.rollouts import Reward, Rollout, as_weights, group_relative

TASK = (
    "You are shown a maths problem, perhaps with a student's wrong solution. Write a new problem "
    "that makes the student face that same mistake, or a harder one if no solution is shown. It "
    "must be complete in itself and have one short answer."
)
PASS = 0.5  # the least rating of a right solution
_UPDATE = {"learning_rate": 5e-6, "warmup_steps": 10}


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
    train_solver: Preference = setting(
        Preference.model_validate(_UPDATE), "DPO on the teacher's grades."
    )
    reward: Lessons = setting(Lessons(), "How the curriculum grows.")


class SocraticZero(OnePolicy[SocraticZeroSettings]):
    summary = "A frozen teacher grades and writes; the solver learns by DPO, a challenger by SFT."
    description = (
        "A teacher model, which is never trained, writes new questions aimed at the mistakes of "
        "the model in training, the solver. The solver learns to prefer its solutions that pass to "
        "those that fail, and a second copy, the challenger, learns to imitate the teacher's "
        "questions."
    )
    source = "arXiv 2509.24726"
    schema = SocraticZeroSettings
    presets = SOCRATIC_ZERO_PRESETS
    needs = Needs(answers=True)
    stages = ("train", "distil", "evaluate", "watch")
    roles = trained = ("challenger", "solver")
    supervision = "distilled from a teacher"

    @property
    def other_models(self) -> dict[str, str]:
        name = self.settings.teacher.model
        return super().other_models | ({"teacher.model": name} if name else {})

    @property
    def replies_per_round(self) -> int:
        own, questions = self.settings.reward, self.settings.given.limit or 1000
        return questions * (
            own.attempts * (1 + self.settings.teacher.samples) + own.variants * (3 + own.attempts)
        )

    def prompt_of(self, role: str, question: str) -> Prompt:
        return (
            self.solver_prompt(question)
            if role == "solver"
            else self._asking(_request(question, REPLY))
        )

    def play(self, scene: Scene) -> list[Rollout]:
        own, pool = self.settings.reward, scene.notes.pool
        older = [task for task in pool if task.joined < self.round - 1]
        tasks = [task for task in pool if task.joined == self.round - 1]
        tasks += scene.rng.sample(older, math.ceil(own.replay * len(older)))
        tasks = tasks or scene.draw(1)
        groups = scene.pose(tasks, own.attempts)
        rewards, requests = list[Reward](), list[tuple[str, PoolEntry]]()
        grades = map(list, self._grade(scene, tasks, groups))
        for task, group, graded in zip(tasks, groups, grades, strict=True):
            failed = [
                after_thinking(r.text)
                for r, g in zip(group, graded, strict=True)
                if g.weight and not g.value
            ]
            if any(grade.value for grade in graded):
                requests.append((_request(task.text, scene.rng.choice(failed or [""])), task))
            elif task.solution:
                group.append(self._reference(scene.policies["solver"], task))
                graded.append(Reward(1.0, {"reference": 1.0}, task.question_id, task.label))
            rewards += graded
        self._extend(scene, requests)
        return group_relative(groups, rewards)

    def lessons(self, challenger: Policy, pool: Sequence[PoolEntry]) -> list[Rollout]:
        """The challenger's: every question of the teacher's so far."""
        if not (tasks := [task for task in pool if task.request]):
            raise InputError(
                "none of the teacher's questions passed its own check, so there is nothing to "
                "imitate. See the curriculum table; raise reward.variants or change teacher.model."
            )
        groups = [
            [challenger.force(self._asking(str(t.request)), f"{OPEN}\n{t.text}\n{CLOSE}")]
            for t in tasks
        ]
        rewards = [
            Reward(self.utility(t.success), {"success": t.success}, t.question_id, t.label)
            for t in tasks
        ]
        return group_relative(groups, rewards, rule=as_weights)

    def utility(self, success: float) -> float:
        own = self.settings.reward
        return math.exp(-((success - own.target) ** 2) / (2 * own.width**2))

    def _grade(
        self, scene: Scene, tasks: list[PoolEntry], groups: list[list[Reply]]
    ) -> Sequence[Sequence[Reward]]:
        own = self.settings.reward
        pairs = [(t, reply) for t, group in zip(tasks, groups, strict=True) for reply in group]
        if own.teacher_grades:
            cases = [
                Case("answer", t.question_id, t.text, after_thinking(r.text), t.label)
                for t, r in pairs
            ]
            ratings = zip(pairs, scene.rate(cases, "teacher"), strict=True)
            grades = [_graded(task, rating) for (task, _), rating in ratings]
        else:
            grades = [match_reward(self.read_answer(r), t.label, t.question_id) for t, r in pairs]
        return in_groups(grades, own.attempts)

    def _extend(self, scene: Scene, requests: list[tuple[str, PoolEntry]]) -> None:
        """A new question stays if two solutions of the teacher's agree."""
        own = self.settings.reward
        written = scene.ask(
            "teacher", [(self._asking(text), t) for text, t in requests], own.variants
        )
        usable = [question for _, question in written if not question.problem]
        solutions = scene.pose(usable, 2, "teacher")
        vetted = {
            question: first
            for question, (first, second) in zip(usable, solutions, strict=True)
            if match_reward(self.read_answer(second), self.read_answer(first), "").value
        }
        solved = scene.solve([*vetted], own.attempts)
        for number, (_, question) in enumerate(written):
            if question not in vetted:
                scene.decide(question, "teacher_disagrees")
                continue
            label = self.read_answer(vetted[question])
            answers = solved[question.question_id].answers
            success = fmean(match_reward(answer, label, "").value for answer in answers)
            request, _ = requests[number // own.variants]
            scene.decide(
                question,
                None,
                label,
                solution=vetted[question].text,
                request=request,
                success=success,
            )

    def _asking(self, request: str) -> Prompt:
        return variant_prompt(self.settings.prompts.style, TASK, request)

    def _reference(self, solver: Policy, task: PoolEntry) -> Reply:
        text = str(task.solution)
        if self.read_answer(Reply((), text=text)) is None:
            text += f"\nThe answer is \\boxed{{{task.label}}}."
        return solver.force(self.solver_prompt(task.text), text)


def _request(question: str, failed: str) -> str:
    return f"{question}\nA wrong solution: {failed}" if failed else question


def _graded(task: PoolEntry, rating: Rating) -> Reward:
    """A solution with no readable grade is neither a winner nor a loser."""
    passed, parts = float(rating.reaches(PASS)), {"rating": rating.value}
    return Reward(passed, parts, task.question_id, task.label).unless(rating.problem)
