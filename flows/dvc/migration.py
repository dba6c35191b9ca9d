"""Regroups the entries of dvc.lock from before recipes had phases into today's stages.

Each entry becomes what today's coevo would have recorded under the settings that it ran with.
params.yaml has no say, so any edit of it is noticed as it would be without an upgrade.
"""

import hashlib
import io
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from copy import deepcopy
from functools import cache
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

from coevo_core.config.validation import Values
from coevo_core.errors import InputError
from coevo_core.recipes.catalog import configure
from flows.dvc.cache import Cache
from flows.pipeline import INHERITED, MARKERS, MIGRATED, VERSION, Node, Pipeline
from flows.workspace import DVC_LOCK, PARAMS, Params, write_if_changed
from tasks.files import LOADED, ROUNDS, Table
from tasks.parquet import write_rows
from tasks.stage import LOCAL

Stages = dict[str, Any]  # the entries of dvc.lock by their names, as DVC writes them
Files = dict[Path, dict[str, Any]]

ABSENT = "absent"  # stands for the hash of an empty table until the migration is written
_SELF_PLAY = ("train", "distil", "challenge", "practise")  # the stages of the removed base classes
_OLD = re.compile(
    rf"stage ({'|'.join(_SELF_PLAY)}|train_challenger|generate|solve|verify|filter|train_solver"
    r"|evaluate) --round \d+ --stamp v[1-6]-"
)


def awaits_migration() -> bool:
    return DVC_LOCK.exists() and bool(_OLD.search(DVC_LOCK.read_text(errors="replace")))


def migrated(stages: Stages) -> Stages:
    """Returns the entries in today's stages, and writes nothing."""
    if any(_OLD.search(entry["cmd"]) for entry in stages.values()):
        with suppress(InputError):  # the user has yet to rewrite their recipe
            return _Migration(stages).stages
    return stages


def write_migration() -> None:
    """Rewrites dvc.lock, and stores an empty table for each output that its stage lacked."""
    yaml, dvc = YAML(), Cache()
    try:
        migration = _Migration((document := yaml.load(DVC_LOCK))["stages"])
    except InputError:  # the recipe that ran no longer imports, and another takes its place
        return
    for node in migration.nodes:
        outs = _files(migration.stages[node.name], "outs")
        for table in node.stage.outputs:
            if isinstance(table, Table) and outs[path := table.path(node.round)]["md5"] == ABSENT:
                LOCAL.mkdir(exist_ok=True)
                write_rows(draft := LOCAL / f"{node.round}-{table.name}", table.record, (), {})
                outs[path] |= {"md5": dvc.add(draft), "size": draft.stat().st_size}
                draft.replace(path) if path.parent.is_dir() else draft.unlink()
    yaml.representer.ignore_aliases = lambda data: True
    yaml.dump(dict(document) | {"stages": migration.stages}, text := io.StringIO())
    write_if_changed(DVC_LOCK, text.getvalue())


class _Migration:
    """Holds the new `stages`, and the `nodes` among them that it has made.

    An output and the deps that read it share one record, so a table's hash is filled in once.
    """

    def __init__(self, stages: Stages) -> None:
        self._stored, self._pipeline = stages, cache(_pipeline)
        recipe = _params(stages.get("evaluate_0", {})).get("recipe")
        old = {name: entry for name, entry in stages.items() if _is_regrouped(name, entry)}
        others = {name: entry for name, entry in stages.items() if name not in old}
        # What a run of another recipe has left behind is dropped.
        self._old = {
            name: entry
            for name, entry in old.items()
            if not recipe or _params(entry).get("recipe", recipe) == recipe
        }
        self._made = _outs(self._old)
        work = [one for name in self._old for one in self._work(name) if one[0].name not in others]
        self.nodes = [node for node, *_ in work]
        new = {path: ABSENT for node in self.nodes for path in node.outs}
        new[LOADED.path(0)] = _md5(MARKERS[LOADED].encode())
        self._made = _outs(others) | {path: _file(path, new[path]) for path in new} | self._made
        self.stages = others | {one[0].name: self._entry(*one) for one in work}

    def _work(self, name: str) -> Iterator[tuple[Node, Pipeline, Any]]:
        """Yields the nodes whose work the old entry did, with the pipeline that they are in."""
        entry, (stage, _, round) = self._old[name], name.rpartition("_")
        pipeline = self._pipeline(json.dumps(self._values(entry, int(round))), int(round))
        own = [node for node in pipeline.nodes if node.round == int(round)]
        if stage in ("start_pool", "evaluate"):
            yield from ((node, pipeline, entry) for node in own if node.name == name)
            return
        is_its = False
        for node in reversed([node for node in own if node.shapes_weights]):
            if node.outs[0] in self._made:  # or it is a new step towards the node after it
                is_its = node.outs[0] in _files(entry, "outs")
            needed = (f.path(node.round) for f in node.stage.outputs if not isinstance(f, Table))
            if is_its and all(path in self._made for path in needed):
                yield node, pipeline, entry

    def _values(self, entry: Any, round: int) -> Values:
        """Finds the settings that an entry ran with. Only `track` has recorded all of them."""
        own = _params(entry)
        tracked = (_params(self._stored.get(f"track_{r}", {})) for r in range(round, -1, -1))
        agreeing = (one for one in tracked if one and all(one.get(k) == own[k] for k in own))
        recorded = (_params(one) for one in (self._stored | self._old).values())
        gathered = {key: one[key] for one in recorded for key in one if "." not in key}
        return next(agreeing, gathered | own)

    def _entry(self, node: Node, pipeline: Pipeline, old: Any) -> dict[str, Any]:
        outs = [self._made[path] for path in sorted(node.outs, key=str)]
        if old["cmd"].endswith(INHERITED):
            return {"cmd": node.command.replace(node.stamp, INHERITED), "outs": outs}
        read = _files(old, "deps")
        deps = {p: file for p, file in read.items() if not p.is_relative_to(ROUNDS)}
        # A recorded hash comes first, so that a round which was half redone stays stale.
        deps |= {p: file for p in node.deps if (file := read.get(p) or self._made.get(p))}
        # The upgrade has made the user rewrite such a recipe, so that edit outdates nothing.
        is_rewritten = any(name.rpartition("_")[0] in _SELF_PLAY for name in self._old)
        for path in pipeline.recipe_files:
            if is_rewritten or path not in read:
                deps[path] = _file(path, _md5(path.read_bytes()))
        (version,) = VERSION.findall(old["cmd"])
        version += MIGRATED if _OLD.search(old["cmd"]) else ""
        # The stamp covers a recipe outside the workspace, so an edited one keeps the old stamp.
        command = old["cmd"] if self._is_edited_outside() and not is_rewritten else node.command
        return {
            "cmd": node.command.replace(node.stamp, f"{version}-{command.rpartition('-')[2]}"),
            "deps": [deps[path] for path in sorted(deps, key=str)],
            "params": {PARAMS.name: deepcopy(pipeline.params.written(node.params))},
            "outs": outs,
        }

    def _is_edited_outside(self) -> bool:
        checked = _files(self._stored.get("check_0", {}), "deps")
        outside = (p for p in checked if ".." in p.parts and p.suffix == ".py" and p.exists())
        return any(_md5(path.read_bytes()) != checked[path]["md5"] for path in outside)


def _is_regrouped(name: str, entry: Any) -> bool:
    command = entry["cmd"]
    return bool(_OLD.search(command) or command.endswith(INHERITED) or name == "start_pool_0")


def _pipeline(settings: str, rounds: int) -> Pipeline:
    values = json.loads(settings) | {"rounds": max(rounds, 1), "inherited_rounds": 0}
    return Pipeline(Params("", values, configure(values)))


def _params(entry: Any) -> Values:
    return dict(entry.get("params", {}).get(PARAMS.name, {}))


def _files(entry: Any, kind: str) -> Files:
    return {Path(file["path"]): file for file in entry.get(kind, ())}


def _outs(stages: Stages) -> Files:
    return {path: file for entry in stages.values() for path, file in _files(entry, "outs").items()}


def _file(path: Path, md5: str) -> dict[str, Any]:
    return {"path": path.as_posix(), "hash": "md5", "md5": md5}


def _md5(content: bytes) -> str:
    return hashlib.md5(content, usedforsecurity=False).hexdigest()
