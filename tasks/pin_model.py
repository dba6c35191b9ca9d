"""Fixes each model's revision and the precision once, for every later stage."""

import json
from typing import Any

from coevo_core.models import pins
from coevo_core.models.source import pin
from coevo_core.progress import log
from coevo_core.recipe.base import Recipe
from coevo_core.recipe.frozen_models import local_models
from tasks.files import BASE_MODEL, CHECKED
from tasks.stage import Job, Stage


def pin_model(job: Job) -> None:
    from coevo_core.models.hardware import choose_device, choose_precision

    model, device = job.settings.model, choose_device(job.settings.compute.device)
    base = pin(model, choose_precision(model.precision, device))
    log.info(f"{base.name} at {base.revision[:8]}, in {base.precision} on {device}")
    pinned = {"model": base.as_json(), **job.provenance}
    job.output(BASE_MODEL).write_text(json.dumps(pinned, indent=2) + "\n")


def pin_others(recipe: Recipe[Any], check: bool = False) -> None:
    """Pins the frozen models that have no pin yet. To `check` the rest is to read their files."""
    for key, name in local_models(recipe).items():
        if check or name not in pins.read_pins().models:
            pins.pinned(key, name, record=True)


PIN_MODEL = Stage(
    name="pin_model",
    version=1,
    run=pin_model,
    params=("model",),
    inputs=(CHECKED,),
    outputs=(BASE_MODEL,),
    accelerator=True,
)
