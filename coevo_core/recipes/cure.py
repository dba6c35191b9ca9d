"""CURE (arXiv 2506.03136): one policy writes programs, and tests that tell right ones from wrong.

solver  the share of the true tests that it passes
tester  1 - q if every right program passes its test, else -q, with q the wrong ones' pass rate;
        1 or -1 if none is wrong; nothing if none is right
"""

from collections.abc import Mapping, Sequence
from statistics import fmean

from coevo_core.config.fields import Count, Section, setting
from coevo_core.config.parts import Given
from coevo_core.config.roles import Role
from coevo_core.config.schema import Settings
from coevo_core.config.training import Training
from coevo_core.data.given import Needs
from coevo_core.grading.programs import Check, checks_in, completed, passed, run_checks
from coevo_core.grading.python_text import literal, plain_call
from coevo_core.grading.tags import last_tagged
from coevo_core.play.one_policy import OnePolicy
from coevo_core.play.scene import Scene
from coevo_core.presets.execution import CURE_PRESETS
from coevo_core.prompting import Prompt
from coevo_core.prompts.coding import one_test_prompt
from coevo_core.records import CODE, HeldOut, PoolEntry
from coevo_core.rewards.matching import passing_reward
from coevo_core.sampling.policy import Policy, Reply
from coevo_core.sampling.protocol import Decoding
from coevo_core.sandbox.runner import Execution
from coevo_core.training.rollouts import (
    Reward,
    Rollout,
    Rule,
    group_relative,
    population_advantages,
)


class Rewards(Section):
    true_tests: Count = setting(8, "most of a problem's own tests that are run")
    seconds: float = setting(1.0, "for a program on one test, in training", gt=0, le=3600)
    any_wrong: bool = setting(False, "q is 1 as soon as one wrong program passes")


class CURESettings(Settings):
    given: Given = setting(
        Given(source="Gen-Verse/CodeContests_train::train"), "Problems with tests."
    )
    tester: Role = setting(Role(), "The policy as the writer of tests.")
    reward: Rewards = setting(Rewards(), "How programs and tests are run and paid.")
    train_solver: Training = setting(
        Training(batches=120, prompts=100, samples=16, prompts_per_update=None, clip_high=0.2),
        "One update for both roles, with that many programs and tests for each problem.",
    )


class CURE(OnePolicy[CURESettings]):
    summary = "One policy writes programs and tests; a test pays if only right programs pass it."
    description = (
        "One model plays two roles. As the solver it is rewarded for programs that pass a "
        "problem's true tests, and as the tester for new tests that tell right programs from wrong "
        "ones."
    )
    source = "arXiv 2506.03136"
    schema = CURESettings
    presets = CURE_PRESETS
    roles = ("solver", "tester")
    answers_in = CODE
    needs = Needs(answers=True, kinds=(CODE,))
    runs_code = True

    @property
    def replies_per_round(self) -> int:
        return 2 * super().replies_per_round

    def prompt_of(self, role: str, question: str) -> Prompt:
        return self.solver_prompt(question) if role == "solver" else self._asking(question, "f")

    def rule(self, role: str) -> Rule:
        return population_advantages

    def play(self, scene: Scene) -> list[Rollout]:
        train, own = self.settings.train_solver, self.settings.reward
        tasks = scene.draw(train.prompts)
        programs = scene.pose(tasks, train.samples)
        asking = [self._asking(task.text, _function(task.label)) for task in tasks]
        tests = scene.reply("tester", asking, train.samples)
        solver_rewards, tester_rewards = list[Reward](), list[Reward]()
        for task, coded, tested in zip(tasks, programs, tests, strict=True):
            truths = checks_in(task.label)[: own.true_tests]
            runs = self._run(task.text, coded, truths, own.seconds)
            rewards = [
                passing_reward(row, task.question_id, bool(self.read_answer(reply)))
                for reply, row in zip(coded, runs, strict=True)
            ]
            columns = self._passes(task.text, task.label, coded, tested, own.seconds)
            are_right = [reward.value == 1 for reward in rewards]
            solver_rewards += rewards
            tester_rewards += [self.tester_reward(task, are_right, column) for column in columns]
        return [
            *group_relative(programs, solver_rewards, "solver", population_advantages),
            *group_relative(tests, tester_rewards, "tester", population_advantages),
        ]

    def tester_reward(
        self, task: PoolEntry, are_right: Sequence[bool], passes: Sequence[bool] | None
    ) -> Reward:
        """No program passes a malformed test."""
        if not any(are_right):
            return Reward(0.0, question_id=task.question_id, problem="no_right_program")
        pairs = [*zip(are_right, passes or [False] * len(are_right), strict=True)]
        is_valid = all(passing for right, passing in pairs if right)
        value, parts = 1.0 if is_valid else -1.0, {"valid": float(is_valid)}
        if wrong := [passing for right, passing in pairs if not right]:
            parts["let_through"] = (
                float(any(wrong)) if self.settings.reward.any_wrong else fmean(wrong)
            )
            value = is_valid - parts["let_through"]
        return Reward(value, parts, task.question_id, problem=None if passes else "malformed")

    def choose(
        self,
        solver: Policy,
        samples: Mapping[HeldOut, Sequence[Reply]],
        decoding: Decoding,
        seed: int,
    ) -> dict[HeldOut, int]:
        """The first of those that pass most of as many tests of its own."""
        coded = {item: replies for item, replies in samples.items() if item.kind == CODE}
        asking = [self._asking(item.question, _function(item.answer)) for item in coded]
        tests = solver.reply(asking, max(map(len, coded.values()), default=0), decoding, seed)
        chosen, seconds = {}, self.settings.sandbox.seconds
        for (item, replies), tested in zip(coded.items(), tests, strict=True):
            columns = [
                *filter(None, self._passes(item.question, item.answer, replies, tested, seconds))
            ]
            chosen[item] = max(range(len(replies)), key=lambda n: sum(own[n] for own in columns))
        return chosen

    def _passes(
        self,
        problem: str,
        label: str | None,
        programs: Sequence[Reply],
        tests: Sequence[Reply],
        seconds: float,
    ) -> list[list[bool] | None]:
        """For each test that is well formed, which programs pass it."""
        read = [read_test(reply.text, _function(label)) for reply in tests]
        rows = self._run(problem, programs, [check for check in read if check], seconds)
        columns = zip(*map(passed, rows), strict=True)
        return [list(next(columns)) if check else None for check in read]

    def _run(
        self, problem: str, programs: Sequence[Reply], checks: Sequence[Check], seconds: float
    ) -> list[list[Execution]]:
        limits = self.settings.sandbox.model_copy(update={"seconds": seconds})
        return run_checks(
            limits, ((completed(problem, self.read_answer(r)), checks) for r in programs)
        )

    def _asking(self, problem: str, function: str | None) -> Prompt:
        return one_test_prompt(self.settings.prompts.style, problem, is_script=function is None)


def read_test(text: str, function: str | None) -> Check | None:
    given, expected = last_tagged(text, "input"), last_tagged(text, "output")
    if not (given and expected):
        return None
    if function is None:
        return Check("script", f"{given}\n", expected)
    call = plain_call(given, function)
    return Check("call", call, expected) if call and literal(expected) else None


def _function(label: str | None) -> str | None:
    return checks_in(label)[0].function
