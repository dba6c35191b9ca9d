"""Finds the base model and pins it, so that a run never changes model half-way."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from functools import cache, wraps
from pathlib import Path
from typing import Any, TypeVar

from coevo_core.config.schema import Model
from coevo_core.errors import InputError
from coevo_core.hashing import digest
from coevo_core.models.adapter import BASE_NAME, CONFIG, Adapter, find_adapter
from coevo_core.models.hub import ModelNotFound as ModelNotFound
from coevo_core.models.hub import find_file, read_json, revision_of

T = TypeVar("T")


@dataclass(frozen=True)
class BaseModel:
    """Pins a base model, and any `adapter` on it from which every role starts.

    A revision is a hub commit, or the hash of a folder's files.
    """

    name: str
    revision: str
    precision: str
    quantization: str | None = None
    adapter: str | None = None
    adapter_revision: str | None = None
    int8: str | None = None  # the roles that sample in 8 bits, outside evaluation

    @property
    def hub_revision(self) -> str | None:
        return None if Path(self.name).is_dir() else self.revision

    @property
    def fingerprint(self) -> str:
        """Tells apart all models that answer differently. A plain one's is its revision."""
        changes = (self.quantization, self.adapter_revision)
        return digest(self.revision, *changes) if any(changes) else self.revision

    @property
    def has_changed(self) -> bool:
        """Says whether a folder of its holds other files than when it was pinned."""
        return bool(self._changed_folder())

    def require_unchanged(self) -> None:
        if folder := self._changed_folder():
            raise InputError(
                f"the files in {folder} have changed, so it is no longer the base model of "
                "these weights. Put the old files back, or train again."
            )

    def starting_adapter(self) -> Adapter | None:
        if not self.adapter:
            return None
        find_file(self.adapter, self.adapter_revision, CONFIG)  # its absence is an error here
        return find_adapter(self.adapter, self.adapter_revision)

    def anywhere(self) -> "BaseModel":
        """Returns the model under names that hold in any working folder."""
        adapter = self.adapter and _absolute(self.adapter)
        return replace(self, name=_absolute(self.name), adapter=adapter)

    def moved_to(self, name: str) -> "BaseModel":
        """Returns the model as it is when `model.name` has become `name`."""
        if not self.adapter:
            return replace(self, name=name)
        adapter = find_adapter(name, None) if Path(name).is_dir() else None
        return replace(self, name=adapter.base[0] if adapter else self.name, adapter=name)

    def unquantized(self) -> "BaseModel":
        return replace(self, quantization=None)

    def without_int8(self) -> "BaseModel":
        """Returns the model as it is evaluated and exported."""
        return replace(self, int8=None)

    def as_json(self) -> dict[str, str]:
        """Leaves out what is unset, since other bytes in a pin would repeat all training."""
        return {key: value for key, value in asdict(self).items() if value}

    def _changed_folder(self) -> str | None:
        pins = ((self.name, self.revision), (self.adapter, self.adapter_revision))
        local = ((name, revision) for name, revision in pins if name and Path(name).is_dir())
        return next((name for name, own in local if revision_of(name, Path(name)) != own), None)


def backbone_of(name: str, revision: str | None) -> tuple[str, str | None]:
    """Returns the name and the revision of a model, or of an adapter's base model."""
    return adapter.base if (adapter := find_adapter(name, revision)) else (name, revision)


def find_config(name: str, revision: str | None, key: str = "model.name") -> Path:
    """Returns the config.json of a model, or of an adapter's base. No weights are read."""
    if adapter := find_adapter(name, revision):
        key = f"{key}: {BASE_NAME} in {adapter.name}/{CONFIG}"
        name, revision = adapter.base
    return find_file(name, revision, "config.json", key)


def read_config(name: str, revision: str | None) -> dict[str, Any]:
    config = read_json(find_config(name, revision), name)
    if not isinstance(config, dict) or config.get("is_encoder_decoder"):
        raise InputError(f"model.name: '{name}' is not a causal language model")
    return config


def pin(model: Model, precision: str) -> BaseModel:
    folder, base = find_config(model.name, model.revision).parent, unpinned(model, precision)
    adapter = base.starting_adapter()
    return replace(
        base,
        revision=revision_of(base.name, folder),
        adapter_revision=revision_of(adapter.name, adapter.folder) if adapter else None,
    )


def unpinned(model: Model, precision: str) -> BaseModel:
    """Returns the model as it is now, for a check that need not read its weights to hash them."""
    find_config(model.name, model.revision)  # which refuses a model that is not there
    base = BaseModel(
        model.name, model.revision or "main", precision, model.quantization, int8=model.int8
    )
    if not (adapter := find_adapter(model.name, model.revision)):
        return base
    name, revision = adapter.base
    on_it = replace(base, adapter=adapter.name, adapter_revision=adapter.revision)
    return replace(on_it, name=name, revision=revision or "main")


def _absolute(name: str) -> str:
    return str(Path(name).resolve()) if Path(name).is_dir() else name


def per_model(load: Callable[..., T]) -> Callable[..., T]:
    """Caches a loader by a model's name, which after a change of folder may mean another model."""
    cached = cache(lambda _, *arguments: load(*arguments))

    @wraps(load)
    def loaded(name: str, *rest: Any) -> T:
        return cached(_absolute(name), name, *rest)

    return loaded
