"""Writes a role as a folder that plain transformers loads."""

from copy import deepcopy
from pathlib import Path

from transformers import GenerationConfig

from coevo_core.config.roles import Role
from coevo_core.models.loading import load_merged
from coevo_core.models.source import BaseModel
from coevo_core.models.weights import Weights, follow_umask
from coevo_core.prompting import Prompter


def save_merged(
    base: BaseModel, weights: Weights, prompter: Prompter, role: Role, folder: Path
) -> None:
    """Saves one whole model in float32, since bfloat16 would round most of a small update away."""
    model = load_merged(base, weights, "cpu", "float32")
    # As in coevo's own sampling, the base model's penalties and cut-offs do not apply.
    model.generation_config = GenerationConfig(
        eos_token_id=sorted(prompter.end_tokens),
        pad_token_id=min(prompter.end_tokens),
        max_new_tokens=role.max_tokens,
    )
    model.save_pretrained(folder)
    follow_umask(folder)
    tokenizer = deepcopy(prompter.tokenizer)
    tokenizer.chat_template = prompter.chat_template
    tokenizer.save_pretrained(folder)
