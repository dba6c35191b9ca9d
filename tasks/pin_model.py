"""Fixes the base model's revision and the precision once, for every later stage."""

import json

from coevo_core.models.source import pin
from coevo_core.progress import log
from tasks.files import BASE_MODEL, CHECKED
from tasks.stage import Job, Stage


def pin_model(job: Job) -> None:
    from coevo_core.models.hardware import choose_device, choose_precision

    model, device = job.settings.model, choose_device(job.settings.compute.device)
    base = pin(model, choose_precision(model.precision, device))
    log.info(f"{base.name} at {base.revision[:8]}, in {base.precision} on {device}")
    pinned = {"model": base.as_json(), **job.provenance}
    job.output(BASE_MODEL).write_text(json.dumps(pinned, indent=2) + "\n")


PIN_MODEL = Stage(
    name="pin_model",
    version=1,
    run=pin_model,
    params=("model",),
    inputs=(CHECKED,),
    outputs=(BASE_MODEL,),
    accelerator=True,
)
