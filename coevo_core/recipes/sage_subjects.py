"""What differs between SAGE's maths tasks and its code tasks."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Any

from coevo_core.grading import programs
from coevo_core.grading.code_blocks import read_program
from coevo_core.grading.questions import CLOSE, Parsed, parse_question
from coevo_core.grading.tags import box_format
from coevo_core.play.recipe import Recipe
from coevo_core.play.scene import Scene
from coevo_core.prompting import Prompt
from coevo_core.prompts.coding import new_problem_prompt
from coevo_core.prompts.variants import variant_prompt
from coevo_core.records import PoolEntry, Question
from coevo_core.rewards.matching import match_reward, passing_reward
from coevo_core.sampling.policy import Reply
from coevo_core.training.rollouts import Reward

TASK = (
    "You are shown a maths problem. Write a new one that is somewhat harder, complete in itself "
    "and has one short answer. Work that answer out with care."
)


@dataclass(frozen=True)
class Maths:
    recipe: Recipe[Any]

    def challenger_prompt(self, old: str) -> Prompt:
        return variant_prompt(self.recipe.settings.prompts.style, TASK, old, with_answer=True)

    def parse(self, reply: Reply, shown: Sequence[str]) -> Parsed:
        return parse_question(reply.text, reply.truncated, shown)

    def matches(self, tasks: Sequence[PoolEntry], replies: Sequence[Reply]) -> list[Reward]:
        """Each with the parts `match` and `format`."""
        rewards = []
        for task, reply in zip(tasks, replies, strict=True):
            reward = match_reward(self.recipe.read_answer(reply), task.label, task.question_id)
            rewards.append(replace(reward, parts=reward.parts | {"format": box_format(reply.text)}))
        return rewards

    def successes(
        self, scene: Scene, questions: Sequence[Question], tries: int
    ) -> dict[str, float]:
        labels = {question.question_id: question.claimed_answer for question in questions}
        return {
            id_: fmean(match_reward(answer, labels[id_], id_).value for answer in solved.answers)
            for id_, solved in scene.solve(questions, tries).items()
        }


class Code(Maths):
    def challenger_prompt(self, old: str) -> Prompt:
        return new_problem_prompt(self.recipe.settings.prompts.style, old)

    def parse(self, reply: Reply, shown: Sequence[str]) -> Parsed:
        """Its tests must all call one function, which the question must name."""
        text, _, problem = parse_question(reply.text, reply.truncated, shown, needs_answer=False)
        checks = programs.read_assertions(read_program(reply.text.rpartition(CLOSE)[2]) or "")
        functions = {check.function or "" for check in checks}
        is_testable = len(functions) == 1 and functions.pop() in text
        label = programs.as_label(checks) if checks else None
        return Parsed(text, label, problem or (None if is_testable else "no_tests"))

    def matches(self, tasks: Sequence[PoolEntry], replies: Sequence[Reply]) -> list[Reward]:
        written = [*zip(tasks, map(self.recipe.read_answer, replies), strict=True)]
        trials = ((programs.completed(t.text, p), programs.checks_in(t.label)) for t, p in written)
        outcomes = programs.run_checks(self.recipe.settings.sandbox, trials)
        return [
            passing_reward(runs, task.question_id, bool(program))
            for (task, program), runs in zip(written, outcomes, strict=True)
        ]

    def successes(
        self, scene: Scene, questions: Sequence[Question], tries: int
    ) -> dict[str, float]:
        groups = scene.pose(questions, tries)
        found = {}
        for question, replies in zip(questions, groups, strict=True):
            task = PoolEntry(
                scene.round, question.question_id, question.text, question.claimed_answer
            )
            rewards = self.matches([task] * tries, replies)
            found[task.question_id] = fmean(reward.value == 1 for reward in rewards)
            scene.note_success(question, replies, found[task.question_id])
        return found
