"""Code-A1 (arXiv 2603.15611): a tester with weights of its own reads each program and attacks it.

With f the program's failures among a suite's first 8 sound tests, over 8, and h its failure rate
on the mistake book's:

challenger  (validity + (f - h + 1) / 2) / 2, less its share of odd characters
solver      the mean of its pass rates on the new tests and on the book's
"""

from statistics import fmean, pstdev
from string import printable

from coevo_core.batching import in_groups
from coevo_core.config.fields import Count, Section, setting
from coevo_core.config.parts import Given
from coevo_core.config.roles import Role
from coevo_core.config.schema import Settings
from coevo_core.config.training import Training
from coevo_core.data.given import Needs
from coevo_core.grading.thinking import after_thinking
from coevo_core.play.one_policy import TakingTurns
from coevo_core.play.recipe import REPLY
from coevo_core.play.scene import Scene
from coevo_core.presets.execution import CODE_A1_PRESETS
from coevo_core.prompting import Prompt
from coevo_core.prompts.coding import attack_prompt
from coevo_core.recipes.duels import Duel, Suite, fight
from coevo_core.records import CODE
from coevo_core.rewards.mistake_book import MistakeBook
from coevo_core.training.rollouts import Reward, Rollout, group_relative

UPDATE = Training(
    batches=1, prompts=256, samples=8, prompts_per_update=None, kl=0.001, clip_high=0.28
)


class Rewards(Section):
    tests: Count = setting(8, "that a suite should have", shown=True)
    replayed: Count = setting(8, "of the mistake book's tests for each problem")


class CodeA1Settings(Settings):
    given: Given = setting(Given(source="starter_code"), "Functions with reference solutions.")
    challenger: Role = setting(Role(), "The role that writes tests.")
    reward: Rewards = setting(Rewards(), "The tests that a program meets.")
    train_challenger: Training = setting(UPDATE, "GRPO; its samples are the suites for a program.")
    train_solver: Training = setting(UPDATE, "GRPO; its samples are the programs for a problem.")


class CodeA1(TakingTurns[CodeA1Settings]):
    summary = "A tester attacks the solver's programs, and a book keeps the tests that they failed."
    description = (
        "One copy of the model, the solver, writes programs, and is rewarded when they pass tests. "
        "A second copy, the challenger, writes those tests, and is rewarded for finding faults."
    )
    source = "arXiv 2603.15611"
    schema = CodeA1Settings
    presets = CODE_A1_PRESETS
    answers_in = CODE
    needs = Needs(answers=True, kinds=(CODE,), reference_functions=True)
    runs_code = True

    @property
    def replies_per_round(self) -> int:
        return super().replies_per_round * (1 + self.settings.train_challenger.samples)

    def prompt_of(self, role: str, question: str) -> Prompt:
        return self.solver_prompt(question) if role == "solver" else self._asking(question, REPLY)

    def play(self, scene: Scene) -> list[Rollout]:
        problems = self._duels(scene, self.settings.train_solver.prompts)
        rewards = [self.solver_reward(duel) for duels in problems for duel in duels]
        return group_relative([[duel.program for duel in duels] for duels in problems], rewards)

    def challenge(self, scene: Scene) -> list[Rollout]:
        """For each problem, the tester learns from the program whose suites differ most."""
        groups, rewards = [], []
        for duels in self._duels(scene, self.settings.train_challenger.prompts):
            paid = [(d, [self.tester_reward(d, suite) for suite in d.suites]) for d in duels]
            duel, own = max(paid, key=lambda pair: pstdev(reward.value for reward in pair[1]))
            groups.append([suite.reply for suite in duel.suites])
            rewards += own
        return group_relative(groups, rewards)

    def tester_reward(self, duel: Duel, suite: Suite) -> Reward:
        size, text = self.settings.reward.tests, after_thinking(suite.reply.text)
        validity = max(0.0, min(len(suite.tests) / size, 1 - suite.slips / size))
        attack = suite.passes[:size].count(False) / size
        if duel.book_passes and suite.tests:
            attack = (attack + fmean(duel.book_passes)) / 2
        odd = sum(character not in printable for character in text) / (len(text) or 1)
        parts = {"validity": validity, "attack": attack, "odd_characters": odd}
        value, problem = ((validity + attack) / 2, None) if duel.loads else (0.0, "no_program")
        return Reward(value - odd, parts, duel.task.question_id, problem=problem)

    def solver_reward(self, duel: Duel) -> Reward:
        def rate(suite: Suite) -> float:
            return fmean([fmean(own) for own in (suite.passes, duel.book_passes) if own] or [0])

        parts = {"book": fmean(duel.book_passes)} if duel.book_passes else {}
        problem = None if duel.loads else "no_program"
        return Reward(fmean(map(rate, duel.suites)), parts, duel.task.question_id, problem=problem)

    def _duels(self, scene: Scene, count: int) -> list[list[Duel]]:
        tasks, each = scene.draw(count), self.settings.train_solver.samples
        written = scene.pose(tasks, each)
        pairs = zip(tasks, written, strict=True)
        asking = [self._asking(t.text, self.read_answer(r) or "") for t, own in pairs for r in own]
        suites = in_groups(
            scene.reply("challenger", asking, self.settings.train_challenger.samples), each
        )
        book = MistakeBook(scene.notes.counts, self.settings.reward.replayed)
        return [
            fight(self.settings.sandbox, book, *own)
            for own in zip(tasks, written, suites, strict=True)
        ]

    def _asking(self, problem: str, program: str) -> Prompt:
        return attack_prompt(
            self.settings.prompts.style, problem, program, self.settings.reward.tests
        )
