"""Estimates what a stage keeps on its device, and how many bytes that takes at worst.

`make test-gpu` measures real peaks, and fails if one exceeds its estimate.
"""

from collections.abc import Mapping
from dataclasses import dataclass

from coevo_core.config.schema import Compute, Tuning
from coevo_core.memory.shape import Shape
from coevo_core.sampling.continuous import READ

GB = 10**9
FLOAT32 = 4
QUANTIZED = {"4bit": 0.52, "8bit": 1.01}  # bytes for a weight, with its share of the scales
CACHE_SLACK = 128  # tokens, because the cache grows in steps
READING_COPIES = 2  # of a layer's activations, while a pass of prompts is read
LOGIT_COPIES = 10  # in float32, to sort, sum and draw from a row's logits
LOGITS_IN_TRAINING = 4 * 1024  # rows in float32: a chunk, its softmax and their gradients
LIVE_ACTIVATIONS = 3  # copies of a layer's, while its gradient is computed
SIDE_ROWS = 4  # a judge or a teacher gets room for this many replies at least
ENGINE_OVERHEAD = 2 * GB  # a vLLM engine's activations and CUDA graphs
ENGINE_ASLEEP = 1 * GB  # its process, which sleep does not free


@dataclass(frozen=True)
class Workload:
    """Describes a stage's models. `frozen` has each frozen role's kind: base, lora or full.

    `tuning` is set if a role trains. The `side_models` are judges and teachers, which sample with
    transformers. `longest` is in tokens, for a prompt and its reply.
    """

    model: Shape
    precision: str
    longest: int
    frozen: Mapping[str, str]
    tuning: Tuning | None = None
    has_reference: bool = False
    has_influence: bool = False
    side_models: tuple[Shape, ...] = ()
    encoder_bytes: int = 0
    quantization: str | None = None

    @property
    def method(self) -> str | None:
        return self.tuning.method if self.tuning else None

    @property
    def has_adapters(self) -> bool:
        return "lora" in (self.method, *self.frozen.values())

    @property
    def engines(self) -> int:
        """Counts the distinct models: each fully tuned role has one, and the others share one."""
        kinds = [*self.frozen.values(), *filter(None, [self.method])]
        return kinds.count("full") + any(kind != "full" for kind in kinds)

    @property
    def least_engine(self) -> float:
        """Returns the least that a vLLM engine starts with, which has room for one sequence."""
        return self._base + ENGINE_OVERHEAD + self._cache(self.model, 1)

    def resident(self, compute: Compute, vllm: bool) -> float:
        """Returns what stays on the device both while it samples and while it trains."""
        held: float = self.encoder_bytes + sum(map(self._weights, self.side_models))
        if self.method:
            # The weights, AdamW's two moments, and the reference for the KL term.
            held += self._trained(compute) * (3 + self.has_reference)
            held += self._base * (self.method == "lora")
        if self.has_influence:
            # A second solver, its gradient and the wanted gradient.
            held += 3 * self._trained(compute) + self._base * self.has_adapters
        if not vllm:
            held += self._base * (self.engines - (self.method == "lora"))
        return held

    def packed(self, largest: float) -> float:
        """Returns what the sampler's packed copies take, if it packs models up to that size."""
        models = [self.model] * (not self.quantization) + [*self.side_models]
        return sum(size for size in map(self._weights, models) if size <= largest)

    def sampling(self, rows: int) -> float:
        """Returns the cache and the activations of the transformers sampler."""
        tokens = rows * self.longest
        if self.model.is_plain:
            tokens = min(tokens, READING_COPIES * max(READ, self.longest))
        reading = tokens * self.model.activations_per_layer * self._bytes
        logits = rows * self.model.vocabulary * FLOAT32 * LOGIT_COPIES
        beside_cache = max(reading, logits, self._influence)
        return max(self._cache(self.model, rows) + beside_cache, self.beside_sampling)

    @property
    def beside_sampling(self) -> float:
        """Returns what side models and influence scores take while vLLM is awake."""
        caches = [self._cache(model, SIDE_ROWS) for model in self.side_models]
        return max([*caches, self._influence])

    @property
    def _influence(self) -> float:
        return self.has_influence * self._activations(1, checkpointing=True)

    def training(self, compute: Compute, rows: int) -> float:
        """Returns the gradient and the activations of one backward pass."""
        return self._trained(compute) + self._activations(rows, compute.gradient_checkpointing)

    def _activations(self, rows: int, checkpointing: bool) -> float:
        model = self.model
        layer = model.activations_per_layer * self._bytes
        between_layers = model.width * (FLOAT32 if self.method == "full" else self._bytes)
        kept = between_layers if checkpointing else 2 * layer
        tokens = rows * self.longest
        logits = min(tokens * 4, LOGITS_IN_TRAINING) * model.vocabulary * FLOAT32
        # The logits are gone before the first layer's gradient is computed.
        return tokens * model.layers * kept + max(tokens * LIVE_ACTIVATIONS * layer, logits)

    def _trained(self, compute: Compute) -> float:
        """Returns one process's share of the weights that train. Only full tuning is sharded."""
        assert self.tuning
        shards = compute.processes if self.method == "full" else 1
        return self.model.trained(self.tuning) * FLOAT32 / shards

    @property
    def _base(self) -> float:
        """Returns one copy of the base model. Its embeddings are never quantized."""
        each = QUANTIZED[self.quantization] if self.quantization else self._bytes
        return self._weights(self.model) - self.model.linear_parameters * (self._bytes - each)

    def _weights(self, model: Shape) -> int:
        return model.parameters * self._bytes

    def _cache(self, model: Shape, rows: int) -> int:
        return rows * (self.longest + CACHE_SLACK) * model.cache_per_token * self._bytes

    @property
    def _bytes(self) -> int:
        return FLOAT32 if self.precision == "float32" else 2
