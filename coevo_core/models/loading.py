"""Loads and saves PyTorch models. Weights that train are always float32."""

from pathlib import Path
from typing import Any

import torch
from peft import LoraConfig, PeftModel, get_peft_model, get_peft_model_state_dict
from safetensors.torch import save_file

from coevo_core.config.schema import Tuning
from coevo_core.errors import InputError, first_line
from coevo_core.models.adapter import TENSORS
from coevo_core.models.quantization import quantization_config, with_one_arithmetic
from coevo_core.models.sight import FROZEN, auto_class, image_processor, sees, with_sight
from coevo_core.models.source import BaseModel, read_config
from coevo_core.models.weights import Weights

LanguageModel = Any  # a transformers model, bare or wrapped by PEFT
Tensors = dict[str, torch.Tensor]
TRAINED_ADAPTER = "default"  # the name that TRL expects
preloaded: dict[tuple[BaseModel, str, str], LanguageModel] = {}  # with its device and its dtype


def load_backbone(base: BaseModel, weights: Weights, device: str, dtype: str) -> LanguageModel:
    """Loads the fully tuned model, or else the base model, quantized as pinned, with no adapter."""
    # On an H100, cuDNN's attention builds a graph for each shape, and ours seldom repeat one.
    torch.backends.cuda.enable_cudnn_sdp(False)
    if weights.kind != "full" and (base, device, dtype) in preloaded:
        return preloaded.pop((base, device, dtype))  # once, since the caller may change it
    source, revision = backbone_source(base, weights)
    options: dict[str, Any] = {"revision": revision, "dtype": dtype}
    if base.quantization:
        config = quantization_config(base.quantization, dtype)
        options |= {"quantization_config": config, "device_map": device}
    try:
        kind = auto_class(read_config(source, revision).get("model_type"))
        if sees(model := kind.from_pretrained(source, **options)):
            with_sight(model, image_processor(base.name, base.hub_revision))
    except (OSError, ValueError) as error:
        cause = first_line(error)
        raise InputError(f"model.name: '{source}' does not load: {cause}") from None
    return (with_one_arithmetic(model) if base.quantization else model.to(device)).eval()


def load_merged(base: BaseModel, weights: Weights, device: str, dtype: str) -> LanguageModel:
    """Loads one plain model with any adapter added in, which computes what the role computes.

    Quantized weights are widened and keep their rounding; `base.unquantized()` has the originals.
    """
    model = load_backbone(base, weights, device, dtype)
    if base.quantization:
        model = model.dequantize(getattr(torch, dtype))
    if weights.kind == "lora":
        model = add_frozen_adapter(model, "merged", weights).merge_and_unload()
    return model


def backbone_source(base: BaseModel, weights: Weights) -> tuple[str, str | None]:
    return (str(weights.folder), None) if weights.kind == "full" else (base.name, base.hub_revision)


def add_frozen_adapter(model: LanguageModel, name: str, weights: Weights) -> LanguageModel:
    if not isinstance(model, PeftModel):
        return PeftModel.from_pretrained(model, weights.folder, adapter_name=name)
    training = model.training
    model.load_adapter(weights.folder, adapter_name=name)
    return model.train(training)


def load_trainee(
    base: BaseModel, weights: Weights, tuning: Tuning, device: str, seed: int
) -> LanguageModel:
    """Loads the model to train, starting from `weights`."""
    if tuning.method == "full":
        return load_merged(base, weights, device, "float32").requires_grad_()
    model = load_backbone(base, weights, device, base.precision)
    if weights.kind == "lora":
        config = LoraConfig.from_pretrained(weights.folder)
        if base.adapter:  # it was made elsewhere, and dropout would part training from sampling
            config.base_model_name_or_path, config.revision = base.name, base.hub_revision
            config.task_type, config.lora_dropout = "CAUSAL_LM", 0.0
        return PeftModel.from_pretrained(model, weights.folder, is_trainable=True, config=config)
    torch.manual_seed(seed)
    config = LoraConfig(
        task_type="CAUSAL_LM",
        r=tuning.rank,
        lora_alpha=tuning.alpha,
        target_modules=tuning.target_modules or "all-linear",
        exclude_modules=FROZEN if sees(model) else None,
        revision=base.hub_revision,
    )
    return get_peft_model(model, config)


def save_trainee(model: LanguageModel, folder: Path, whole: Tensors | None = None) -> None:
    """Saves equal weights as equal bytes. A sharded model needs its `whole` weights."""
    if not isinstance(model, PeftModel):
        model.should_save_on_this_rank = lambda _: True  # or only a team's first process would
        model.save_pretrained(folder, state_dict=whole)
        del model.should_save_on_this_rank
        return
    # PEFT's own saving adds a README, and lists the modules in an order that varies.
    config = LoraConfig.from_peft_type(**model.peft_config[TRAINED_ADAPTER].to_dict())
    for key in ("target_modules", "exclude_modules"):
        if isinstance(names := getattr(config, key), set):  # or else it is a pattern
            setattr(config, key, sorted(names))
    config.save_pretrained(str(folder))
    tensors = get_peft_model_state_dict(model, save_embedding_layers=False)
    save_file(tensors, folder / TENSORS)
