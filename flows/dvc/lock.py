"""Reads dvc.lock as a file, because DVC does not answer while a run goes on."""

from copy import deepcopy
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from coevo_core.config.validation import Values
from coevo_core.errors import InputError
from flows.dvc.migration import migrated
from flows.workspace import DVC_LOCK, PARAMS


@dataclass(frozen=True)
class Entry:
    """Records a stage's last run, with the MD5 of each path in `deps` and `outs`."""

    command: str
    params: Values
    deps: dict[Path, str]
    outs: dict[Path, str]


Lock = dict[str, Entry]


def read_lock() -> Lock:
    return parse_lock(DVC_LOCK.read_bytes()) if DVC_LOCK.exists() else {}


def parse_lock(text: bytes) -> Lock:
    try:
        stages = migrated(deepcopy(load_yaml(text))["stages"])
        return {name: _entry(stage) for name, stage in stages.items()}
    except (YAMLError, LookupError, TypeError, AttributeError):
        raise InputError(
            f"{DVC_LOCK} is unreadable; resolve its conflicts, or restore it"
        ) from None


@lru_cache(maxsize=4)  # a command asks for the same text many times, and YAML is slow to parse
def load_yaml(text: bytes) -> Any:
    return YAML(typ="safe").load(text)


def _entry(stage: dict[str, Any]) -> Entry:
    deps, outs = (
        {Path(file["path"]): file["md5"] for file in stage.get(key, ())} for key in ("deps", "outs")
    )
    return Entry(stage["cmd"], stage.get("params", {}).get(PARAMS.name, {}), deps, outs)
