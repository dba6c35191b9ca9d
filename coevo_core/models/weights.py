"""Names a role's weights, and keeps the card that records their hash and their parents'."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from coevo_core.errors import RunError
from coevo_core.hashing import digest_files
from coevo_core.models.adapter import TENSORS
from coevo_core.models.source import BaseModel

CARD = "coevo.json"


@dataclass(frozen=True)
class Weights:
    kind: Literal["base", "lora", "full"]
    hash: str
    parent: str | None = None
    folder: Path | None = None


def base_weights(base: BaseModel) -> Weights:
    """Names the weights that every role starts from, which may be an adapter's."""
    if adapter := base.starting_adapter():
        return lora_weights(adapter.tensors.parent)
    return Weights("base", base.fingerprint[:16])


def lora_weights(folder: Path) -> Weights:
    """Names any PEFT adapter, with or without a card."""
    return Weights("lora", digest_files([folder / TENSORS]), folder=folder)


def full_weights(folder: Path) -> Weights:
    """Names any whole model, with or without a card."""
    return Weights("full", _hash(folder), folder=folder)


def write_card(
    folder: Path, kind: str, parent: Weights, *others: Weights, **provenance: object
) -> None:
    """Records the weights' hash and origin. With `others`, `parents` lists all of a merge's."""
    parents = {"parents": [one.hash for one in (parent, *others)]} if others else {}
    card = {"kind": kind, "hash": _hash(folder), "parent": parent.hash, **parents, **provenance}
    (folder / CARD).write_text(json.dumps(card, indent=2) + "\n")


def read_weights(folder: Path) -> Weights:
    """Reads a card. Missing or altered weights are an error, and never the base model."""
    if not (folder / CARD).is_file():
        raise RunError(f"{folder} holds no trained weights; `coevo run` rebuilds them")
    card = json.loads((folder / CARD).read_text())
    if _hash(folder) != card["hash"]:
        raise RunError(f"the weights in {folder} changed after training; `coevo run` restores them")
    return Weights(card["kind"], card["hash"], card["parent"], folder)


def follow_umask(folder: Path) -> None:
    """Applies the umask to safetensors' files, which it writes for their owner alone."""
    for file in folder.glob("*.safetensors"):
        file.chmod(folder.stat().st_mode & 0o666)


def trained_on(folder: Path) -> str | None:
    """Returns the revision of the base model, if the folder has a card that names it."""
    card = folder / CARD
    return json.loads(card.read_text()).get("base") if card.is_file() else None


def _hash(folder: Path) -> str:
    return digest_files(sorted(folder.glob("*.safetensors")))
