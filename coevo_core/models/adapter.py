"""Reads a PEFT adapter that a run starts from, without loading its weights."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from coevo_core.errors import InputError
from coevo_core.models.hub import find_file, is_cached, optional_file, read_json

CONFIG, TENSORS = "adapter_config.json", "adapter_model.safetensors"
WHOLE_WEIGHTS = ("model.safetensors", "model.safetensors.index.json")
BASE_NAME = "base_model_name_or_path"
MERGE_IT = "Merge it into its base with PEFT's merge_and_unload, and start from that model."


@dataclass(frozen=True)
class Adapter:
    """Names an adapter in a folder or on the hub, and holds its config."""

    name: str
    revision: str | None
    folder: Path
    config: dict[str, Any]

    @property
    def base(self) -> tuple[str, str | None]:
        """Returns the name and the revision of its base model.

        A relative path is from wherever the adapter was trained, which is most often a folder
        above it.
        """
        name, revision = self.config[BASE_NAME], self.config.get("revision")
        own = self.folder.resolve()
        for home in (own, *own.parents) if Path(self.name).is_dir() else ():
            if os.path.isfile(home / name / "config.json"):  # noqa: PTH113 (a long name raises)
                found = str((home / name).resolve())
                is_absolute = Path(self.name).is_absolute() or Path(name).is_absolute()
                return found if is_absolute else os.path.relpath(found), None
        return name, revision if isinstance(revision, str) else None

    @property
    def tensors(self) -> Path:
        if not (path := self.file(TENSORS)) and self.file("adapter_model.bin"):
            raise InputError(
                f"model.name: '{self.name}' keeps its weights as a pickle, in adapter_model.bin. "
                f"Load it with PEFT and save it again, which writes {TENSORS}."
            )
        return path or find_file(self.name, self.revision, TENSORS)

    @property
    def chat_template(self) -> str | None:
        """Returns the template that was saved beside it, if there is one."""
        if path := self.file("chat_template.jinja"):
            return path.read_text("utf-8-sig", errors="replace")
        path = self.file("tokenizer_config.json")
        match path and read_json(path, self.name):
            case {"chat_template": str(template)}:
                return template
            case {"chat_template": list(named)}:
                usual = (
                    one for one in named if isinstance(one, dict) and one.get("name") == "default"
                )
                return next((one.get("template") for one in usual), None)
        return None

    def file(self, name: str) -> Path | None:
        return optional_file(self.name, self.revision, name)


def find_adapter(name: str, revision: str | None) -> Adapter | None:
    """Returns the adapter of that name, or None if the name is not an adapter's."""
    if not Path(name).is_dir() and any(is_cached(name, revision, one) for one in WHOLE_WEIGHTS):
        return None  # this spares every stage a request, which is slow to fail when offline
    if not (path := optional_file(name, revision, CONFIG)):
        return None
    config = read_json(path, name)
    if not (isinstance(config, dict) and isinstance(base := config.get(BASE_NAME), str) and base):
        raise InputError(f"{path} does not name its base model")
    return Adapter(name, None if Path(name).is_dir() else path.parent.name, path.parent, config)
