"""Absolute Zero (arXiv 2505.03335): one policy sets puzzles about programs, and solves them.

            malformed   never solved, always solved, or wrong   otherwise
challenger  -1          -0.5                                    1 - the solver's success
solver      -1          -0.5                                    1
Advantages compare all of a role's replies of one kind: deduction, abduction or induction.
"""

from collections.abc import Awaitable
from functools import cached_property
from statistics import fmean

from coevo_core.config.fields import Count, GroupSize, Section, setting
from coevo_core.config.roles import Role
from coevo_core.config.schema import Settings
from coevo_core.config.training import OneRollout
from coevo_core.grading.code_blocks import fenced
from coevo_core.grading.programs import Check, as_label, checks_in
from coevo_core.grading.questions import Parsed
from coevo_core.prompting import Prompt
from coevo_core.recipe.base import ON_A_TOY, Recipe
from coevo_core.recipe.phases import Update
from coevo_core.recipe.presets import HUMAN_EVAL, SHORT, SMALL_CODE, SMALL_UPDATE
from coevo_core.recipe.roles import Shared, Trained
from coevo_core.recipe.run import Run, Written
from coevo_core.recipes.execution import puzzle_prompts as prompts
from coevo_core.recipes.execution import puzzles
from coevo_core.recipes.execution.puzzle_prompts import ABDUCTION, DEDUCTION, INDUCTION, KINDS
from coevo_core.records import PoolEntry
from coevo_core.sampling.reply import Reply
from coevo_core.scheduler import gather
from coevo_core.task.base import Task, Text
from coevo_core.task.code import Code
from coevo_core.training.rollouts import Reward

MALFORMED, USELESS = -1.0, -0.5
IDENTITY, ITS_CHECK = "def f(x):\n    return x", Check("call", "f('Hello')", "'Hello'")


class Buffers(Section):
    first: int = setting(256, "puzzles of each kind to find before training", shown=True, ge=0)
    first_tries: int = setting(64, "most batches of each kind to find them in", ge=0)
    newest: Count = setting(16_384, "puzzles of each kind that may be drawn")
    examples: Count = setting(6, "earlier puzzles that the challenger sees")
    inputs: GroupSize = setting(10, "for induction; the solver sees half")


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


class Puzzles(Code):
    def read(self, reply: Text) -> str | None:
        return next(reversed(fenced(reply.text, *prompts.ANSWER_LABELS.values())), None)


class AbsoluteZero(Recipe[AbsoluteZeroSettings]):
    summary = "One policy sets and solves puzzles about programs; running them gives the truth."
    description = (
        "One model plays two roles. As the challenger it sets puzzles about small Python programs, "
        "and as the solver it is rewarded for solving them. Running the programs tells which "
        "answers are right."
    )
    source = "arXiv 2505.03335"
    evidence = ON_A_TOY
    schema = AbsoluteZeroSettings
    question_tokens = 1024
    presets = {
        "smoke": {
            **SMALL_CODE,
            "challenger": SHORT,
            "reward": {"attempts": 4},
            "filter": {"first": 0, "examples": 1, "inputs": 2},
            "train_solver": {**SMALL_UPDATE, "prompts": 4, "temperature": 0.7},
        },
        "paper": {**HUMAN_EVAL, "rounds": 5, "model": {"name": "Qwen/Qwen2.5-Coder-7B"}},
    }
    needs = ("programs", "pool", "sandbox")
    roles = {"challenger": Shared(), "solver": Trained()}
    phases = (Update("solver", "play", replies=lambda s: len(KINDS) * (2 + s.reward.attempts)),)

    @cached_property
    def task(self) -> Task:
        return Puzzles(self.settings)

    def challenger_prompt(self, question: str) -> Prompt:
        shown = [question] * self.settings.filter.examples
        return prompts.program_prompt(self.task.style, DEDUCTION, shown)

    def longest_solver_prompt(self, question: str, kind: str = INDUCTION) -> Prompt:
        return prompts.solver_prompt(self.task.style, kind, question)

    async def play(self, run: Run) -> None:
        """Induction comes last, because its programs are those of the other two kinds."""
        size = self.settings.train_solver.rollouts_per_batch
        if not self.tables.pool:
            await self._fill(run)
        for kind in KINDS:
            new = [*filter(None, await run.each(self.challenge, [kind] * size))]
            await run.each(self.solve, new + self._draw(run, size - len(new), kind))

    async def propose(self, run: Run, kind: str) -> tuple[Written, PoolEntry | None]:
        """Every valid puzzle joins the pool, whatever it will earn."""
        own, style, given = self.settings.filter, self.task.style, None
        if kind == INDUCTION:
            given = self._draw(run, 1, DEDUCTION, ABDUCTION)[0].solution or ""
            prompt = prompts.inputs_prompt(style, given, own.inputs)
        else:
            shown = run.rng.sample(old := self._buffer(kind), min(len(old), own.examples))
            prompt = prompts.program_prompt(style, kind, [*map(_as_proposal, shown)])

        def parse(reply: Reply) -> Awaitable[Parsed]:
            proposal = puzzles.Proposal.read(kind, reply.text, given, own.inputs)
            return puzzles.as_puzzle(self.settings.sandbox, proposal)

        question = await run.ask("challenger", prompt, parse=parse, topic=kind)
        if not run.decide(question, None, question.label):
            return question, None
        program = puzzles.Proposal.read(kind, question.reply, given, own.inputs).program
        return question, run.add_to_pool(question, question.label, solution=program, kind=kind)

    async def challenge(self, run: Run, kind: str) -> PoolEntry | None:
        (question, puzzle), value, parts = await self.propose(run, kind), MALFORMED, {kind: 1.0}
        if puzzle:
            prompt = self.longest_solver_prompt(puzzle.text, kind)
            attempts = await run.attempt(puzzle, self.settings.reward.attempts, prompt=prompt)
            verdicts = await gather(self._is_right(puzzle, one.text) for one in attempts)
            parts["success"] = success = fmean(map(bool, verdicts))
            run.success(attempts, success, puzzle.label)
            value = self.challenger_reward(success)
        run.reward(question, Reward(value, parts, problem=question.problem), group=kind)
        return puzzle

    def challenger_reward(self, success: float) -> float:
        return 1 - success if 0 < success < 1 else USELESS

    async def solve(self, run: Run, puzzle: PoolEntry) -> None:
        reply = await run.solver.reply(self.longest_solver_prompt(puzzle.text, puzzle.kind))
        is_right, parts = await self._is_right(puzzle, reply.text), {puzzle.kind: 1.0}
        reward = Reward(1.0 if is_right else USELESS, parts)
        unread = Reward(MALFORMED, parts, problem="no_answer")
        run.reward(reply, unread if is_right is None else reward, group=puzzle.kind)

    async def _fill(self, run: Run) -> None:
        """Fills the pool from the identity function alone, and without training."""
        own, size = self.settings.filter, self.settings.train_solver.rollouts_per_batch
        for kind in KINDS:
            if kind != INDUCTION:
                first = (
                    prompts.puzzle(kind, IDENTITY, [ITS_CHECK]),
                    as_label([ITS_CHECK]),
                    IDENTITY,
                )
                entry = PoolEntry(self.round, f"first-{kind}", *first, self.round, kind=kind)
                self.tables.pool.append(entry)
            for _ in range(own.first_tries):
                if len(self._buffer(kind)) < own.first:
                    await run.each(self.propose, [kind] * size)

    def _buffer(self, *kinds: str) -> list[PoolEntry]:
        own = [entry for entry in self.tables.pool if entry.kind in kinds]
        return own[-self.settings.filter.newest * len(kinds) :]

    def _draw(self, run: Run, count: int, *kinds: str) -> list[PoolEntry]:
        return run.rng.choices(own, k=count) if (own := self._buffer(*kinds)) else []

    def _is_right(self, puzzle: PoolEntry, reply: str) -> Awaitable[bool | None]:
        return puzzles.is_right(self.settings.sandbox, puzzle, reply)


def _as_proposal(puzzle: PoolEntry) -> str:
    return prompts.proposal(puzzle.solution or "", prompts.arguments(checks_in(puzzle.label)[0]))
