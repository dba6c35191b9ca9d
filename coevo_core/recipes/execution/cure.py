"""CURE (arXiv 2506.03136): one policy writes programs, and tests that tell right ones from wrong.

solver  the share of the true tests that it passes
tester  1 - q if every right program passes its test, else -q, with q the wrong ones' pass rate;
        1 or -1 if none is wrong; nothing if none is right
"""

from collections.abc import Sequence
from statistics import fmean

from coevo_core.config.fields import Count, Section, setting
from coevo_core.config.parts import Given
from coevo_core.config.roles import Role
from coevo_core.config.schema import Settings
from coevo_core.config.training import Training
from coevo_core.grading.programs import Check, checks_in, completed, passed
from coevo_core.grading.python_text import literal, plain_call
from coevo_core.grading.tags import last_tagged
from coevo_core.prompting import Blank, Prompt
from coevo_core.recipe.base import ON_A_TOY, Recipe
from coevo_core.recipe.phases import Update
from coevo_core.recipe.presets import HUMAN_EVAL, SMALL_CODE, SMALL_UPDATE
from coevo_core.recipe.roles import Shared, Trained
from coevo_core.recipe.run import Run
from coevo_core.records import CODE, HeldOut, PoolEntry
from coevo_core.sampling.reply import Reply
from coevo_core.sandbox.runner import Execution
from coevo_core.scheduler import gather
from coevo_core.task.code import EXAMPLES, passing_reward, run_checks
from coevo_core.training.rollouts import Reward, population_advantages


class Rewards(Section):
    true_tests: Count = setting(8, "most of a problem's own tests that are run")
    seconds: float = setting(1.0, "for a program on one test, in training", gt=0, le=3600)
    any_wrong: bool = setting(False, "q is 1 as soon as one wrong program passes")


class CURESettings(Settings):
    given: Given = setting(
        Given(source="Gen-Verse/CodeContests_train::train"), "Problems with tests."
    )
    tester: Role = setting(Role(), "The policy as the writer of tests.")
    reward: Rewards = setting(Rewards(), "How programs and tests are run and rewarded.")
    train_solver: Training = setting(
        Training(batches=120, prompts=100, samples=16, prompts_per_update=None, clip_high=0.2),
        "One update for both roles, with that many programs and tests for each problem.",
    )


def one_test_prompt(style: str, problem: str, is_script: bool) -> Prompt:
    """The tester sees no program, so it cannot copy one's mistakes."""
    given, result = (
        ("the whole standard input", "exactly what a right program prints")
        if is_script
        else ("one call of the function, with literal arguments", "its right value, as a literal")
    )
    if style == "paper" or is_script:
        return Prompt(
            "Write one new test for the problem. It must be correct, and should fail programs that "
            f"are nearly right. Work it out first. End with <input>{given}</input>, "
            f"<output>{result}</output> and <explanation>why</explanation>.",
            problem,
        )
    examples = tuple(
        (shown, f"<input>\n{call}\n</input>\n<output>\n{value}\n</output>")
        for shown, _, ((call, value), _) in EXAMPLES
    )
    form = (
        Blank("<input>\n", ("\n",)),
        Blank("</input>\n<output>\n", ("\n",)),
        Blank("</output>", None),
    )
    return Prompt("You write one correct test of a function.", problem, examples, form)


class CURE(Recipe[CURESettings]):
    summary = "One policy writes programs and tests; a test earns if only right programs pass it."
    description = (
        "One model plays two roles. As the solver it is rewarded for programs that pass a "
        "problem's true tests, and as the tester for new tests that tell right programs from wrong "
        "ones."
    )
    source = "arXiv 2506.03136"
    evidence = ON_A_TOY
    schema = CURESettings
    presets = {
        "smoke": {
            **SMALL_CODE,
            "given": {"source": "starter_code"},
            "tester": {"max_tokens": 32},
            "reward": {"seconds": 5.0},
            "train_solver": {**SMALL_UPDATE, "prompts": 4, "samples": 4, "temperature": 0.7},
        },
        "paper": {**HUMAN_EVAL, "rounds": 1, "model": {"name": "Qwen/Qwen2.5-7B-Instruct"}},
    }
    needs = ("programs", "labels", "sandbox")
    roles = {"solver": Trained(), "tester": Shared()}
    phases = (
        Update(
            "solver",
            "play",
            "pool",
            per="item",
            rule=population_advantages,
            replies=lambda s: 2 * s.train_solver.samples,
        ),
    )

    def tester_prompt(self, question: str, function: str | None = "f") -> Prompt:
        return one_test_prompt(self.task.style, question, is_script=function is None)

    async def play(self, run: Run, problem: PoolEntry) -> None:
        count, own = self.settings.train_solver.samples, self.settings.reward
        truths = checks_in(problem.label)[: own.true_tests]
        programs, tests = await gather(
            [
                run.solver.replies(self.solver_prompt(problem.text), count),
                run.tester.replies(self.tester_prompt(problem.text, truths[0].function), count),
            ]
        )
        are_right, checks = [], [read_test(test.text, truths[0].function) for test in tests]
        runs = await self._run(problem.text, programs, truths, own.seconds)
        for program, row in zip(programs, runs, strict=True):
            run.reward(program, passing_reward(row, bool(self.task.read(program))))
            are_right.append(all(passed(row)))
        columns = await self._passes(problem.text, programs, checks, own.seconds)
        for test, passes in zip(tests, columns, strict=True):
            run.reward(test, self.tester_reward(are_right, passes))

    def tester_reward(self, are_right: Sequence[bool], passes: Sequence[bool] | None) -> Reward:
        """No program passes a malformed test."""
        if not any(are_right):
            return Reward(0.0, problem="no_right_program")
        pairs = [*zip(are_right, passes or [False] * len(are_right), strict=True)]
        is_valid = all(passing for right, passing in pairs if right)
        value, parts = 1.0 if is_valid else -1.0, {"valid": float(is_valid)}
        if wrong := [passing for right, passing in pairs if not right]:
            parts["let_through"] = (
                float(any(wrong)) if self.settings.reward.any_wrong else fmean(wrong)
            )
            value = is_valid - parts["let_through"]
        return Reward(value, parts, problem=None if passes else "malformed")

    async def pick(self, run: Run, item: HeldOut, replies: Sequence[Reply]) -> int | None:
        """Picks the first of the programs that pass most of as many tests of its own."""
        if item.kind != CODE:
            return None
        function, seconds = item.answer or None, self.settings.sandbox.seconds
        tests = await run.solver.replies(self.tester_prompt(item.question, function), len(replies))
        checks = [read_test(test.text, function) for test in tests]
        columns = [*filter(None, await self._passes(item.question, replies, checks, seconds))]
        return max(range(len(replies)), key=lambda n: sum(passes[n] for passes in columns))

    async def _passes(
        self,
        problem: str,
        programs: Sequence[Reply],
        checks: Sequence[Check | None],
        seconds: float,
    ) -> list[list[bool] | None]:
        """Says for each test that is well formed which programs pass it."""
        rows = await self._run(problem, programs, [*filter(None, checks)], seconds)
        columns = zip(*map(passed, rows), strict=True)
        return [list(next(columns)) if check else None for check in checks]

    async def _run(
        self, problem: str, programs: Sequence[Reply], checks: Sequence[Check], seconds: float
    ) -> list[list[Execution]]:
        limits = self.settings.sandbox.model_copy(update={"seconds": seconds})
        sources = (completed(problem, self.task.read(program)) for program in programs)
        return await gather(run_checks(limits, source, checks) for source in sources)


def read_test(text: str, function: str | None) -> Check | None:
    given, expected = last_tagged(text, "input"), last_tagged(text, "output")
    if not (given and expected):
        return None
    if function is None:
        return Check("script", f"{given}\n", expected)
    call = plain_call(given, function)
    return Check("call", call, expected) if call and literal(expected) else None
