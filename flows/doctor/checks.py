"""Each check says what it found, and raises an InputError that says how to mend a fault."""

import os
import shutil
from contextlib import suppress
from functools import cached_property
from importlib import metadata
from typing import Any

import httpx
import torch
from packaging.requirements import Requirement

from coevo_core.config import params_file
from coevo_core.errors import InputError
from coevo_core.memory.allocation import gigabytes
from coevo_core.memory.shape import Shape, shape_of
from coevo_core.memory.workload import FLOAT32
from coevo_core.models.hardware import choose_device, choose_precision
from coevo_core.recipe.base import Recipe
from coevo_core.sandbox.runner import Sandbox
from flows.pipeline import Pipeline
from flows.prefect.server import users_server
from flows.run import memory, ranks
from flows.workspace import Params, preflight
from tasks.catalog import stages_of

CHECKS = ("versions", "device", "model", "data", "memory", "disk", "sandbox", "prefect", "mlflow")
COPIES = 2  # of saved weights: the round's, which MLflow links to, and DVC's
TEXT_PER_TOKEN = 3  # bytes: compressed, in two copies
ON_WORKERS = "left to the pool; on a worker, run `coevo doctor --set compute.pool=null`"


class Checkup:
    def __init__(self, recipe: Recipe[Any]) -> None:
        self._recipe, self._settings = recipe, recipe.settings

    def versions(self) -> str:
        if not shutil.which("git"):
            raise InputError("git is not on the PATH; install it")
        for needed in map(Requirement, metadata.requires("coevo") or ()):
            found = _installed(needed.name)
            is_optional = needed.marker and not (needed.name == "vllm" and found)
            if not is_optional and not (found and needed.specifier.contains(found, True)):
                raise InputError(
                    f"{needed.name} is {found or 'missing'}; "
                    f"pip install '{needed.name}{needed.specifier}'"
                )
        shown = ("coevo", "torch", "trl", "vllm", "prefect", "dvc", "mlflow")
        return ", ".join(f"{name} {_installed(name)}" for name in shown if _installed(name))

    def device(self) -> str:
        if self._settings.compute.pool:
            return ON_WORKERS
        compute, device = self._settings.compute, self._device
        if compute.processes > 1:
            ranks.devices(compute)
        if absent := [gpu for gpu in compute.vllm_gpus if gpu >= torch.cuda.device_count()]:
            raise InputError(f"there is no GPU {absent[0]}; take it out of compute.vllm_gpus")
        if self._precision == "bfloat16" != choose_precision("auto", device):
            raise InputError(f"this {device} has no bfloat16; set model.precision to auto")
        name = torch.cuda.get_device_name() if device == "cuda" else device
        return f"{name}, in {self._precision}"

    def model(self) -> str:
        preflight.check(self._recipe)
        return f"{self._settings.model.name}, {self._shape.parameters:,} parameters"

    def data(self) -> str:
        preflight.check_data(self._recipe)
        return ", ".join(self._settings.eval.sources)

    def memory(self) -> str:
        if self._settings.compute.pool:
            return ON_WORKERS
        budgets = memory.check_memory(self._recipe, self._pipeline.nodes)
        samplers = sorted({one.allocation().sampler for one in budgets.values()})
        return f"{memory.summary(budgets)}; it samples with {' and '.join(samplers)}"

    def disk(self) -> str:
        settings, shape = self._settings, self._shape
        saved = FLOAT32 * shape.trained(settings.tuning)
        folders = [self._pipeline.weights(n + 1).values() for n in range(settings.rounds)]
        to_come = [len(own) for own in folders if not all(path.exists() for path in own)]
        replies = sum(stage.samples(self._recipe) for stage in stages_of(self._recipe, 1))
        text = replies * settings.solver.max_tokens * TEXT_PER_TOKEN
        checkpoints = 3 * 3 * saved  # the last two and the next, each with AdamW's moments
        needed = sum(to_come) * COPIES * saved + len(to_come) * text + checkpoints * bool(to_come)
        free = shutil.disk_usage(".").free
        found = f"the rounds to come need up to {gigabytes(needed)} of {gigabytes(free)} free"
        if needed > free:
            raise InputError(f"{found}; free some, lower rounds, or move the workspace")
        if not os.access(".", os.W_OK):
            raise InputError("this folder is not writable; move the workspace")
        return found

    def sandbox(self) -> str:
        settings = self._settings.sandbox
        try:
            with Sandbox(settings):
                return f"it runs programs, with isolation: {settings.isolation}"
        except InputError as error:
            if preflight.needs_sandbox(self._recipe):
                raise
            return f"this recipe needs none. For others, and to score code: {error}"

    def prefect(self) -> str:
        return _service("PREFECT_API_URL", users_server())

    def mlflow(self) -> str:
        return _service("MLFLOW_TRACKING_URI")

    @cached_property
    def _pipeline(self) -> Pipeline:
        return Pipeline(Params.from_text(params_file.render(self._settings)))

    @cached_property
    def _device(self) -> str:
        return choose_device(self._settings.compute.device)

    @cached_property
    def _precision(self) -> str:
        return choose_precision(self._settings.model.precision, self._device)

    @cached_property
    def _shape(self) -> Shape:
        return shape_of(self._settings.model.name, self._settings.model.revision)


def _service(variable: str, default: str = "") -> str:
    """Checks a server, and never shows its address, which may hold a password."""
    address = os.environ.get(variable, default)
    if not address.startswith(("http://", "https://")):
        return f"the store at {variable}, which is not checked" if address else "embedded"
    try:
        status = httpx.get(f"{address.rstrip('/')}/health", timeout=10).status_code
    except (httpx.HTTPError, httpx.InvalidURL):
        status = None
    if status not in (200, 401, 403):
        raise InputError(f"no healthy server answers at {variable}; start it, or unset that")
    return f"the server at {variable} answers"


def _installed(package: str) -> str | None:
    with suppress(metadata.PackageNotFoundError):
        return metadata.version(package)
    return None
