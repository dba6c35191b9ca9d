"""Finds the stages in dvc.lock that belong to the run which the settings describe.

A stage's version has no say, so that an upgrade neither hides a result nor repeats it.
"""

from collections.abc import Callable, Iterable
from pathlib import Path

from flows.dvc.cache import Cache
from flows.dvc.lock import Entry, Lock
from flows.dvc.skipping import is_skipped
from flows.pipeline import Node, Pipeline
from flows.workspace import PARAMS

# Says why a stage's files are not those of its entry, if they are not.
FileCheck = Callable[[Node, Entry], str | None]
NOT_RUN = "has not run"


def unfinished(pipeline: Pipeline, lock: Lock, check: FileCheck) -> dict[str, str]:
    """Gives the first cause for each stage that is not finished, or that rests on such a one."""
    causes: dict[str, str] = {}
    makers: dict[Path, str] = {}
    for node in pipeline.nodes:
        if node.is_bookkeeping:
            continue
        inputs = {path: makers[path] for path in node.deps if path in makers}
        upstream = next((causes[name] for name in inputs.values() if name in causes), None)
        if cause := upstream or _own_cause(pipeline, node, lock, inputs, check):
            causes[node.name] = cause
        makers |= dict.fromkeys(node.outs, node.name)
    return causes


def kept_training(pipeline: Pipeline, lock: Lock, retrain: bool = False) -> list[Node]:
    """Lists the finished stages that trained weights, and all that those were made from.

    To `retrain` is to give up what another version of coevo did.
    """
    cache = Cache()

    def edited(node: Node, entry: Entry) -> str | None:
        if retrain and entry.command != node.command:
            return entry.command
        return next(map(str, edited_since((*node.sources, *node.data), entry, cache)), None)

    causes, needed, kept = unfinished(pipeline, lock, edited), set[Path](), []
    for node in reversed(pipeline.nodes):
        is_finished = node.shapes_weights and node.name not in causes
        if is_finished and (node.stage.trains or needed.intersection(node.outs)):
            kept.append(node)
            needed.update(node.stage.input_paths(node.round))
    return kept[::-1]


def edited_since(files: Iterable[Path], entry: Entry, cache: Cache) -> list[Path]:
    """Lists the user's files whose contents the stage did not read, wherever they were then.

    An absent file is not among them, since `dvc pull` brings none. Nor is a module that an earlier
    coevo did not watch.
    """
    watched = (path for path in files if path in entry.deps or path.suffix != ".py")
    return [p for p in watched if p.exists() and cache.md5(p) not in entry.deps.values()]


def _own_cause(
    pipeline: Pipeline, node: Node, lock: Lock, inputs: dict[Path, str], check: FileCheck
) -> str | None:
    entry = lock.get(node.name)
    if entry is None or is_skipped(entry):
        return f"{node} {NOT_RUN}"
    params = pipeline.params.written(node.params)
    changed = [key for key in entry.params | params if entry.params.get(key) != params.get(key)]
    if changed or not node.is_run_by(entry.command):
        what = f"'{changed[0]}' in {PARAMS}" if changed else f"{PARAMS} or the recipe"
        return f"{what} has changed since {node} ran"
    for path, maker in inputs.items():
        if path in entry.deps and entry.deps[path] != lock[maker].outs.get(path):
            return f"{path} has changed since {node} ran"
    return check(node, entry)
