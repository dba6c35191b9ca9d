"""Saves a solver's weights, whole or as an adapter, and how it generates."""

import json
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from transformers import GenerationConfig

from coevo_core.models.adapter import CONFIG, TENSORS
from coevo_core.models.loading import load_merged
from coevo_core.models.sight import processor_of
from coevo_core.models.source import BaseModel
from coevo_core.models.weights import CARD, Weights, follow_umask
from coevo_core.prompting import Prompter


def save_merged(base: BaseModel, weights: Weights, precision: str, folder: Path) -> None:
    """Saves one whole model. The merge is in float32, so the weights are rounded only once."""
    model = load_merged(base, weights, "cpu", "float32")
    model.generation_config = GenerationConfig()  # the base model's may be too faulty to save
    model.to(getattr(torch, precision)).save_pretrained(folder)
    follow_umask(folder)


def save_adapter(base: BaseModel, weights: Weights, folder: Path) -> None:
    """Copies the adapter, and names its base model in a way that holds outside the workspace."""
    assert weights.folder
    folder.mkdir()
    for file in (weights.folder / TENSORS, *weights.folder.glob(CARD)):
        shutil.copyfile(file, folder / file.name)
    config = json.loads((weights.folder / CONFIG).read_bytes())
    config |= {"base_model_name_or_path": base.anywhere().name, "revision": base.hub_revision}
    (folder / CONFIG).write_text(json.dumps(config, indent=2) + "\n")


def save_generation(prompter: Prompter, max_tokens: int, stop: Sequence[str], folder: Path) -> None:
    """Saves greedy decoding, without the base model's penalties and cut-offs, as coevo has it.

    The stop strings go under `stop`. With `stop_strings` there, `generate` would fail for every
    caller that passes it no tokenizer, and `pipeline` is one.
    """
    GenerationConfig(
        do_sample=False,
        eos_token_id=sorted(prompter.end_tokens),
        pad_token_id=min(prompter.end_tokens),
        max_new_tokens=max_tokens,
        stop=[*stop],
    ).save_pretrained(folder)


def save_tokenizer(base: BaseModel, tokenizer: Any, prompter: Prompter, folder: Path) -> None:
    """A model that sees also gets its processor."""
    tokenizer.save_pretrained(folder)
    if prompter.image_tokens:
        processor_of(base, tokenizer, prompter.image_tokens).save_pretrained(folder)
