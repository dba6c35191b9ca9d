"""TTRL (arXiv 2504.16084): the solver trains on its own majority answers to given questions."""

from coevo_core.config.fields import GroupSize, Section, setting
from coevo_core.config.parts import Given
from coevo_core.config.roles import Role
from coevo_core.config.schema import Settings
from coevo_core.config.training import Training
from coevo_core.play.one_policy import OnePolicy
from coevo_core.play.scene import Scene
from coevo_core.presets.questions import TTRL_PRESETS
from coevo_core.rewards.matching import majority_rewards
from coevo_core.training.rollouts import Rollout, group_relative


class Voting(Section):
    samples: GroupSize = setting(64, "replies behind a label; the first few train", shown=True)


class TTRLSettings(Settings):
    given: Given = setting(Given(source="math500"), "The questions to adapt to. No answers needed.")
    solver: Role = setting(Role(max_tokens=3072), "The only role.")
    vote: Voting = setting(Voting(), "The commonest answer is the label.")
    train_solver: Training = setting(
        Training(
            batches=62, prompts=8, samples=32, prompts_per_update=1, learning_rate=5e-7, kl=0.001
        ),
        "GRPO on those labels.",
    )


class TTRL(OnePolicy[TTRLSettings]):
    summary = "A baseline with no challenger: vote training on given questions."
    description = (
        "The model tries each given question many times, and is rewarded for giving its own "
        "commonest answer, which may be wrong."
    )
    source = "arXiv 2504.16084"
    schema = TTRLSettings
    presets = TTRL_PRESETS
    question_tokens = 512

    @property
    def replies_per_round(self) -> int:
        return self.settings.train_solver.batches * self.settings.train_solver.prompts * self._votes

    def play(self, scene: Scene) -> list[Rollout]:
        train = self.settings.train_solver
        tasks = scene.draw(train.prompts)
        groups = scene.pose(tasks, self._votes)
        rewards = [
            reward
            for task, group in zip(tasks, groups, strict=True)
            for reward in majority_rewards([*map(self.read_answer, group)], task.question_id)[
                : train.samples
            ]
        ]
        return group_relative([group[: train.samples] for group in groups], rewards)

    @property
    def _votes(self) -> int:
        return max(self.settings.vote.samples, self.settings.train_solver.samples)
