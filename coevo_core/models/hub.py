"""Finds the files of a model or an adapter, in a folder or on the Hugging Face Hub."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any

from coevo_core.errors import InputError, first_line
from coevo_core.hashing import digest_files


class ModelNotFound(InputError):
    pass


def find_file(name: str, revision: str | None, file: str, key: str = "model.name") -> Path:
    """Returns one file of a model, fetched if need be. `key` is the setting that names it."""
    if Path(name).is_dir():
        if not (path := Path(name, file)).is_file():
            is_workspace = Path(name, "params.yaml").is_file()
            hint = "; only `coevo init --model` takes a workspace" * is_workspace
            raise InputError(f"{key}: the folder '{name}' has no {file}{hint}")
        return path

    from huggingface_hub import hf_hub_download

    try:
        return Path(hf_hub_download(name, file, revision=revision))
    except Exception as error:
        # The hub's client raises many unrelated types, from two HTTP libraries.
        cause = first_line(error.__cause__ or error)
        at = f" at revision '{revision}'" if revision else ""
        raise ModelNotFound(
            f"{key}: '{name}'{at} is no folder, and the Hugging Face Hub did not serve it. "
            f"Check the name, your connection and, for a gated model, HF_TOKEN. ({cause})"
        ) from None


def optional_file(name: str, revision: str | None, file: str) -> Path | None:
    """Returns a file that a model may lack. The hub is not asked for one that it has denied."""
    with suppress(InputError):
        if Path(name).is_dir() or is_cached(name, revision, file) is not False:
            return find_file(name, revision, file)
    return None


def is_cached(name: str, revision: str | None, file: str) -> bool | None:
    """Says whether the hub's cache has the file or knows that there is none, or else None."""
    from huggingface_hub import try_to_load_from_cache

    with suppress(ValueError):  # the name cannot be a repository's
        if found := try_to_load_from_cache(name, file, revision=revision):
            return isinstance(found, str)
    return None


def read_json(path: Path, name: str) -> Any:
    try:
        return json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise InputError(f"model.name: {path.name} of '{name}' is not JSON: {error}") from None


def revision_of(name: str, folder: Path) -> str:
    """Returns the hash of a local folder, or the commit after which the hub's cache names one."""
    if not Path(name).is_dir():
        return folder.name
    return digest_files(sorted(path for path in folder.iterdir() if path.is_file()))
