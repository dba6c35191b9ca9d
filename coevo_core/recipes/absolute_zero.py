"""Absolute Zero (arXiv 2505.03335): one policy sets puzzles about programs, and solves them.

            malformed   never solved, always solved, or wrong   otherwise
challenger  -1          -0.5                                    1 - the solver's success
solver      -1          -0.5                                    1
Advantages compare all of a role's replies of one kind: deduction, abduction or induction.
"""

from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean
from typing import NamedTuple

from coevo_core.batching import in_rows
from coevo_core.checking.programs import Check, as_label, checks_in
from coevo_core.checking.python_text import fenced
from coevo_core.config.fields import Count, GroupSize, Section, setting
from coevo_core.config.schema import Role, Settings
from coevo_core.prompting import Prompt
from coevo_core.recipes import execution_presets, judged, puzzle_prompts, puzzles
from coevo_core.recipes.one_policy import OnePolicy
from coevo_core.recipes.puzzle_prompts import ABDUCTION, DEDUCTION, INDUCTION, KINDS
from coevo_core.recipes.scene import Scene
from coevo_core.records import CODE, Question, Task
from coevo_core.sampling.player import Reply
from coevo_core.training.episodes import Episode, Reward, group_relative

IDENTITY, ITS_CHECK = "def f(x):\n    return x", Check("call", "f('Hello')", "'Hello'")
MALFORMED, USELESS = -1.0, -0.5


class Rewards(Section):
    attempts: Count = setting(8, "solver replies behind a puzzle's success", shown=True)


class Buffers(Section):
    first: int = setting(256, "puzzles of each kind to find before training", shown=True, ge=0)
    first_tries: int = setting(64, "most batches of each kind to find them in", ge=0)
    newest: Count = setting(16_384, "puzzles of each kind that may be drawn")
    examples: Count = setting(6, "earlier puzzles that the challenger sees")
    inputs: GroupSize = setting(10, "for induction; the solver sees half")


class AbsoluteZeroSettings(Settings):
    challenger: Role = setting(Role(), "The policy as the setter of puzzles.")
    reward: Rewards = setting(Rewards(), "How a puzzle's worth is measured.")
    filter: Buffers = setting(Buffers(), "Every valid puzzle joins the pool.")
    train_solver: judged.OneRollout = setting(
        judged.OneRollout(batches=100, prompts=64, prompts_per_update=None, kl=0.0, clip_high=0.2),
        "One update for both roles, with that many prompts for each kind and role.",
    )


class Proposed(NamedTuple):
    reply: Reply
    question: Question
    task: Task | None


class AbsoluteZero(OnePolicy[AbsoluteZeroSettings]):
    summary = "One policy sets and solves puzzles about programs; running them gives the truth."
    source = "arXiv 2505.03335"
    schema = AbsoluteZeroSettings
    presets = execution_presets.ABSOLUTE_ZERO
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
            return puzzle_prompts.solver_prompt(style, INDUCTION, question)
        return puzzle_prompts.program_prompt(
            style, DEDUCTION, [question] * self.settings.filter.examples
        )

    def read_answer(self, reply: Reply) -> str | None:
        return next(reversed(fenced(reply.text, *puzzle_prompts.ANSWER_LABELS.values())), None)

    def play(self, scene: Scene) -> list[Episode]:
        if not scene.notes.pool:
            self._start_pool(scene)
        set_by_kind = [self._propose(scene, kind) for kind in KINDS]
        earned = [
            self._worth(scene, kind, own) for kind, own in zip(KINDS, set_by_kind, strict=True)
        ]
        solved = [
            self._solve(scene, kind, own) for kind, own in zip(KINDS, set_by_kind, strict=True)
        ]
        proposals = [[one.reply for one in own] for own in set_by_kind]
        answers = [replies for replies, _ in solved if replies]
        return [
            *group_relative(proposals, [r for own in earned for r in own], "challenger"),
            *group_relative(answers, [r for _, own in solved for r in own], "solver"),
        ]

    def challenger_reward(self, success: float) -> float:
        return 1 - success if 0 < success < 1 else USELESS

    def _start_pool(self, scene: Scene) -> None:
        own, label = self.settings.filter, as_label([ITS_CHECK])
        for kind in (DEDUCTION, ABDUCTION):
            text = puzzle_prompts.puzzle(kind, IDENTITY, [ITS_CHECK])
            scene.notes.pool.append(
                Task(self.round, f"first-{kind}", text, label, IDENTITY, self.round, kind=kind)
            )
        for kind in KINDS:
            for _ in range(own.first_tries):
                if len(self._buffer(kind)) < own.first:
                    self._propose(scene, kind)

    def _propose(self, scene: Scene, kind: str) -> list[Proposed]:
        own, style, writer = (
            self.settings.filter,
            self.settings.prompts.style,
            scene.players["challenger"],
        )
        size, given = self.settings.train_solver.episodes_per_batch, list[str | None]()
        if kind == INDUCTION:
            given += [
                t.solution for t in scene.dice.choices(self._buffer(DEDUCTION, ABDUCTION), k=size)
            ]
            prompts = [
                puzzle_prompts.inputs_prompt(style, code or "", own.inputs) for code in given
            ]
        else:
            given += [None] * size
            prompts = [
                puzzle_prompts.program_prompt(style, kind, self._examples(scene, kind))
                for _ in given
            ]
        replies = [reply for (reply,) in scene.reply("challenger", prompts)]
        proposals = [
            puzzles.Proposal.read(kind, r.text, code, own.inputs)
            for r, code in zip(replies, given, strict=True)
        ]
        made = zip(replies, puzzles.as_puzzles(self.settings.sandbox, proposals), strict=True)
        first = len(scene.notes.questions)
        questions = scene.note(
            [
                replace(self.as_question(writer, r, n, p), topic=kind)
                for n, (r, p) in enumerate(made, first)
            ]
        )
        proposed = []
        for reply, question, proposal in zip(replies, questions, proposals, strict=True):
            scene.decide(
                question, None, question.claimed_answer, solution=proposal.program, kind=kind
            )
            proposed.append(
                Proposed(reply, question, None if question.problem else scene.notes.pool[-1])
            )
        return proposed

    def _worth(self, scene: Scene, kind: str, proposed: Sequence[Proposed]) -> list[Reward]:
        tasks, tries = [one.task for one in proposed if one.task], self.settings.reward.attempts
        outcomes = zip(
            *(in_rows(own, tries) for own in self._attempt(scene, kind, tasks, tries)), strict=True
        )
        rewards = []
        for _, question, task in proposed:
            reward = Reward(MALFORMED, {kind: 1.0}, question.question_id, problem=question.problem)
            if task:
                replies, verdicts = next(outcomes)
                scene.note_success(question, replies, success := fmean(map(bool, verdicts)))
                reward = replace(
                    reward,
                    value=self.challenger_reward(success),
                    parts={kind: 1.0, "success": success},
                )
            rewards.append(reward)
        return rewards

    def _solve(
        self, scene: Scene, kind: str, proposed: Sequence[Proposed]
    ) -> tuple[list[Reply], list[Reward]]:
        tasks = [one.task for one in proposed if one.task]
        if buffer := self._buffer(kind):
            tasks += scene.dice.choices(buffer, k=len(proposed) - len(tasks))
        replies, verdicts = self._attempt(scene, kind, tasks, 1)
        values = {True: 1.0, False: USELESS, None: MALFORMED}
        return replies, [
            Reward(
                values[right],
                {kind: 1.0},
                task.question_id,
                problem="no_answer" if right is None else None,
            )
            for task, right in zip(tasks, verdicts, strict=True)
        ]

    def _attempt(
        self, scene: Scene, kind: str, tasks: Sequence[Task], tries: int
    ) -> tuple[list[Reply], list[bool | None]]:
        prompts = [
            puzzle_prompts.solver_prompt(self.settings.prompts.style, kind, t.text) for t in tasks
        ]
        pairs = zip(tasks, scene.reply("solver", prompts, tries), strict=True)
        work = [(task, reply) for task, group in pairs for reply in group]
        verdicts = puzzles.are_right(self.settings.sandbox, [(t, r.text) for t, r in work])
        return [reply for _, reply in work], verdicts

    def _examples(self, scene: Scene, kind: str) -> list[str]:
        buffer = self._buffer(kind)
        shown = scene.dice.sample(buffer, min(len(buffer), self.settings.filter.examples))
        return [
            puzzle_prompts.proposal(
                t.solution or "", puzzle_prompts.arguments(checks_in(t.label)[0])
            )
            for t in shown
        ]

    def _buffer(self, *kinds: str) -> list[Task]:
        own = [task for task in self.notes.pool if task.kind in kinds]
        return own[-self.settings.filter.newest * len(kinds) :]
