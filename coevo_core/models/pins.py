"""Pins the models that a run uses beside its base: teachers, judges and encoders.

The pins are in a file of their own, which no stage depends on. So a workspace that has none yet
retrains nothing when it gets them, and a folder that has changed is refused and not made stale.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Literal

import pydantic

from coevo_core.config.schema import Model
from coevo_core.errors import InputError
from coevo_core.hashing import digest_files
from coevo_core.models.source import BaseModel, find_config, pin
from coevo_core.progress import log

PINS = Path("models.lock")  # in the workspace's root, like every path of the settings


class Pin(pydantic.BaseModel):
    model: BaseModel
    modules: str | None = None


class Served(pydantic.BaseModel):
    """Holds how a server is asked for a model, and the names under which that has answered."""

    api: Literal["chat", "completions"]
    answered_as: list[str] = []


class Pins(pydantic.BaseModel):
    """Maps the settings' names to pins, and each server's address to its models."""

    models: dict[str, Pin] = {}
    servers: dict[str, dict[str, Served]] = {}


def read_pins() -> Pins:
    try:
        return Pins.model_validate_json(PINS.read_text("utf-8-sig")) if PINS.exists() else Pins()
    except (ValueError, OSError):
        raise InputError(
            f"{PINS} is damaged; mend it, or delete it to pin the models anew"
        ) from None


def pinned(key: str, name: str, precision: str = "float32", record: bool = False) -> BaseModel:
    """Returns the model at its pin. One that has none is taken as it is now."""
    if known := read_pins().models.get(name):
        if known.model.has_changed or known.modules != _modules_hash(name):
            raise InputError(
                f"{key}: the files in {name} have changed since this workspace first used them. "
                "Put the old files back. To use the new ones, rename the folder, which reruns the "
                f"stages that use it, or delete its entry in {PINS}, which keeps the finished work."
            )
        return replace(known.model, precision=precision)
    find_config(name, None, key)
    model = pin(Model(name=name), precision)
    if record:
        with _editing() as pins:
            own = replace(model, precision="auto")  # it follows the base model's
            pins.models[name] = Pin(model=own, modules=_modules_hash(name))
        log.info(f"{key}: {name} is pinned at {model.fingerprint[:8]}")
    return model


def served(url: str, name: str) -> Served | None:
    return read_pins().servers.get(url, {}).get(name)


def record_served(url: str, name: str, answered_as: str | None = None) -> None:
    """Only a chat server's replies name their model. A new name is the one sign of a change."""
    before = served(url, name)
    names = before.answered_as if before else []
    is_new = answered_as is not None and answered_as not in names
    if is_new and names:
        log.warning(f"{name} now answers as '{answered_as}', and before as '{names[-1]}'")
    now = Served(
        api="chat" if answered_as else "completions",
        answered_as=[*names, *[str(answered_as)] * is_new],
    )
    if now != before:
        with _editing() as pins:
            pins.servers.setdefault(url, {})[name] = now


@contextmanager
def _editing() -> Iterator[Pins]:
    yield (pins := read_pins())
    draft = PINS.with_name(f".{PINS}.{os.getpid()}")
    draft.write_text(pins.model_dump_json(indent=2, exclude_defaults=True) + "\n", "utf-8")
    draft.replace(PINS)


def _modules_hash(name: str) -> str | None:
    """An encoder keeps its pooling and its last layers in numbered folders."""
    files = sorted(filter(Path.is_file, Path(name).glob("[0-9]*_*/*")))
    return digest_files(files) if files else None
