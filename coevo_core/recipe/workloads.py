"""Describes the workload of a recipe's roles from its settings."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

from coevo_core.config.roles import Teacher
from coevo_core.config.training import Preference
from coevo_core.memory.shape import encoder_bytes, shape_of
from coevo_core.memory.workload import Workload
from coevo_core.models.source import BaseModel
from coevo_core.recipe.base import Recipe
from coevo_core.recipe.traits import apart, roles_among


class SideModels(NamedTuple):
    """The `models` are judges and teachers. The `encoder` embeds questions."""

    models: Sequence[Teacher] = ()
    encoder: str | None = None

    def with_judge(self, judge: Teacher | None) -> "SideModels":
        return self._replace(models=[*self.models, judge]) if judge else self


def side_models_of(recipe: Recipe[Any], sections: Collection[str]) -> SideModels:
    """Returns the side models of a stage that reads those sections of the settings."""
    models = [own for role in roles_among(recipe, sections) if (own := apart(recipe, role))]
    embeds = "embeddings" in sections and "embeddings" in recipe.needs
    return SideModels(models, recipe.settings.embeddings.model if embeds else None)


def workload_of(
    recipe: Recipe[Any],
    base: BaseModel,
    kinds: Mapping[str, str],
    trained: str | None,
    longest: int,
    beside: SideModels,
) -> Workload:
    """`kinds` says whether each role's weights are base, lora or full."""
    model, training = shape_of(base.name, base.hub_revision), trained and recipe.training(trained)
    local = [one for one in beside.models if not one.server]
    has_copy = bool({"gradients", "trials"} & {*recipe.needs})
    return Workload(
        model=model,
        precision=base.precision,
        quantization=base.quantization,
        longest=longest,
        frozen={role: kind for role, kind in kinds.items() if role != trained},
        tuning=recipe.settings.tuning if trained else None,
        has_reference=isinstance(training, Preference) or bool(getattr(training, "kl", 0)),
        has_influence=has_copy and trained not in (None, "solver"),
        side_models=tuple(shape_of(one.model) if one.model else model for one in local),
        encoder_bytes=encoder_bytes(beside.encoder) if beside.encoder else 0,
    )
