"""Edits dvc.lock where DVC would repeat finished training although nothing that it read differs."""

import hashlib
import io
import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from ruamel.yaml import YAML

from coevo_core.config.validation import Values
from coevo_core.models.source import BaseModel
from flows.dvc.cache import Cache
from flows.dvc.finished import kept_training
from flows.dvc.lock import Entry, Lock, read_lock
from flows.pipeline import MARKERS, Node, Pipeline
from flows.workspace import DVC_LOCK, PARAMS, write_if_changed
from tasks.files import BASE_MODEL, LOADED, ROUNDS

# The settings that name what a stage which shapes weights reads from the user's disk.
PLACES = {"model": "name", "given": "source", "corpus": "path"}


def carry_over(pipeline: Pipeline) -> None:
    """Follows the user's files to their new places, and records inputs that coevo has added."""
    lock, cache = read_lock(), Cache()
    for node in pipeline.nodes:
        if node.name in lock and (places := _moves(pipeline, node, lock[node.name], cache)):
            with _editing(node) as entry:
                entry["params"] = {PARAMS.name: pipeline.params.written(node.params)}
                for dep in entry["deps"]:
                    dep["path"] = places.get(dep["path"], dep["path"])
            if BASE_MODEL.path(0) in node.outs:
                _rename_base(pipeline.settings.model.name, lock[node.name], cache)
            lock = read_lock()
    _record_new_inputs(pipeline, lock, cache)


def _moves(pipeline: Pipeline, node: Node, entry: Entry, cache: Cache) -> dict[str, str]:
    """Maps old paths to new ones, if the names of the user's files are all that has changed."""
    old, new = (
        sorted(p for p in deps if not (p.is_relative_to(ROUNDS) or p.suffix == ".py"))
        for deps in (entry.deps, node.deps)
    )
    params = pipeline.params.written(node.params)
    has_moved = (
        node.shapes_weights
        and (new, params) != (old, entry.params)
        and _without_places(params) == _without_places(entry.params)
        and node.is_run_by(entry.command)
        and [path.exists() and cache.md5(path) for path in new] == [entry.deps[p] for p in old]
    )
    return {a.as_posix(): b.as_posix() for a, b in zip(old, new, strict=True)} if has_moved else {}


def _without_places(params: Values) -> Values:
    return params | {name: params[name] | {PLACES[name]: None} for name in PLACES.keys() & params}


def _rename_base(name: str, entry: Entry, cache: Cache) -> None:
    """Renames the model in model.json, and gives every entry that file's new hash."""
    old = entry.outs[path := BASE_MODEL.path(0)]
    stored = path if cache.matches(path, old) else cache.path(old)
    if stored.exists():
        pinned = json.loads(stored.read_bytes())
        pinned["model"] = BaseModel(**pinned["model"]).moved_to(name).as_json()
        path.parent.mkdir(exist_ok=True)
        write_if_changed(path, json.dumps(pinned, indent=2) + "\n")
        write_if_changed(DVC_LOCK, DVC_LOCK.read_text().replace(old, cache.add(path)))


def _record_new_inputs(pipeline: Pipeline, lock: Lock, cache: Cache) -> None:
    loaded = hashlib.md5(MARKERS[LOADED].encode(), usedforsecurity=False).hexdigest()
    made, code = {LOADED.path(0): loaded}, pipeline.recipe_files
    for node in kept_training(pipeline, lock):
        new = [p for p in node.deps if p not in lock[node.name].deps and (p in made or p in code)]
        for path in new:
            with _editing(node) as entry:
                md5 = made.get(path) or cache.md5(path)
                dep = {"path": path.as_posix(), "hash": "md5", "md5": md5}
                entry.setdefault("deps", []).append(dep)
        made |= lock[node.name].outs


@contextmanager
def _editing(node: Node) -> Iterator[Any]:
    yaml = YAML()
    yield (document := yaml.load(DVC_LOCK))["stages"][node.name]
    yaml.dump(document, text := io.StringIO())
    write_if_changed(DVC_LOCK, text.getvalue())
