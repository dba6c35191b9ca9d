"""Finds the base model and pins it, so that a run never changes model half-way."""

import json
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from coevo_core.config.schema import Model
from coevo_core.errors import InputError, first_line
from coevo_core.hashing import digest_files


class ModelNotFound(InputError):
    pass


@dataclass(frozen=True)
class BaseModel:
    """Pins a base model. `revision` is a hub commit, or the hash of a folder's files."""

    name: str
    revision: str
    precision: str

    @property
    def hub_revision(self) -> str | None:
        return None if Path(self.name).is_dir() else self.revision

    @property
    def has_changed(self) -> bool:
        """Says whether its folder holds other files than when it was pinned."""
        return not self.hub_revision and _hash(Path(self.name)) != self.revision

    def require_unchanged(self) -> None:
        if self.has_changed:
            raise InputError(
                f"the files in {self.name} have changed, so it is no longer the base model of "
                "these weights. Put the old files back, or train again."
            )

    def anywhere(self) -> "BaseModel":
        """Returns the model under a name that holds in any working folder."""
        return self if self.hub_revision else replace(self, name=str(Path(self.name).resolve()))


def find_config(name: str, revision: str | None, key: str = "model.name") -> Path:
    """Returns the model's config.json, fetched if need be. No weights are read."""
    if Path(name).is_dir():
        if not (config := Path(name, "config.json")).is_file():
            raise InputError(f"{key}: the folder '{name}' has no config.json")
        return config

    from huggingface_hub import hf_hub_download

    try:
        return Path(hf_hub_download(name, "config.json", revision=revision))
    except Exception as error:
        # The hub's client raises many unrelated types, from two HTTP libraries.
        cause = first_line(error.__cause__ or error)
        at = f" at revision '{revision}'" if revision else ""
        raise ModelNotFound(
            f"{key}: '{name}'{at} is no folder, and the Hugging Face Hub did not serve it. "
            f"Check the name, your connection and, for a gated model, HF_TOKEN. ({cause})"
        ) from None


def read_config(name: str, revision: str | None) -> dict[str, Any]:
    try:
        config = json.loads(find_config(name, revision).read_bytes())
    except ValueError as error:
        raise InputError(f"model.name: config.json of '{name}' is not JSON: {error}") from None
    if not isinstance(config, dict) or config.get("is_encoder_decoder"):
        raise InputError(f"model.name: '{name}' is not a causal language model")
    return config


def pin(model: Model, precision: str) -> BaseModel:
    folder = find_config(model.name, model.revision).parent
    if Path(model.name).is_dir():
        return BaseModel(model.name, _hash(folder), precision)
    # The hub's cache keeps each commit in a folder named after it.
    return BaseModel(model.name, folder.name, precision)


def _hash(folder: Path) -> str:
    return digest_files(sorted(path for path in folder.iterdir() if path.is_file()))
