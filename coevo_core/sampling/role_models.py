"""Describes the roles that one stage needs, as a sampler and a trainer see them."""

from collections.abc import Mapping
from dataclasses import dataclass

from coevo_core.config.schema import Allocation
from coevo_core.models.loading import LanguageModel
from coevo_core.models.source import BaseModel
from coevo_core.models.weights import Weights
from coevo_core.prompting import Prompter


@dataclass(frozen=True)
class RoleModels:
    """Holds the weights that each role starts from. The role `trained` lives in `trainee`."""

    base: BaseModel
    weights: Mapping[str, Weights]
    prompter: Prompter
    longest_sequence: int
    device: str
    compute: Allocation
    trained: str | None = None
    trainee: LanguageModel | None = None

    @property
    def frozen(self) -> dict[str, Weights]:
        return {role: weights for role, weights in self.weights.items() if role != self.trained}
