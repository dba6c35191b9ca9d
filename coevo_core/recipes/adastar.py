"""AdaSTaR: SFT on the model's own correct solutions to labelled questions.

Questions are visited longest unseen first, then hardest first. Only the first m * rate^2 of the m
visited ones move back in that line, so a weak model meets the same ones again.
"""

from dataclasses import replace

from coevo_core.config.fields import Count, Section, setting
from coevo_core.config.parts import Given
from coevo_core.config.roles import Role
from coevo_core.config.schema import Settings
from coevo_core.config.training import Imitation
from coevo_core.data.given import Needs
from coevo_core.play.one_policy import OnePolicy
from coevo_core.play.scene import Scene
from coevo_core.presets.questions import ADASTAR_PRESETS
from coevo_core.records import PoolEntry
from coevo_core.rewards.matching import match_reward
from coevo_core.sampling.policy import Reply
from coevo_core.training.rollouts import Reward, Rollout, as_weights, group_relative

Tries = dict[PoolEntry, list[tuple[Reply, Reward]]]


class Practice(Section):
    growth: float = setting(1.2, "of train_solver.steps, each round", shown=True, ge=1, le=10)
    tries: Count = setting(2, "at a question, until one is right", shown=True)
    hint: bool = setting(False, "show the answer after a failure")


class AdaSTaRSettings(Settings):
    given: Given = setting(Given(source="gsm8k_train"), "The questions, with their answers.")
    solver: Role = setting(Role(max_tokens=1024), "The only role.")
    practice: Practice = setting(Practice(), "It solves until every step has fresh examples.")
    train_solver: Imitation = setting(
        Imitation(steps=40, examples=8, learning_rate=1e-5), "SFT on the correct solutions."
    )


class AdaSTaR(OnePolicy[AdaSTaRSettings]):
    summary = "A labelled baseline: SFT on its own correct solutions, with adaptive sampling."
    description = (
        "The model tries questions whose true answers are known, and learns to imitate those of "
        "its own solutions that reach them."
    )
    source = "github.com/reiss-koh/AdaSTaR"
    schema = AdaSTaRSettings
    presets = ADASTAR_PRESETS
    needs = Needs(answers=True)

    @property
    def replies_per_round(self) -> int:
        return self._quota * self.settings.practice.tries

    def training(self, role: str) -> Imitation:
        train = self.settings.train_solver
        steps = train.steps * self.settings.practice.growth ** max(self.round - 1, 0)
        return train.model_copy(update={"steps": int(round(steps, 6))})

    def play(self, scene: Scene) -> list[Rollout]:
        line = scene.rng.sample(scene.notes.pool, len(scene.notes.pool))
        line.sort(key=lambda task: (task.visited, task.success))
        tries: Tries = {}
        solved = 0
        # A wave of what the quota lacks cannot pass it, so this equals a visit one by one.
        while wave := line[len(tries) :][: self._quota - solved]:
            tries |= self._attempt(scene, wave)
            solved = sum(bool(own[-1][1].value) for own in tries.values())
        for place, task in enumerate(line[: moved_back(len(tries), solved)]):
            line[place] = replace(
                task, visited=self.round, success=tries[task][-1][1].value / len(tries[task])
            )
        scene.notes.pool[:] = line
        groups = [[reply for reply, _ in own] for own in tries.values()]
        rewards = [reward for own in tries.values() for _, reward in own]
        return group_relative(groups, rewards, rule=as_weights)

    def _attempt(self, scene: Scene, tasks: list[PoolEntry]) -> Tries:
        tries: Tries = {task: [] for task in tasks}
        for turn in range(self.settings.practice.tries):
            hint = "\n(The answer is {}.)" if turn and self.settings.practice.hint else ""
            prompts = [self.solver_prompt(task.text + hint.format(task.label)) for task in tasks]
            for task, (reply,) in zip(tasks, scene.reply("solver", prompts), strict=True):
                unhinted = scene.policies["solver"].prompter.encode(self.solver_prompt(task.text))
                reward = match_reward(self.read_answer(reply), task.label, task.question_id)
                tries[task].append((replace(reply, prompt=tuple(unhinted)), reward))
            tasks = [task for task in tasks if not tries[task][-1][1].value]
        return tries

    @property
    def _quota(self) -> int:
        return self.training("solver").steps * self.settings.train_solver.examples


def moved_back(visited: int, solved: int) -> int:
    return round(visited * (solved / visited) ** 2)
