"""R-Few (arXiv 2512.02472): labelled questions keep R-Zero's challenger grounded.

A few are shown in its prompt. More join each round's questions, are kept by the solver's true
success on them, and weigh more in its update.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Self

from pydantic import model_validator

from coevo_core.config.fields import Section, setting
from coevo_core.config.parts import Given
from coevo_core.prompting import Prompt
from coevo_core.recipe.lengths import QUESTION
from coevo_core.recipe.run import Run
from coevo_core.recipes.questions.r_zero import RZero, RZeroSettings
from coevo_core.records import Decision, PoolEntry
from coevo_core.training.rollouts import Reward


class Anchors(Section):
    enabled: bool = setting(False, "R-Few: use the given questions and their answers")
    most_shown: int = setting(5, "in a prompt of the challenger", ge=0, le=32)
    mixed: int = setting(2300, "that join each round's questions", ge=0)
    weight: float = setting(2.0, "of their advantages", gt=0)


class RFewSettings(RZeroSettings):
    given: Given = setting(Given(), "For anchors and coverage.")
    anchors: Anchors = setting(Anchors(), "Labelled questions keep the challenger grounded.")

    @model_validator(mode="after")
    def _anchors_get_full_votes(self) -> Self:
        if self.anchors.enabled and self.solve.stopping != "none":
            raise ValueError(
                "an anchor's success rate needs a full vote; set solve.stopping to none"
            )
        return self


class RFew(RZero):
    settings: RFewSettings

    def challenger_prompt(self, anchors: Sequence[str] | None = None) -> Prompt:
        """With no `anchors` named, it has room for as many as it may show."""
        own, few = self.settings.challenger, self.settings.anchors
        anchors = [QUESTION] * few.most_shown * few.enabled if anchors is None else anchors
        return self.task.question_prompt(own.topic, [*own.examples, *anchors])

    def requests(self, run: Run, count: int) -> list[Prompt]:
        texts = sorted(self._anchors)
        most = min(self.settings.anchors.most_shown, len(texts))
        shown = (run.rng.sample(texts, run.rng.randint(0, most)) for _ in range(count))
        return [*map(self.challenger_prompt, shown)]

    def mixed_in(self, run: Run, requests: list[Prompt]) -> list[PoolEntry]:
        given = self.tables.given if self._anchors else []
        return run.rng.sample(given, min(self.settings.anchors.mixed, len(given)))

    def solver_reward(self, answer: str | None, task: Decision) -> Reward:
        reward = super().solver_reward(answer, task)
        weight = self.settings.anchors.weight if task.text in self._anchors else 1
        return replace(reward, weight=reward.weight * weight)

    @cached_property
    def _anchors(self) -> set[str]:
        return {entry.text for entry in self.tables.given if self.settings.anchors.enabled}
