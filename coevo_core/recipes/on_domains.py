"""What the recipes share that have an expert for each domain of the given questions.

The papers are given their domains. Ours are k-means clusters of the questions' embeddings.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import ClassVar, TypeVar

from coevo_core.config.fields import Section, setting
from coevo_core.config.parts import Embeddings, Merging
from coevo_core.errors import InputError
from coevo_core.recipe.phases import Update, for_role
from coevo_core.recipe.run import Run
from coevo_core.recipes.on_pool import OnPool, PoolSettings, as_lesson
from coevo_core.records import PoolEntry
from coevo_core.rewards.embeddings import Vectors, centres_of, embedder_of
from coevo_core.training.rollouts import Reward


class Experts(Section):
    count: int = setting(2, "each with an adapter and a domain", shown=True, ge=2, le=16)


class DomainSettings(PoolSettings):
    experts: Experts = setting(Experts(), "The given questions are split among them.")
    embeddings: Embeddings = setting(Embeddings(), "The model that finds the domains.")
    merge: Merging = setting(Merging(), "How weights are joined.")


S = TypeVar("S", bound=DomainSettings)


class OnDomains(OnPool[S]):
    also_needs: ClassVar[Sequence[str]] = ("embeddings",)

    @property
    def experts(self) -> list[str]:
        return [f"expert_{number + 1}" for number in range(self.settings.experts.count)]

    def domain(self, expert: str, run: Run, count: int) -> list[PoolEntry]:
        return self.tables.draw(expert, self.domains[expert], count, run.rng)

    def expert_updates(self) -> list[Update]:
        """Has each expert imitate its own right replies to the questions of its domain."""
        return [
            Update(
                name,
                for_role(name, "imitate_own"),
                for_role(name, "domain"),
                uses=[name, "embeddings"],
                replies=lambda settings: settings.vote.samples,
            )
            for name in self.experts
        ]

    async def imitate_own(self, expert: str, run: Run, question: PoolEntry) -> None:
        """Plays one item of SFT on the expert's own right reply."""
        drafts = await self.drafts(run, question, self.settings.vote.samples, role=expert)
        for reply in [reply for reply, check in drafts.pairs if check.is_right][:1]:
            run.reward(as_lesson(reply), Reward(1.0, label=drafts.question.label))

    @cached_property
    def centres(self) -> Vectors:
        centres = centres_of(self._vectors, len(self.experts))
        if len(centres) < len(self.experts):
            raise InputError("given.source has fewer different questions than experts.count")
        return centres

    @cached_property
    def domains(self) -> dict[str, Sequence[PoolEntry]]:
        """Each expert has at least the question that is nearest to its centre."""
        nearness, given = self._vectors @ self.centres.T, self.tables.given
        return {
            expert: [
                one for one, row in zip(given, nearness, strict=True) if row.argmax() == number
            ]
            or [given[nearness[:, number].argmax()]]
            for number, expert in enumerate(self.experts)
        }

    @cached_property
    def _vectors(self) -> Vectors:
        return embedder_of(self.settings)([entry.text for entry in self.tables.given])
