"""Prism (arXiv 2603.13309): R-Zero's challenger earns more for topics that are seldom visited.

Topics are k-means centres of the given questions. A question that is unusable earns -1, and the
challenger starts each round from the solver's weights.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from statistics import fmean

from coevo_core.config.fields import Count, Section, Share, setting
from coevo_core.config.parts import Embeddings
from coevo_core.prompting import Prompt
from coevo_core.recipe.run import Run
from coevo_core.recipes.questions.r_zero import RZero, RZeroSettings
from coevo_core.records import Question, Vote
from coevo_core.rewards.embeddings import Vectors, centres_of, embedder_of
from coevo_core.training.rollouts import Reward


class Coverage(Section):
    enabled: bool = setting(False, "Prism: pay for rare topics among the given questions'")
    topics: Count = setting(128, "k-means centres")
    bonus: float = setting(5.0, "for a topic that is never visited", ge=0)
    decay: Share = setting(0.99, "of the visit counts, after each batch")


class PrismSettings(RZeroSettings):
    embeddings: Embeddings = setting(Embeddings(), "For memory and coverage.")
    coverage: Coverage = setting(Coverage(), "It earns more for rare topics.")


def zone(agreement: float) -> float:
    """Gives a question's worth, which peaks where three samples in four agree."""
    return max(0.0, 1 - abs(agreement - 0.75) / 0.4) if 0.5 <= agreement <= 0.9 else 0.0


def rarity(visits: Sequence[float], topic: int) -> float:
    """It is near 1 for a topic that is hardly ever visited."""
    return math.exp(-visits[topic] / fmean(visits))


class Prism(RZero):
    settings: PrismSettings

    async def challenge(self, run: Run, prompt: Prompt) -> Reward:
        reward = await super().challenge(run, prompt)
        if self.settings.coverage.enabled:
            await run.barrier(self._visit, reward.parts.get("topic"))
        return reward

    def challenger_reward(self, question: Question, vote: Vote | None, share: float) -> Reward:
        reward = super().challenger_reward(question, vote, share)
        is_refused = reward.problem and self.settings.coverage.enabled
        return replace(reward, value=-1.0) if is_refused else reward

    def worth(self, question: Question, vote: Vote, parts: dict[str, float]) -> float:
        uncertainty = super().worth(question, vote, parts)
        if not self.settings.coverage.enabled:
            return uncertainty
        (vector,) = embedder_of(self.settings)([question.text])
        parts["topic"] = topic = int((self._centres @ vector).argmax())
        parts["coverage"] = 1 + self.settings.coverage.bonus * rarity(self._visits(), topic)
        return zone(vote.agreement) * parts["coverage"]

    def _visit(self, topics: list[float | None]) -> list[float | None]:
        decay = self.settings.coverage.decay
        for topic, visits in enumerate(self._visits()):
            self.tables.counts[f"topic {topic}"] = decay * visits + (1 - decay) * topics.count(
                topic
            )
        return topics

    def _visits(self) -> list[float]:
        return [self.tables.counts.get(f"topic {n}", 1.0) for n in range(len(self._centres))]

    @cached_property
    def _centres(self) -> Vectors:
        vectors = embedder_of(self.settings)([entry.text for entry in self.tables.given])
        return centres_of(vectors, self.settings.coverage.topics)
