"""ReVeal (arXiv 2506.11442): one model writes code, tests it, and revises until its tests pass.

With q a program's share of the true tests, every turn earns 5 times the last q, and 1 or -1 for
the layout. A program adds 5 times its gain in q. Tests add their valid share and the next gain.

A turn's baseline is its group's mean at that turn, where the paper has a learned value.
"""

from collections.abc import Sequence
from itertools import pairwise

from coevo_core.config.fields import setting
from coevo_core.config.parts import Given
from coevo_core.config.roles import Role
from coevo_core.config.training import Training
from coevo_core.grading.code_blocks import find_program
from coevo_core.grading.programs import Check, completed, passed, read_assertions
from coevo_core.prompting import Prompt
from coevo_core.recipe.base import ON_A_TOY
from coevo_core.recipe.phases import Update
from coevo_core.recipe.presets import HUMAN_EVAL, SMALL_CODE
from coevo_core.recipe.roles import Shared, Trained
from coevo_core.recipe.run import Run
from coevo_core.recipes.execution.code_a1 import attack_prompt
from coevo_core.recipes.on_pool import QUICK_UPDATE, presets
from coevo_core.recipes.revision.loop import (
    LONGEST_FAULT,
    REPAIR,
    Critique,
    Revising,
    Revision,
    RevisionSettings,
)
from coevo_core.records import PoolEntry
from coevo_core.sampling.reply import Reply
from coevo_core.task.code import first_failure, run_checks
from coevo_core.training.rollouts import centred

SCALE, TESTS = 5, 4


class ReVealSettings(RevisionSettings):
    given: Given = setting(Given(source="starter_code"), "Functions with tests and solutions.")
    tester: Role = setting(Role(max_tokens=1024), "The solver's weights, which write tests.")
    revise: Revising = setting(Revising(attempts=3), "How often it tries.")
    train_solver: Training = setting(
        Training(batches=100, prompts=64, samples=8, prompts_per_update=None), "GRPO on every turn."
    )


def returns(scores: Sequence[float], valid: Sequence[float], is_laid_out: bool) -> list[float]:
    """Gives the return of each turn: the first program, its tests, the next program, and so on."""
    outcome = SCALE * scores[-1] + (1 if is_laid_out else -1)
    gains = [SCALE * (after - before) for before, after in pairwise([0, *scores])]
    tests = [share + gain for share, gain in zip(valid, [*gains[1:], 0], strict=False)]
    turns = [one for number, gain in enumerate(gains) for one in (gain, *tests[number:][:1])]
    return [outcome + one for one in turns]


class ReVeal(Revision[ReVealSettings]):
    summary = "It writes a program and tests for it, and revises until its own tests pass."
    description = (
        "One model plays two roles. As the solver it writes a program, and as the tester it writes "
        "tests. It revises when a test fails, and earns for each gain and for each valid test."
    )
    source = "arXiv 2506.11442"
    evidence = ON_A_TOY
    schema = ReVealSettings
    presets = presets(
        {
            **SMALL_CODE,
            "given": {"source": "starter_code"},
            "tester": {"max_tokens": 40},
            "revise": {"attempts": 2},
            "train_solver": QUICK_UPDATE,
        },
        {**HUMAN_EVAL, "rounds": 1, "model": {"name": "Qwen/Qwen2.5-7B-Instruct"}},
    )
    needs = ("programs", "labels", "solutions", "sandbox")
    roles = {"solver": Trained(turns=2), "tester": Shared()}
    answer_uses = ("tester",)
    phases = (
        Update("solver", "play", "pool", rule=centred, replies=lambda s: 2 * s.revise.attempts - 1),
    )

    def tester_prompt(self, question: str, program: str) -> Prompt:
        return attack_prompt(self.task.style, question, program, TESTS)

    async def critique(self, run: Run, prompt: Prompt, attempt: Reply) -> Critique:
        reply, tests = await self._tests(run, prompt.user, attempt)
        return Critique(await self._message(run, prompt.user, attempt, tests), [reply])

    async def play(self, run: Run, problem: PoolEntry) -> None:
        prompt, sandbox = self.solver_prompt(problem.text), self.settings.sandbox
        program, valid = await run.solver.reply(prompt), []
        turns, checks = [program], [await self.task.check(problem, program)]
        while len(checks) < self.settings.revise.attempts:
            reply, tests = await self._tests(run, problem.text, program)
            runs = await run_checks(sandbox, completed(problem.text, problem.solution), tests)
            sound = [test for test, passes in zip(tests, passed(runs), strict=True) if passes]
            turns.append(reply)
            valid.append(len(sound) / max(len(tests), 1))
            if not (message := await self._message(run, problem.text, program, sound)):
                break
            turns.append(program := await run.solver.reply(prompt.followed(program.text, message)))
            checks.append(await self.task.check(problem, program))
        is_laid_out = all(check.parts["format"] for check in checks)
        values = returns([check.value for check in checks], valid, is_laid_out)
        for number, (turn, value) in enumerate(zip(turns, values, strict=True)):
            run.reward(turn, value, (run.group, number), match=checks[-1].value)

    async def _tests(self, run: Run, problem: str, program: Reply) -> tuple[Reply, list[Check]]:
        reply = await run.tester.reply(self.tester_prompt(problem, self.task.read(program) or ""))
        return reply, [*dict.fromkeys(read_assertions(find_program(reply.text) or ""))][:TESTS]

    async def _message(self, run: Run, problem: str, program: Reply, tests: list[Check]) -> str:
        source = completed(problem, self.task.read(program))
        fault = await first_failure(self.settings.sandbox, source, tests)
        return fault and f"{run.solver.prompter.clip(fault, LONGEST_FAULT)}\n{REPAIR}"
