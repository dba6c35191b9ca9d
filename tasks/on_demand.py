"""A stage whose shards are all done needs no model, so its policies load on first use."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

from coevo_core.config.roles import Teacher
from coevo_core.models.source import BaseModel
from coevo_core.recipe.base import Recipe
from coevo_core.sampling.policy import Policy
from tasks.files import BASE_MODEL
from tasks.stage import Job


def policies_on_demand(
    job: Job, asked: Sequence[str] = (), eval_judge: Teacher | None = None
) -> Callable[[], dict[str, Policy]]:
    @cache
    def load() -> dict[str, Policy]:
        if BASE_MODEL not in job.stage.inputs:
            return {}
        from tasks.policies import load_policies

        return load_policies(job, asked=asked, eval_judge=eval_judge)[0]

    return load


def judge_on_demand(
    recipe: Recipe[Any], base: Callable[[], BaseModel], in_run: bool = False
) -> Callable[[], Policy]:
    """Gives the judge that grades the rubrics of held-out questions."""

    @cache
    def load() -> Policy:
        from tasks.policies import load_frozen

        own = recipe.settings.eval.judge
        return load_frozen(recipe, base().without_int8(), "judge", own, in_run)

    return load
