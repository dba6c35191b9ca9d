"""OpenSIR: one policy writes questions and solves them, and its pool grows from 1 + 1.

A question earns solvability + length + novelty + 0.1 for explaining itself. Only the groups whose
solvability + novelty varies most train the challenger, and only the best questions the solver.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from heapq import nlargest
from statistics import fmean, pvariance

import numpy as np

from coevo_core.batching import in_groups
from coevo_core.config.fields import Count, GroupSize, Section, Share, setting
from coevo_core.config.parts import Embeddings, OptionalGiven
from coevo_core.config.roles import Role
from coevo_core.config.schema import Settings
from coevo_core.config.training import Training
from coevo_core.grading.tags import last_tagged
from coevo_core.play.one_policy import OnePolicy
from coevo_core.play.scene import Scene, Solved, Written
from coevo_core.presets.questions import OPENSIR_PRESETS
from coevo_core.prompting import Prompt
from coevo_core.prompts.variants import explained_variant_prompt
from coevo_core.records import PoolEntry, Question
from coevo_core.rewards.embeddings import embedder
from coevo_core.rewards.matching import match_reward
from coevo_core.rewards.variety import novelty
from coevo_core.training.rollouts import Reward, Rollout, group_relative

FIRST_TASK = PoolEntry(0, "given-first", "What is 1 + 1?")
FORMAT_BONUS = 0.1


class Rewards(Section):
    attempts: GroupSize = setting(8, "solver replies per question", shown=True)
    low: Share = setting(0.5, "least agreement that pays", shown=True)
    high: Share = setting(0.9, "most agreement that pays", shown=True)
    full_length: Count = setting(1000, "tokens of a solution that earn all of the length term")


class Selection(Section):
    groups: Share = setting(1 / 4, "share of the challenger's groups that train", shown=True)
    questions: Share = setting(1 / 32, "share of the questions that train the solver", shown=True)
    first_pool: int = setting(512, "questions in the band to find before training", ge=0)
    first_tries: Count = setting(16, "batches to find them in")


class OpenSIRSettings(Settings):
    given: OptionalGiven = setting(OptionalGiven(), "With none, the pool starts from 1 + 1.")
    challenger: Role = setting(Role(max_tokens=2048), "The policy as the writer of questions.")
    solver: Role = setting(Role(max_tokens=2048), "The policy as their solver.")
    train_solver: Training = setting(
        Training(
            batches=200,
            prompts=64,
            samples=8,
            prompts_per_update=None,
            learning_rate=3e-7,
            warmup_steps=25,
            kl=1e-4,
            max_grad_norm=0.5,
        ),
        "One GRPO update for both roles. Its prompts and samples are the challenger's.",
    )
    embeddings: Embeddings = setting(Embeddings(), "The measure of novelty.")
    reward: Rewards = setting(Rewards(), "What a question is paid for.")
    filter: Selection = setting(Selection(), "What is trained on.")


class OpenSIR(OnePolicy[OpenSIRSettings]):
    summary = "One policy writes and solves questions, and is paid for novel ones of middling ease."
    description = (
        "One model plays two roles. As the challenger it is rewarded for new questions of middling "
        "difficulty, and as the solver for giving its own commonest answer to them, which may be "
        "wrong."
    )
    source = "github.com/EdinburghNLP/OpenSIR"
    schema = OpenSIRSettings
    presets = OPENSIR_PRESETS
    roles = ("challenger", "solver")

    @property
    def other_models(self) -> dict[str, str]:
        return super().other_models | {"embeddings.model": self.settings.embeddings.model}

    @property
    def replies_per_round(self) -> int:
        return super().replies_per_round * (1 + self.settings.reward.attempts)

    def prompt_of(self, role: str, question: str) -> Prompt:
        if role == "solver":
            return self.solver_prompt(question)
        return explained_variant_prompt(self.settings.prompts.style, question)

    def play(self, scene: Scene) -> list[Rollout]:
        if not scene.notes.pool:
            self._start_pool(scene)
        written, solved = self._write_and_solve(scene)
        rewards = self._rewards(written, solved, [task.text for task in scene.notes.pool])
        for _, question in written:
            _admit(scene, question, solved, lambda agreement: True)

        share, challenger = self.settings.filter, scene.policies["challenger"]
        groups = in_groups(
            [*zip(written, rewards, strict=True)], self.settings.train_solver.samples
        )
        varied = nlargest(
            _part(share.groups, groups), groups, lambda g: pvariance([_merit(r) for _, r in g])
        )
        replies = [[challenger.untrained_from(w.reply, "<concepts>") for w, _ in g] for g in varied]
        episodes = group_relative(replies, [r for group in varied for _, r in group], "challenger")

        best = nlargest(_part(share.questions, written), (r for r in rewards if r.label), _merit)
        chosen = [solved[str(reward.question_id)] for reward in best]
        matches = [
            match_reward(a, s.vote.label, s.vote.question_id) for s in chosen for a in s.answers
        ]
        paid = [replace(r, value=r.value + FORMAT_BONUS * r.parts["format"]) for r in matches]
        return episodes + group_relative([one.replies for one in chosen], paid)

    def question_reward(
        self, agreement: float, tokens: float, new: float, explained: bool
    ) -> Reward:
        parts = {
            "solvability": self._solvability(agreement),
            "length": min(tokens / self.settings.reward.full_length, 1.0),
            "novelty": new,
            "format": FORMAT_BONUS * explained,
        }
        return Reward(sum(parts.values()), parts)

    def _start_pool(self, scene: Scene) -> None:
        scene.notes.pool.append(FIRST_TASK)
        for _ in range(self.settings.filter.first_tries):
            if len(scene.notes.pool) > self.settings.filter.first_pool:
                return
            written, solved = self._write_and_solve(scene)
            for _, question in written:
                _admit(scene, question, solved, self._solvability)

    def _write_and_solve(self, scene: Scene) -> tuple[list[Written], dict[str, Solved]]:
        train = self.settings.train_solver
        requests = [(self.prompt_of("challenger", t.text), t) for t in scene.draw(train.prompts)]
        written = scene.ask("challenger", requests, train.samples)
        whole = [question for reply, question in written if last_tagged(reply.text, "concepts")]
        return written, scene.solve(whole, self.settings.reward.attempts)

    def _rewards(
        self, written: list[Written], solved: dict[str, Solved], pool: list[str]
    ) -> list[Reward]:
        texts = {q.question_id: q.text for _, q in written if q.question_id in solved}
        embed = embedder(self.settings.embeddings.model, self.settings.compute.device)
        cosines = embed.cosines([*texts.values()], [*texts.values(), *pool])
        new = {
            id_: novelty(np.delete(row, n))
            for n, (id_, row) in enumerate(zip(texts, cosines, strict=True))
        }
        rewards = []
        for reply, question in written:
            if not (result := solved.get(id_ := question.question_id)):
                rewards.append(
                    Reward(0.0, question_id=id_, problem=question.problem or "no_concepts")
                )
                continue
            tokens = fmean(len(solution.tokens) for solution in result.replies)
            explained = last_tagged(reply.text, "idea") is not None
            reward = self.question_reward(result.vote.agreement, tokens, new[id_], explained)
            rewards.append(replace(reward, question_id=id_, label=result.vote.label))
        return rewards

    def _solvability(self, agreement: float) -> float:
        """A triangle over the band. Its edges earn one over the number of levels in it."""
        own = self.settings.reward
        levels = sum(own.low <= n / own.attempts <= own.high for n in range(own.attempts + 1))
        if not own.low <= agreement <= own.high:
            return 0.0
        distance = abs(2 * agreement - own.low - own.high) / ((own.high - own.low) or 1)
        return 1 - (1 - 1 / levels) * distance


def _admit(
    scene: Scene, question: Question, solved: dict[str, Solved], suits: Callable[[float], float]
) -> None:
    if result := solved.get(question.question_id):
        scene.decide(
            question, None if suits(result.vote.agreement) else "outside_band", result.vote.label
        )
    else:
        scene.decide(question, "no_concepts")


def _merit(reward: Reward) -> float:
    return reward.parts.get("solvability", 0) + reward.parts.get("novelty", 0)


def _part(share: float, items: Sequence[object]) -> int:
    return max(math.ceil(share * len(items)), 1)
