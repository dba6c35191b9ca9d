"""Refuses a starting adapter, a quantization or target modules that a run could not use."""

from collections.abc import Mapping, Sequence
from typing import Any

from safetensors import SafetensorError, safe_open

from coevo_core.config.schema import Tuning
from coevo_core.errors import InputError, first_line, suggest
from coevo_core.extras import require_extra
from coevo_core.models.adapter import MERGE_IT, TENSORS, Adapter
from coevo_core.models.source import BaseModel, read_config
from coevo_core.models.weights import trained_on

Layers = Mapping[str, tuple[int, int]]  # each linear layer's inputs and outputs, by its name

# With any of these, roles could not share one base model, be merged or be served by vLLM.
BEYOND_LORA = (
    *("use_dora", "use_qalora", "use_bdlora", "lora_bias", "modules_to_save", "layer_replication"),
    *("trainable_token_indices", "alora_invocation_tokens", "rank_pattern", "alpha_pattern"),
    *("arrow_config", "kasa_config", "monteclora_config", "velora_config"),
)
PLAIN_VALUES: dict[str, tuple[object, ...]] = {
    "peft_type": ("LORA",),
    "bias": ("none", None),
    "init_lora_weights": (True, False, None, "gaussian", "eva", "orthogonal"),
}


def check_model(base: BaseModel, tuning: Tuning) -> None:
    """Reads no weights, and imports PyTorch only for an adapter or a choice of modules."""
    if base.quantization:
        require_extra("quantization", "model.quantization")
    adapter = base.starting_adapter()
    if (adapter or base.quantization) and _is_stored_quantized(base):
        raise InputError(
            f"model.name: the weights of '{base.name}' are stored quantized. Name the original "
            f"model{' in the config of the adapter' * bool(adapter)}, and set model.quantization."
        )
    if adapter:
        _require_plain_lora(adapter)
        _require_fit(adapter, base)
        require_trained_on(adapter, base)
    if adapter and tuning.method == "lora":
        _require_same_shape(adapter, tuning)
    elif tuning.target_modules and tuning.method == "lora":
        _require_modules(tuning.target_modules, _linear_layers(base))


def require_trained_on(adapter: Adapter, base: BaseModel) -> None:
    """An adapter from coevo has a card, which says what its base model's files were."""
    if (revision := trained_on(adapter.folder)) and revision != base.revision:
        BaseModel(base.name, revision, base.precision).require_unchanged()


def _is_stored_quantized(base: BaseModel) -> bool:
    return bool(read_config(base.name, base.hub_revision).get("quantization_config"))


def _require_plain_lora(adapter: Adapter) -> None:
    config = adapter.config
    # PEFT itself writes patterns for the fused weights of a mixture of experts.
    allowed = ("rank_pattern", "alpha_pattern") if config.get("target_parameters") else ()
    odd = [
        f"{key}: {config.get(key)}"
        for key, usual in PLAIN_VALUES.items()
        if config.get(key) not in usual
    ]
    odd += [key for key in BEYOND_LORA if config.get(key) and key not in allowed]
    if odd:
        raise InputError(
            f"model.name: '{adapter.name}' is not a plain LoRA adapter, as it has {odd[0]}. "
            + MERGE_IT
        )


def _require_fit(adapter: Adapter, base: BaseModel) -> None:
    """PEFT would pass over a weight that has no layer, and so start from another model."""
    layers, shapes = _linear_layers(base), _tensor_shapes(adapter)
    if not shapes:
        raise InputError(f"model.name: {TENSORS} of '{adapter.name}' is empty")
    for name, shape in shapes.items():
        layer, _, factor = name.removeprefix("base_model.model.").partition(".lora_")
        if ".experts" in layer:  # PEFT renames and fuses these as it loads them
            continue
        if layer not in layers or factor not in ("A.weight", "B.weight"):
            raise InputError(
                f"model.name: '{adapter.name}' has {name}, which is not LoRA on a linear layer "
                f"inside '{base.name}'. {MERGE_IT}"
            )
        (inputs, outputs), rank = layers[layer], adapter.config.get("r")
        if shape != ((rank, inputs) if factor == "A.weight" else (outputs, rank)):
            raise InputError(
                f"model.name: '{adapter.name}' does not fit '{base.name}' at rank {rank}, "
                f"as {name} has the shape {shape}"
            )


def _tensor_shapes(adapter: Adapter) -> dict[str, tuple[int, ...]]:
    try:
        with safe_open(adapter.tensors, "numpy") as file:
            return {name: tuple(file.get_slice(name).get_shape()) for name in file.keys()}  # noqa: SIM118
    except SafetensorError as error:
        cause = first_line(error)
        raise InputError(f"model.name: {TENSORS} of '{adapter.name}' is damaged: {cause}") from None


def tuning_of(adapter: Adapter) -> dict[str, Any]:
    """Returns the settings of `tuning` under which the adapter goes on training."""
    return {"rank": adapter.config.get("r"), "alpha": adapter.config.get("lora_alpha", 8)}


def _require_same_shape(adapter: Adapter, tuning: Tuning) -> None:
    own: dict[str, Any] = tuning_of(adapter) | {"target_modules": []}
    if changes := [f"tuning.{key}={own[key]}" for key in own if getattr(tuning, key) != own[key]]:
        raise InputError(
            "training continues the adapter of model.name, with its own rank, alpha and modules; "
            f"set {' and '.join(changes)}"
        )


def _require_modules(wanted: Sequence[str], layers: Layers) -> None:
    """PEFT would pass over a mistyped name, as long as another one matches."""
    for name in wanted:
        if not any(f".{layer}".endswith(f".{name}") for layer in layers):
            known = dict.fromkeys(layer.rpartition(".")[2] for layer in layers)
            raise InputError(
                f"tuning.target_modules: no linear layer inside the model is called '{name}'. "
                f"{suggest(name, known)}"
            )


def _linear_layers(base: BaseModel) -> Layers:
    from coevo_core.models.skeleton import linear_layers, skeleton

    return linear_layers(skeleton(base.name, base.hub_revision))
