"""The recipe `r_zero`: R-Zero, with R-Few, R-Diverse and Prism as options that combine."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

from coevo_core.recipe.phases import Phase
from coevo_core.recipe.traits import has_pool
from coevo_core.recipes.questions.prism import Prism, PrismSettings
from coevo_core.recipes.questions.r_diverse import RDiverse, RDiverseSettings
from coevo_core.recipes.questions.r_few import RFew, RFewSettings
from coevo_core.recipes.questions.r_zero import RZero


class FamilySettings(PrismSettings, RDiverseSettings, RFewSettings):
    pass


class RZeroFamily(RDiverse, Prism, RFew):
    schema = FamilySettings
    settings: FamilySettings

    @cached_property
    def needs(self) -> Sequence[str]:  # type: ignore[override]
        own = self.settings
        embeds = own.memory.enabled or own.coverage.enabled
        return (*RZero.needs, *["labels"] * own.anchors.enabled, *["pool", "embeddings"] * embeds)

    @property
    def phases(self) -> Sequence[Phase]:  # type: ignore[override]
        changes: dict[str, dict[str, Any]] = {
            "challenge": {
                "keeps": ["counts"] * has_pool(self),
                "starts_from": "solver" if self.settings.coverage.enabled else None,
            },
            "write": {"also": "mixed_in"},
        }
        return [
            replace(
                one,
                uses=[*one.uses, "anchors", "memory", "coverage"],
                **changes.get(getattr(one, "episode", ""), {}),
            )
            for one in super().phases
        ]
