"""Three cures for R-Zero's collapse, as options that combine. docs/recipes.md has the details.

anchors   R-Few (arXiv 2512.02472): labelled questions in the prompt and in the solver's data
memory    R-Diverse (arXiv 2602.13103): a penalty for nearing earlier rounds, and their replay
coverage  Prism (arXiv 2603.13309): a bonus for topics that are seldom visited
"""

import random
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Self

from pydantic import model_validator

from coevo_core.config.fields import Count, Section, Share, setting
from coevo_core.config.parts import Embeddings, Given
from coevo_core.data.given import Needs
from coevo_core.prompting import Prompt
from coevo_core.prompts import maths
from coevo_core.recipes.r_zero import RZero, RZeroSettings
from coevo_core.records import Decision, PoolEntry, Question, Vote
from coevo_core.rewards.embeddings import Embedder, Vectors, embedder
from coevo_core.rewards.variety import memory_penalty, rarity, topic_centres
from coevo_core.sampling.policy import Policy, Reply
from coevo_core.training.rollouts import Reward


class Anchors(Section):
    enabled: bool = setting(False, "R-Few: use the given questions and their answers")
    most_shown: int = setting(5, "in a prompt of the challenger", ge=0, le=32)
    mixed: int = setting(2300, "that join each round's questions", ge=0)
    weight: float = setting(2.0, "of their advantages", gt=0)


class Memory(Section):
    enabled: bool = setting(False, "R-Diverse: remember the kept questions")
    replay: float = setting(0.3, "share of the solver's questions that are old", ge=0, lt=1)


class Coverage(Section):
    enabled: bool = setting(False, "Prism: pay for rare topics among the given questions'")
    topics: Count = setting(128, "k-means centres")
    bonus: float = setting(5.0, "for a topic that is never visited", ge=0)
    decay: Share = setting(0.99, "of the visit counts, after each batch")


class CuredSettings(RZeroSettings):
    given: Given = setting(Given(), "For anchors and coverage.")
    embeddings: Embeddings = setting(Embeddings(), "For memory and coverage.")
    anchors: Anchors = setting(Anchors(), "Labelled questions keep the challenger grounded.")
    memory: Memory = setting(Memory(), "The challenger pays for repeating earlier rounds.")
    coverage: Coverage = setting(Coverage(), "It earns more for rare topics.")

    @model_validator(mode="after")
    def _anchors_get_full_votes(self) -> Self:
        if self.anchors.enabled and self.solve.stopping != "none":
            raise ValueError(
                "an anchor's success rate needs a full vote; set solve.stopping to none"
            )
        return self


def zone(agreement: float) -> float:
    """Prism's worth of a question, which peaks where three samples in four agree."""
    return max(0.0, 1 - abs(agreement - 0.75) / 0.4) if 0.5 <= agreement <= 0.9 else 0.0


class CuredRZero(RZero):
    schema = CuredSettings
    settings: CuredSettings

    @property
    def keeps_pool(self) -> bool:
        return self.settings.anchors.enabled or self._embeds

    @property
    def needs(self) -> Needs:
        return Needs(answers=self.settings.anchors.enabled)

    @property
    def other_models(self) -> dict[str, str]:
        own = {"embeddings.model": self.settings.embeddings.model} if self._embeds else {}
        return super().other_models | own

    @property
    def _embeds(self) -> bool:
        return self.settings.memory.enabled or self.settings.coverage.enabled

    def prompt_of(self, role: str, question: str) -> Prompt:
        if role == "challenger" and self.settings.anchors.enabled:
            return self._anchored([question] * self.settings.anchors.most_shown)
        return super().prompt_of(role, question)

    def challenger_prompts(self, count: int, seed: int) -> list[Prompt]:
        if not self.settings.anchors.enabled:
            return super().challenger_prompts(count, seed)
        rng, texts = random.Random(seed), [task.text for task in self.notes.given]
        most = min(self.settings.anchors.most_shown, len(texts))
        return [self._anchored(rng.sample(texts, rng.randint(0, most))) for _ in range(count)]

    def challenger_starts_from(self) -> str:
        return "solver" if self.settings.coverage.enabled else "challenger"

    def shares(self, texts: Sequence[str | None]) -> list[float]:
        from coevo_core.rewards.repetition import cluster_shares

        if not self.settings.memory.enabled:
            return super().shares(texts)
        near = self.settings.reward.cluster_distance
        return cluster_shares(texts, near, distances=self._embed.distances)

    def challenger_reward(self, question: Question, vote: Vote | None, share: float) -> Reward:
        reward, own = super().challenger_reward(question, vote, share), self.settings
        if not self._embeds:
            return reward
        if reward.problem:
            return replace(reward, value=-1.0) if own.coverage.enabled else reward
        worth, parts = reward.parts["uncertainty"], dict(reward.parts)
        if own.coverage.enabled:
            parts["topic"] = topic = int((self._centres @ self._embed([question.text])[0]).argmax())
            parts["coverage"] = 1 + own.coverage.bonus * rarity(self._visits(), topic)
            worth = zone(parts["agreement"]) * parts["coverage"]
        if own.memory.enabled:
            parts["memory"] = memory_penalty(
                (self._memory @ self._embed([question.text])[0]).tolist()
            )
        value = worth - parts["repetition"] - parts.get("memory", 0)
        return replace(
            reward, value=max(value, 0.0) if own.reward.form == "paper" else value, parts=parts
        )

    def challenger_rewards(
        self, challenger: Policy, solver: Policy, replies: Sequence[Reply], seed: int
    ) -> list[Reward]:
        rewards = super().challenger_rewards(challenger, solver, replies, seed)
        if self.settings.coverage.enabled:
            decay, topics = self.settings.coverage.decay, [r.parts.get("topic") for r in rewards]
            self.notes.counts |= {
                f"topic {topic}": decay * visits + (1 - decay) * topics.count(topic)
                for topic, visits in enumerate(self._visits())
            }
        return rewards

    def given_to_solver(self, seed: int) -> list[PoolEntry]:
        if not (anchors := self.settings.anchors).enabled:
            return []
        return random.Random(seed).sample(
            self.notes.given, min(anchors.mixed, len(self.notes.given))
        )

    def remember(self, kept: Sequence[Decision], seed: int) -> list[Decision]:
        if not (memory := self.settings.memory).enabled:
            return []
        old = [task for task in self.notes.pool if task.joined]
        count = min(round(len(kept) * memory.replay / (1 - memory.replay)), len(old))
        self.notes.pool += [
            PoolEntry(self.round, one.question_id, one.text, one.label, joined=self.round)
            for one in kept
            if one.text not in self._given_texts
        ]
        return [
            Decision(self.round, task.question_id, True, "replayed", task.text, task.label)
            for task in random.Random(seed).sample(old, count)
        ]

    def solver_reward(self, answer: str | None, task: Decision) -> Reward:
        reward, anchors = super().solver_reward(answer, task), self.settings.anchors
        is_anchor = anchors.enabled and task.text in self._given_texts
        return replace(reward, weight=anchors.weight) if is_anchor else reward

    def _anchored(self, anchors: Sequence[str]) -> Prompt:
        own, style = self.settings.challenger, self.settings.prompts.style
        return maths.challenger_prompt(style, own.topic, [*own.examples, *anchors])

    def _visits(self) -> list[float]:
        return [self.notes.counts.get(f"topic {n}", 1.0) for n in range(len(self._centres))]

    @property
    def _embed(self) -> Embedder:
        return embedder(self.settings.embeddings.model, self.settings.compute.device)

    @cached_property
    def _given_texts(self) -> set[str]:
        return {task.text for task in self.notes.given}

    @cached_property
    def _memory(self) -> Vectors:
        return self._embed([task.text for task in self.notes.pool if task.joined])

    @cached_property
    def _centres(self) -> Vectors:
        vectors = self._embed([task.text for task in self.notes.given])
        return topic_centres(vectors, self.settings.coverage.topics)
