"""Chooses the sampler, the batch sizes and vLLM's share for a device, or says what would fit."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from importlib.util import find_spec
from math import ceil, floor

from coevo_core.config.schema import Allocation, Compute
from coevo_core.errors import InputError
from coevo_core.memory.workload import ENGINE_ASLEEP, GB, Workload

USABLE = 0.92  # the rest goes to the driver's context and to fragmentation
PACKED_SHARE = 1 / 8  # of a CPU's memory: the largest model that the sampler keeps a packed copy of
# Larger batches are no quicker.
MOST_ROWS = {"sample_batch": 64, "train_batch": 4}
MOST_ROWS_ON_CUDA = {"sample_batch": 1024, "train_batch": 32}


@dataclass(frozen=True)
class Device:
    kind: str
    memory: float

    @property
    def packed_bytes(self) -> float:
        return self.memory * PACKED_SHARE if self.kind == "cpu" else 0


@dataclass(frozen=True)
class Budget:
    """Describes one way to run a workload on a device."""

    work: Workload
    compute: Compute
    device: Device
    vllm: bool

    @property
    def least(self) -> float:
        """Returns the size of the smallest device that holds it, with batches of one."""
        sampling = self.sampling(1, self._fixed_share or self.work.least_engine)
        return max(sampling, self.training(1)) / USABLE * self._sharers

    @property
    def fits(self) -> bool:
        engine = self._fixed_share or self.device.memory * USABLE / self._engines_per_gpu
        return self.least <= self.device.memory and (
            not self.vllm or engine >= self.work.least_engine
        )

    def peak(self, chosen: Allocation) -> float:
        """Returns the most that one process and its engines take with those sizes."""
        sampling = self.sampling(chosen.sample_batch, chosen.vllm_memory * self.device.memory)
        return max(sampling, self.training(chosen.train_batch))

    def allocation(self) -> Allocation:
        """Chooses the largest sizes that fit at worst, and keeps any that the user set."""
        room, compute = self.device.memory * USABLE / self._sharers, self.compute
        most = MOST_ROWS_ON_CUDA if self.device.kind == "cuda" else MOST_ROWS

        def largest(key: str, peak: Callable[[int], float]) -> int:
            sizes = range(1, most[key] + 1)
            return getattr(compute, key) or max((n for n in sizes if peak(n) <= room), default=1)

        free = room - self.sampling(1) if self._engines_here else room
        share = floor(100 * free / self._engines_per_gpu / self.device.memory) / 100
        chosen = {
            "sampler": "vllm" if self.vllm else "transformers",
            "sample_batch": largest("sample_batch", self.sampling),
            "train_batch": largest("train_batch", self.training),
            "vllm_memory": compute.vllm_memory or max(share, 0.01),
            "packed_bytes": self._packed_bytes,
            "is_apart": self.vllm and not (self._engines_here or self.work.beside_sampling),
        }
        return Allocation.model_validate(compute.model_dump() | chosen)

    def sampling(self, rows: int, engine: float = 0) -> float:
        if self.vllm:
            return self._held + self._engines_here * engine + self.work.beside_sampling
        return self._held + self.work.sampling(rows)

    def training(self, rows: int) -> float:
        if not self.work.tuning:
            return 0
        held = self._held + self._engines_here * ENGINE_ASLEEP
        return held + self.work.training(self.compute, rows)

    @property
    def _held(self) -> float:
        packed = self.work.packed(self._packed_bytes)
        return self.work.resident(self.compute, self.vllm) + packed

    @property
    def _packed_bytes(self) -> float:
        return 0 if self.vllm else self.device.packed_bytes

    @property
    def _fixed_share(self) -> float:
        return (self.compute.vllm_memory or 0) * self.device.memory

    @property
    def _engines_here(self) -> int:
        """Counts those on the trainer's GPU. Engines take the listed GPUs in turn."""
        gpus = self.compute.vllm_gpus or [0]
        return self.vllm * sum(gpus[n % len(gpus)] == 0 for n in range(self.work.engines))

    @property
    def _engines_per_gpu(self) -> int:
        return ceil(self.work.engines / len({*self.compute.vllm_gpus} or {0}))

    @property
    def _sharers(self) -> int:
        """Counts the processes on one device: each has its own GPU, but they share a CPU."""
        return self.compute.processes if self.work.tuning and self.device.kind != "cuda" else 1


def budget(work: Workload, compute: Compute, device: Device) -> Budget:
    """Returns the first way that fits, and refuses the workload if there is none."""
    ways = budgets(work, compute, device)
    if fitting := [way for way in ways if way.fits]:
        return fitting[0]
    has = f"this {'GPU' if device.kind == 'cuda' else 'machine'} has {gigabytes(device.memory)}"
    least = gigabytes(max(ways[-1].least, ways[-1].vllm * work.least_engine / USABLE))
    remedies = [
        remedy
        for remedy, other_work, other_compute in _alternatives(work, compute, device)
        if any(way.fits for way in budgets(other_work, other_compute, device))
    ]
    raise InputError(
        f"it needs {least} of memory with batches of one, and {has}. "
        f"It would fit with {', or with '.join([*remedies, 'a smaller model'])}."
    )


def budgets(work: Workload, compute: Compute, device: Device) -> list[Budget]:
    """Returns a budget for each sampler that could serve, the quickest first."""
    installed = find_spec("vllm") is not None
    # Its CUDA kernels for LoRA take half precision only.
    supported = not (device.kind == "cuda" and work.has_adapters and work.precision == "float32")
    if compute.sampler == "vllm" and not installed:
        raise InputError("compute.sampler is vllm, but the vllm extra is not installed")
    if compute.sampler == "vllm" and not supported:
        raise InputError(
            "vLLM cannot serve LoRA adapters in float32; set compute.sampler to auto, "
            "or model.precision to bfloat16"
        )
    can_serve = installed and supported and not work.quantization
    prefers = compute.sampler == "auto" and device.kind == "cuda" and can_serve
    choices = [True, False] if prefers else [compute.sampler == "vllm"]
    return [Budget(work, compute, device, vllm) for vllm in choices]


def _alternatives(
    work: Workload, compute: Compute, device: Device
) -> Iterator[tuple[str, Workload, Compute]]:
    def changed(**values: object) -> Compute:
        return compute.model_copy(update=values)

    yield "compute.vllm_memory=null", work, changed(vllm_memory=None)
    yield "compute.sampler=transformers", work, changed(sampler="transformers")
    if work.method != "full" and "full" not in work.frozen.values() and compute.sampler != "vllm":
        yield "model.quantization=4bit", replace(work, quantization="4bit"), compute
    if not work.tuning:
        return
    if not compute.gradient_checkpointing:
        yield "compute.gradient_checkpointing=true", work, changed(gradient_checkpointing=True)
    also = "" if compute.gradient_checkpointing else " and compute.gradient_checkpointing=true"
    compute = changed(gradient_checkpointing=True)
    if device.kind != "cuda":
        yield "compute.processes=1", work, changed(processes=1, gradient_checkpointing=not also)
    elif work.method == "full":
        for count in (2, 4, 8, 16):
            if budgets(work, more := changed(processes=count), device)[-1].fits:
                yield f"compute.processes={count}{also}", work, more
                break
    if work.method == "full":
        lora = work.tuning.model_copy(update={"method": "lora"})
        adapters = replace(work, tuning=lora, frozen=dict.fromkeys(work.frozen, "base"))
        yield f"tuning.method=lora{also}", adapters, compute


def gigabytes(size: float) -> str:
    return f"{size / GB:,.1f} GB"
