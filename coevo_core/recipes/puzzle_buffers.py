"""Absolute Zero's pool, which has a buffer for each kind of puzzle."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from coevo_core.batching import in_groups
from coevo_core.config.fields import Count, GroupSize, Section, setting
from coevo_core.grading.programs import Check, as_label, checks_in
from coevo_core.play.scene import Scene
from coevo_core.prompting import Prompt
from coevo_core.prompts import puzzling
from coevo_core.prompts.puzzling import ABDUCTION, DEDUCTION, INDUCTION
from coevo_core.recipes import puzzles
from coevo_core.records import PoolEntry, Question
from coevo_core.sampling.policy import Reply

IDENTITY, ITS_CHECK = "def f(x):\n    return x", Check("call", "f('Hello')", "'Hello'")


class Buffers(Section):
    first: int = setting(256, "puzzles of each kind to find before training", shown=True, ge=0)
    first_tries: int = setting(64, "most batches of each kind to find them in", ge=0)
    newest: Count = setting(16_384, "puzzles of each kind that may be drawn")
    examples: Count = setting(6, "earlier puzzles that the challenger sees")
    inputs: GroupSize = setting(10, "for induction; the solver sees half")


class Proposed(NamedTuple):
    reply: Reply
    question: Question
    task: PoolEntry | None


@dataclass(frozen=True)
class Buffer:
    """It grows by a batch of `size` proposals at a time."""

    scene: Scene
    kind: str
    settings: Buffers
    size: int

    def tasks(self, *kinds: str) -> list[PoolEntry]:
        kinds = kinds or (self.kind,)
        own = [task for task in self.scene.notes.pool if task.kind in kinds]
        return own[-self.settings.newest * len(kinds) :]

    def draw(self, count: int, *kinds: str) -> list[PoolEntry]:
        return self.scene.rng.choices(tasks, k=count) if (tasks := self.tasks(*kinds)) else []

    def grow(self) -> list[Proposed]:
        """Every valid proposal joins it, whatever that will earn."""
        scene, recipe = self.scene, self.scene.recipe
        programs, prompts = zip(*self._requests(), strict=True)
        replies = [reply for (reply,) in scene.reply("challenger", prompts)]
        proposals = [
            puzzles.Proposal.read(self.kind, reply.text, program, self.settings.inputs)
            for reply, program in zip(replies, programs, strict=True)
        ]
        made = zip(replies, puzzles.as_puzzles(recipe.settings.sandbox, proposals), strict=True)
        questions = [
            replace(
                recipe.as_question(scene.policies["challenger"], reply, n, puzzle), topic=self.kind
            )
            for n, (reply, puzzle) in enumerate(made, len(scene.notes.questions))
        ]
        proposed = []
        for reply, question, proposal in zip(
            replies, scene.note(questions), proposals, strict=True
        ):
            scene.decide(
                question, None, question.claimed_answer, solution=proposal.program, kind=self.kind
            )
            proposed.append(
                Proposed(reply, question, None if question.problem else scene.notes.pool[-1])
            )
        return proposed

    def attempt(
        self, tasks: Sequence[PoolEntry], tries: int
    ) -> Sequence[Sequence[tuple[Reply, bool | None]]]:
        """For each task, the solver's replies and whether they are right."""
        prompts = [puzzling.solver_prompt(self._style, self.kind, t.text) for t in tasks]
        groups = self.scene.reply("solver", prompts, tries)
        work = [(task, reply) for task, group in zip(tasks, groups, strict=True) for reply in group]
        verdicts = puzzles.are_right(
            self.scene.recipe.settings.sandbox, [(t, r.text) for t, r in work]
        )
        return in_groups([(reply, v) for (_, reply), v in zip(work, verdicts, strict=True)], tries)

    @property
    def _style(self) -> str:
        return self.scene.recipe.settings.prompts.style

    def _requests(self) -> list[tuple[str | None, Prompt]]:
        """Each prompt, after the program that it gives."""
        if self.kind == INDUCTION:
            programs = [task.solution or "" for task in self.draw(self.size, DEDUCTION, ABDUCTION)]
            return [
                (p, puzzling.inputs_prompt(self._style, p, self.settings.inputs)) for p in programs
            ]
        tasks = self.tasks()
        count = min(len(tasks), self.settings.examples)
        shown = (
            [*map(_as_proposal, self.scene.rng.sample(tasks, count))] for _ in range(self.size)
        )
        return [(None, puzzling.program_prompt(self._style, self.kind, own)) for own in shown]


def fill(buffers: Sequence[Buffer]) -> None:
    """From the identity function alone, and without training."""
    for buffer in buffers:
        kind, round = buffer.kind, buffer.scene.round
        if kind != INDUCTION:
            text, label = puzzling.puzzle(kind, IDENTITY, [ITS_CHECK]), as_label([ITS_CHECK])
            buffer.scene.notes.pool.append(
                PoolEntry(round, f"first-{kind}", text, label, IDENTITY, round, kind=kind)
            )
        for _ in range(buffer.settings.first_tries):
            if len(buffer.tasks()) < buffer.settings.first:
                buffer.grow()


def _as_proposal(task: PoolEntry) -> str:
    given = puzzling.arguments(checks_in(task.label)[0])
    return puzzling.proposal(task.solution or "", given)
