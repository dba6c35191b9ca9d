"""R-Diverse (arXiv 2602.13103): R-Zero's challenger is penalised for nearing earlier rounds.

Repetition is measured between embeddings, and the solver trains on some old questions again.
"""

from collections.abc import Mapping, Sequence
from functools import cached_property
from statistics import fmean

from coevo_core.config.fields import Section, setting
from coevo_core.config.parts import Embeddings
from coevo_core.recipe.run import Run
from coevo_core.recipes.questions.r_zero import RZero, RZeroSettings
from coevo_core.records import Decision, Question, Vote
from coevo_core.rewards.embeddings import Vectors, embedder_of

FREE_HIGHEST, FREE_MEAN = 0.5, 0.25  # cosines that cost nothing


class Memory(Section):
    enabled: bool = setting(False, "R-Diverse: remember the kept questions")
    replay: float = setting(0.3, "share of the solver's questions that are old", ge=0, lt=1)


class RDiverseSettings(RZeroSettings):
    embeddings: Embeddings = setting(Embeddings(), "For memory and coverage.")
    memory: Memory = setting(Memory(), "The challenger pays for repeating earlier rounds.")


def memory_penalty(cosines: Sequence[float]) -> float:
    """Takes the cosines to every remembered question."""
    if not cosines:
        return 0.0
    return (max(0, max(cosines) - FREE_HIGHEST) + max(0, fmean(cosines) - FREE_MEAN)) / 2


class RDiverse(RZero):
    settings: RDiverseSettings

    def shares(self, texts: Sequence[str | None]) -> list[float]:
        from coevo_core.rewards.repetition import cluster_shares

        if not self.settings.memory.enabled:
            return super().shares(texts)
        near, embed = self.settings.reward.cluster_distance, embedder_of(self.settings)
        return cluster_shares(texts, near, distances=embed.distances)

    def worth(self, question: Question, vote: Vote, parts: dict[str, float]) -> float:
        if self.settings.memory.enabled:
            (vector,) = embedder_of(self.settings)([question.text])
            parts["memory"] = memory_penalty((self._memory @ vector).tolist())
        return super().worth(question, vote, parts) - parts.get("memory", 0)

    def select(self, run: Run, questions: Sequence[Question], votes: Mapping[str, Vote]) -> None:
        super().select(run, questions, votes)
        if not (memory := self.settings.memory).enabled:
            return
        kept = [one for one in self.tables.ledger.rows("curriculum") if one.kept]
        given = {entry.text for entry in self.tables.given}
        for decision in kept:
            if decision.text not in given:
                run.add_to_pool(decision, decision.label)
        old = [entry for entry in self.tables.pool if entry.joined]
        count = min(round(len(kept) * memory.replay / (1 - memory.replay)), len(old))
        for one in run.rng.sample(old, count):
            again = Decision(self.round, one.question_id, True, "replayed", one.text, one.label)
            run.record("curriculum", again)

    @cached_property
    def _memory(self) -> Vectors:
        return embedder_of(self.settings)([one.text for one in self.tables.pool if one.joined])
