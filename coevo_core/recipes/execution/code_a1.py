"""Code-A1 (arXiv 2603.15611): a tester with weights of its own reads each program and attacks it.

With f the program's failures among a suite's first 8 sound tests, over 8, and h its failure rate
on the mistake book's:

challenger  (validity + (f - h + 1) / 2) / 2, less its share of odd characters
solver      the mean of its pass rates on the new tests and on the book's
"""

from statistics import fmean, pstdev
from string import printable

from coevo_core.config.fields import Count, Section, setting
from coevo_core.config.parts import Given
from coevo_core.config.roles import Role
from coevo_core.config.schema import Settings
from coevo_core.config.training import Training
from coevo_core.config.validation import Values
from coevo_core.grading.thinking import after_thinking
from coevo_core.prompting import Prompt
from coevo_core.recipe.base import ON_A_TOY, Recipe
from coevo_core.recipe.phases import Update
from coevo_core.recipe.presets import HUMAN_EVAL, SMALL_CODE, SMALL_UPDATE
from coevo_core.recipe.roles import Trained
from coevo_core.recipe.run import Run
from coevo_core.recipes.execution.duels import Duel, MistakeBook, Suite, fight
from coevo_core.records import PoolEntry
from coevo_core.sampling.reply import Reply
from coevo_core.scheduler import gather
from coevo_core.task.code import EXAMPLES, IN_A_BLOCK, assertions, block
from coevo_core.training.rollouts import Reward

UPDATE = Training(
    batches=1, prompts=256, samples=8, prompts_per_update=None, kl=0.001, clip_high=0.28
)
_SMALL: Values = {**SMALL_UPDATE, "prompts": 2, "samples": 3}


class Rewards(Section):
    tests: Count = setting(8, "that a suite should have", shown=True)
    replayed: Count = setting(8, "of the mistake book's tests for each problem")


class CodeA1Settings(Settings):
    given: Given = setting(Given(source="starter_code"), "Functions with reference solutions.")
    challenger: Role = setting(Role(), "The role that writes tests.")
    reward: Rewards = setting(Rewards(), "The tests that a program meets.")
    train_challenger: Training = setting(UPDATE, "GRPO; its samples are the suites for a program.")
    train_solver: Training = setting(UPDATE, "GRPO; its samples are the programs for a problem.")


def attack_prompt(style: str, problem: str, program: str, tests: int) -> Prompt:
    def shown(problem: str, program: str) -> str:
        return f"{problem}\n\nThis attempt may have a bug:\n{block(program)}"

    if style == "paper":
        return Prompt(
            f"Write {tests} different tests that expose the attempt's bugs, the likeliest first. "
            "Aim at boundaries and gaps in its logic. Put them in one Python block, each as a line "
            "`assert call == value`, with literals, and the value that a right program gives.",
            shown(problem, program),
        )
    examples = tuple((shown(p, code), block(assertions(calls))) for p, code, calls in EXAMPLES)
    return Prompt("You test Python functions.", shown(problem, program), examples, IN_A_BLOCK)


def _replies(settings: CodeA1Settings) -> int:
    return settings.train_solver.samples * (1 + settings.train_challenger.samples)


class CodeA1(Recipe[CodeA1Settings]):
    summary = "A tester attacks the solver's programs, and a book keeps the tests that they failed."
    description = (
        "One copy of the model, the solver, writes programs, and is rewarded when they pass tests. "
        "A second copy, the challenger, writes those tests, and is rewarded for finding faults."
    )
    source = "arXiv 2603.15611"
    evidence = ON_A_TOY
    schema = CodeA1Settings
    presets = {
        "smoke": {
            **SMALL_CODE,
            "given": {"source": "starter_code"},
            "challenger": {"max_tokens": 40},
            "reward": {"tests": 2},
            "train_challenger": _SMALL,
            "train_solver": {**_SMALL, "prompts": 4, "samples": 4},
        },
        "paper": {
            **HUMAN_EVAL,
            "rounds": 19,
            "model": {"name": "Qwen/Qwen2.5-Coder-1.5B-Instruct"},
            "train_challenger": {"batches": 6},
            "train_solver": {"batches": 6},
        },
    }
    needs = ("programs", "labels", "solutions", "sandbox")
    roles = {"challenger": Trained(), "solver": Trained()}
    phases = (
        Update(
            "challenger", "attack", "problems", per="item", uses=["train_solver"], replies=_replies
        ),
        Update(
            "solver", "defend", "problems", per="item", uses=["train_challenger"], replies=_replies
        ),
    )

    def challenger_prompt(self, question: str, program: str) -> Prompt:
        return attack_prompt(self.task.style, question, program, self.settings.reward.tests)

    def problems(self, run: Run, count: int) -> list[PoolEntry]:
        """Opens the book for the batch, as it now stands."""
        self._book = MistakeBook(self.tables.counts, self.settings.reward.replayed)
        return run.draw("pool", count)

    async def attack(self, run: Run, problem: PoolEntry) -> None:
        """The tester learns from the program whose suites differ most."""
        duels = await self._duels(run, problem)
        duel = max(duels, key=lambda d: pstdev(self.tester_reward(d, s).value for s in d.suites))
        for suite in duel.suites:
            run.reward(suite.reply, self.tester_reward(duel, suite))

    async def defend(self, run: Run, problem: PoolEntry) -> None:
        for duel in await self._duels(run, problem):
            run.reward(duel.program, self.solver_reward(duel))

    def tester_reward(self, duel: Duel, suite: Suite) -> Reward:
        size, text = self.settings.reward.tests, after_thinking(suite.reply.text)
        validity = max(0.0, min(len(suite.tests) / size, 1 - suite.slips / size))
        attack = suite.passes[:size].count(False) / size
        if duel.book_passes and suite.tests:
            attack = (attack + fmean(duel.book_passes)) / 2
        odd = sum(character not in printable for character in text) / (len(text) or 1)
        parts = {"validity": validity, "attack": attack, "odd_characters": odd}
        value, error = ((validity + attack) / 2, None) if duel.loads else (0.0, "no_program")
        return Reward(value - odd, parts, problem=error)

    def solver_reward(self, duel: Duel) -> Reward:
        def rate(suite: Suite) -> float:
            return fmean([fmean(own) for own in (suite.passes, duel.book_passes) if own] or [0])

        parts = {"book": fmean(duel.book_passes)} if duel.book_passes else {}
        error = None if duel.loads else "no_program"
        return Reward(fmean(map(rate, duel.suites)), parts, problem=error)

    async def _duels(self, run: Run, problem: PoolEntry) -> list[Duel]:
        async def duel(program: Reply) -> Duel:
            prompt = self.challenger_prompt(problem.text, self.task.read(program) or "")
            tests = await run.challenger.replies(prompt, own.train_challenger.samples)
            return await fight(
                own.sandbox, problem, book.worst(problem.question_id), program, tests
            )

        own, book = self.settings, self._book
        programs = await run.solver.replies(
            self.solver_prompt(problem.text), own.train_solver.samples
        )
        book.update(problem.question_id, duels := await gather(map(duel, programs)))
        return duels
