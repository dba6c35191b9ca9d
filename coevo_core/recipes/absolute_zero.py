"""Absolute Zero (arXiv 2505.03335): one policy sets puzzles about programs, and solves them.

            malformed   never solved, always solved, or wrong   otherwise
challenger  -1          -0.5                                    1 - the solver's success
solver      -1          -0.5                                    1
Advantages compare all of a role's replies of one kind: deduction, abduction or induction.
"""

from collections.abc import Sequence
from itertools import chain
from statistics import fmean

from coevo_core.config.fields import Count, Section, setting
from coevo_core.config.roles import Role
from coevo_core.config.schema import Settings
from coevo_core.config.training import OneRollout
from coevo_core.grading.code_blocks import fenced
from coevo_core.play.one_policy import OnePolicy
from coevo_core.play.scene import Scene
from coevo_core.presets.execution import ABSOLUTE_ZERO_PRESETS
from coevo_core.prompting import Prompt
from coevo_core.prompts import puzzling
from coevo_core.prompts.puzzling import DEDUCTION, INDUCTION, KINDS
from coevo_core.recipes.puzzle_buffers import Buffer, Buffers, Proposed, fill
from coevo_core.records import CODE
from coevo_core.sampling.policy import Reply
from coevo_core.training.rollouts import Reward, Rollout, group_relative

MALFORMED, USELESS = -1.0, -0.5


class Rewards(Section):
    attempts: Count = setting(8, "solver replies behind a puzzle's success", shown=True)


class AbsoluteZeroSettings(Settings):
    challenger: Role = setting(Role(), "The policy as the setter of puzzles.")
    reward: Rewards = setting(Rewards(), "How a puzzle's worth is measured.")
    filter: Buffers = setting(Buffers(), "Every valid puzzle joins the pool.")
    train_solver: OneRollout = setting(
        OneRollout(batches=100, prompts=64, prompts_per_update=None, kl=0.0, clip_high=0.2),
        "One update for both roles, with that many prompts for each kind and role.",
    )


class AbsoluteZero(OnePolicy[AbsoluteZeroSettings]):
    summary = "One policy sets and solves puzzles about programs; running them gives the truth."
    description = (
        "One model plays two roles. As the challenger it sets puzzles about small Python programs, "
        "and as the solver it is rewarded for solving them. Running the programs tells which "
        "answers are right."
    )
    source = "arXiv 2505.03335"
    schema = AbsoluteZeroSettings
    presets = ABSOLUTE_ZERO_PRESETS
    roles = ("challenger", "solver")
    answers_in = CODE
    question_tokens = 1024
    keeps_pool = runs_code = True

    @property
    def replies_per_round(self) -> int:
        return super().replies_per_round * len(KINDS) * (2 + self.settings.reward.attempts)

    def prompt_of(self, role: str, question: str) -> Prompt:
        style = self.settings.prompts.style
        if role == "solver":
            return puzzling.solver_prompt(style, INDUCTION, question)
        return puzzling.program_prompt(style, DEDUCTION, [question] * self.settings.filter.examples)

    def read_answer(self, reply: Reply) -> str | None:
        return next(reversed(fenced(reply.text, *puzzling.ANSWER_LABELS.values())), None)

    def play(self, scene: Scene) -> list[Rollout]:
        size = self.settings.train_solver.rollouts_per_batch
        buffers = [Buffer(scene, kind, self.settings.filter, size) for kind in KINDS]
        if not scene.notes.pool:
            fill(buffers)
        proposals = [buffer.grow() for buffer in buffers]
        earned = [*chain(*map(self._worth, buffers, proposals))]
        solved = [*map(self._solve, buffers, proposals)]
        replies = [[one.reply for one in own] for own in proposals]
        answers = [[reply for reply, _ in own] for own in solved if own]
        return [
            *group_relative(replies, earned, "challenger"),
            *group_relative(answers, [reward for _, reward in chain(*solved)], "solver"),
        ]

    def challenger_reward(self, success: float) -> float:
        return 1 - success if 0 < success < 1 else USELESS

    def _worth(self, buffer: Buffer, proposed: Sequence[Proposed]) -> list[Reward]:
        tasks = [one.task for one in proposed if one.task]
        outcomes, rewards = iter(buffer.attempt(tasks, self.settings.reward.attempts)), []
        for _, question, task in proposed:
            value, parts = MALFORMED, {buffer.kind: 1.0}
            if task:
                replies, verdicts = zip(*next(outcomes), strict=True)
                parts["success"] = success = fmean(map(bool, verdicts))
                buffer.scene.note_success(question, replies, success)
                value = self.challenger_reward(success)
            rewards.append(Reward(value, parts, question.question_id, problem=question.problem))
        return rewards

    def _solve(self, buffer: Buffer, proposed: Sequence[Proposed]) -> list[tuple[Reply, Reward]]:
        """The new puzzles first, topped up with older ones."""
        tasks = [one.task for one in proposed if one.task]
        tasks += buffer.draw(len(proposed) - len(tasks))
        solved = []
        for task, ((reply, is_right),) in zip(tasks, buffer.attempt(tasks, 1), strict=True):
            value, problem = (
                (MALFORMED, "no_answer")
                if is_right is None
                else (1.0 if is_right else USELESS, None)
            )
            solved.append(
                (reply, Reward(value, {task.kind: 1.0}, task.question_id, problem=problem))
            )
        return solved
