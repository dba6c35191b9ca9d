"""Guesses how long a run takes from the model's size and this machine's speed, with no weights."""

from typing import Any

from coevo_core.models.source import find_config
from coevo_core.recipe.base import Recipe
from flows.run.forecast import TRAINING_COST
from tasks.catalog import stages_of

# These were fitted to five small runs on a CPU.
SHARE_OF_PEAK = 0.35
START_SECONDS = 8  # of a stage that loads a model
REPLY_SHARE = 0.6  # of `max_tokens`
QUESTION_TOKENS = 16  # for each reply, beyond the start that prompts share


def rough_duration(recipe: Recipe[Any]) -> str:
    from coevo_core.memory.shape import shape_of
    from coevo_core.models.hardware import choose_device, choose_precision, peak_flops

    settings, model = recipe.settings, recipe.settings.model
    device = choose_device("auto")
    if settings.compute.pool or settings.compute.device not in ("auto", device):
        return "The run is for another machine, where `coevo doctor --rehearse` can time it."
    find_config(model.name, model.revision)
    stages = [stage for round in range(settings.rounds + 1) for stage in stages_of(recipe, round)]
    replies = sum(one.samples(recipe) * (TRAINING_COST if one.trains else 1) for one in stages)
    tokens = replies * (QUESTION_TOKENS + REPLY_SHARE * settings.solver.max_tokens)
    speed = SHARE_OF_PEAK * peak_flops(device, choose_precision(model.precision, device))
    seconds = 2 * shape_of(model.name, model.revision).parameters * tokens / speed
    seconds += START_SECONDS * sum(stage.accelerator for stage in stages)
    return f"On this machine ({device}) the run should take very roughly {_rounded(seconds)}."


def _rounded(seconds: float) -> str:
    amount, unit = (seconds / 60, "minutes") if seconds < 90 * 60 else (seconds / 3600, "hours")
    return f"{max(float(f'{amount:.1g}'), 2):,.0f} {unit}"
