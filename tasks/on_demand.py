"""A stage whose shards are all done needs no model, so its policy loads on first use."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

from coevo_core.config.roles import Teacher
from coevo_core.models.source import BaseModel
from coevo_core.play.recipe import Recipe
from coevo_core.sampling.policy import Policy
from tasks.stage import Job


def policy_on_demand(
    job: Job, asked: Sequence[str] = (), exam_judge: Teacher | None = None
) -> Callable[[], Policy]:
    """The only role of a stage that trains nothing."""

    @cache
    def load() -> Policy:
        from tasks.policies import load_policies

        (policy,) = load_policies(job, asked=asked, exam_judge=exam_judge)[0].values()
        return policy

    return load


def judge_on_demand(recipe: Recipe[Any], base: Callable[[], BaseModel]) -> Callable[[], Policy]:
    """The one that grades an exam's rubrics."""

    @cache
    def load() -> Policy:
        from tasks.policies import load_frozen

        return load_frozen(recipe, base(), "judge", recipe.settings.eval.judge)

    return load
