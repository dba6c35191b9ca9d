"""Each check says what it found, and raises an InputError that says how to mend a fault."""

import os
import shutil
from contextlib import suppress
from functools import cached_property
from importlib import metadata
from pathlib import Path
from typing import Any

import httpx
import psutil
import torch
from packaging.requirements import Requirement
from transformers import AutoConfig, AutoModelForCausalLM

from coevo_core.errors import InputError
from coevo_core.models.hardware import choose_device, choose_precision
from coevo_core.play.recipe import Recipe
from coevo_core.sampling.cast import wants_vllm
from coevo_core.sandbox.runner import Sandbox
from flows import preflight, ranks
from tasks.catalog import stages_of
from tasks.files import WEIGHTS

CHECKS = ("versions", "device", "model", "data", "memory", "disk", "sandbox", "prefect", "mlflow")
CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")
FLOAT32 = 4  # bytes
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
        sampler = "vLLM" if wants_vllm(compute.sampler, device) else "transformers"
        if absent := [gpu for gpu in compute.vllm_gpus if gpu >= torch.cuda.device_count()]:
            raise InputError(f"there is no GPU {absent[0]}; take it out of compute.vllm_gpus")
        if self._precision == "bfloat16" != choose_precision("auto", device):
            raise InputError(f"this {device} has no bfloat16; set model.precision to auto")
        name = torch.cuda.get_device_name() if device == "cuda" else device
        return f"{name}, in {self._precision}, sampling with {sampler}"

    def model(self) -> str:
        preflight.check(self._recipe)
        return f"{self._settings.model.name}, {self._sizes[0]:,} parameters"

    def data(self) -> str:
        preflight.check_data(self._recipe)
        return ", ".join(self._settings.eval.sources)

    def memory(self) -> str:
        """A floor: activations and the sampler's cache come on top."""
        if self._settings.compute.pool:
            return ON_WORKERS
        (size, trained), compute = self._sizes, self._settings.compute
        frozen = size * (FLOAT32 if self._precision == "float32" else 2)
        # Trained weights have a gradient and two moments. Full tuning keeps the other role too.
        needed, total = frozen + trained * FLOAT32 * 4.0, self._total_memory()
        remedy = "set tuning.method to lora" if size == trained else "choose a smaller model"
        if wants_vllm(compute.sampler, self._device) and not compute.vllm_gpus:
            needed += (
                compute.vllm_memory * total * (len(self._recipe.trained) if size == trained else 1)
            )
            remedy += ", lower compute.vllm_memory or set compute.vllm_gpus"
        if self._device == "cpu" and compute.processes > 1:  # each holds all of it
            needed *= compute.processes
            remedy += ", or lower compute.processes"
        found = f"training needs at least {_gb(needed)} of {_gb(total)}"
        if needed > total:
            raise InputError(f"{found}; {remedy}")
        return found

    def disk(self) -> str:
        settings, saved = self._settings, self._sizes[1] * FLOAT32
        rounds = sum(not WEIGHTS["solver"].path(n + 1).exists() for n in range(settings.rounds))
        replies = sum(stage.samples(self._recipe) for stage in stages_of(self._recipe, 1))
        text = replies * settings.solver.max_tokens * TEXT_PER_TOKEN
        checkpoints = 3 * 3 * saved  # the last two and the next, each with AdamW's moments
        needed = rounds * (len(self._recipe.trained) * COPIES * saved + text) + checkpoints * bool(
            rounds
        )
        free = shutil.disk_usage(".").free
        found = f"the rounds to come need up to {_gb(needed)} of {_gb(free)} free"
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
        return _service("PREFECT_API_URL")

    def mlflow(self) -> str:
        return _service("MLFLOW_TRACKING_URI")

    @cached_property
    def _device(self) -> str:
        return choose_device(self._settings.compute.device)

    @cached_property
    def _precision(self) -> str:
        return choose_precision(self._settings.model.precision, self._device)

    @cached_property
    def _sizes(self) -> tuple[int, int]:
        """All the parameters, and those that train. No weights are read."""
        name, tuning = self._settings.model.name, self._settings.tuning
        try:
            config = AutoConfig.from_pretrained(name, revision=self._settings.model.revision)
            with torch.device("meta"):
                model = AutoModelForCausalLM.from_config(config)
        except (OSError, ValueError):
            raise InputError(f"the size of '{name}' is unknown; check model.name") from None
        layers = (one for one in model.get_decoder().modules() if isinstance(one, torch.nn.Linear))
        adapters = tuning.rank * sum(sum(layer.weight.shape) for layer in layers)
        size = model.num_parameters()
        return size, size if tuning.method == "full" else adapters

    def _total_memory(self) -> int:
        if self._device == "cuda":
            return torch.cuda.mem_get_info()[0]
        with suppress(OSError, ValueError):
            return min(psutil.virtual_memory().available, int(CONTAINER_LIMIT.read_text()))
        return psutil.virtual_memory().available


def _service(variable: str) -> str:
    """The address is never shown, because it may hold a password."""
    address = os.environ.get(variable, "")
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


def _gb(size: float) -> str:
    return f"{size / 1e9:,.1f} GB"
