"""Keeps each run that another replaces, as a git tag that holds its settings and dvc.lock.

The weights and tables stay in DVC's cache, so keeping a run copies nothing.
"""

import subprocess
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from coevo_core.config import params_file
from coevo_core.config.validation import Values
from coevo_core.errors import InputError, RunError, blaming, suggest
from coevo_core.models.weights import CARD
from flows.dvc.cache import Cache
from flows.dvc.finished import kept_training
from flows.dvc.lock import Entry, Lock, parse_lock, read_lock
from flows.dvc.migration import ABSENT
from flows.pipeline import DVC_YAML, NOT_RESULTS, TRACK, Node, Pipeline
from flows.results.rounds import Results
from flows.workspace import DVC_LOCK, PARAMS, Params
from flows.workspace.servers import home
from tasks.evaluate import EVALUATE
from tasks.files import MARKS

PREFIX = "run-"
DVC_CONFIG = Path(".dvc/config")
NOT_CACHED = "DVC's cache lacks"


class KeptResults(Results):
    """Reads the results of a run that was replaced, where DVC's cache has its files."""

    def __init__(self, pipeline: Pipeline, lock: Lock) -> None:
        self._lock = lock
        super().__init__(pipeline)

    @property
    def lacks_files(self) -> bool:
        return any(cause.startswith(NOT_CACHED) for cause in self._causes.values())

    def _check_files(self, node: Node, entry: Entry) -> str | None:
        if all(self._cache.path(md5).exists() for md5 in {*entry.outs.values()} - {ABSENT}):
            return None
        return f"{NOT_CACHED} what {node} wrote"

    def _changed(self, paths: tuple[Path, ...], entry: Entry) -> list[Path]:
        return []

    def place(self, output: Path) -> Path:
        return self._cache.path(self._md5(output))

    def folder(self, output: Path) -> dict[str, Path]:
        return self._cache.listing(self._md5(output))

    def _md5(self, output: Path) -> str:
        maker = next(node for node in self.pipeline.nodes if output in node.outs)
        return self._lock[maker.name].outs.get(output, ABSENT)


@dataclass(frozen=True)
class KeptRun:
    name: str
    date: str

    def read(self, path: Path) -> bytes:
        return _git("show", f"refs/tags/{self.name}:{path.as_posix()}")

    @cached_property
    def lock(self) -> Lock:
        return parse_lock(self.read(DVC_LOCK))

    @cached_property
    def results(self) -> KeptResults:
        with blaming(self.name):
            return KeptResults(Pipeline(Params.from_text(self.read(PARAMS).decode())), self.lock)


def kept_runs() -> list[KeptRun]:
    """Lists the kept runs from the oldest on, without the user's own tags."""
    fields = "--format=%(refname:strip=2)\t%(committerdate:format-local:%F %R)\t%(committername)"
    lines = _git("for-each-ref", "--sort=version:refname", fields, f"refs/tags/{PREFIX}*")
    rows = (line.split("\t") for line in lines.decode().splitlines())
    return [KeptRun(name, date) for name, date, committer in rows if committer == "coevo"]


def find_run(name: str) -> KeptRun:
    runs = {run.name: run for run in kept_runs()}
    if name not in runs:
        hint = suggest(name, runs) if runs else "No run has been replaced here."
        raise InputError(f"no kept run is called '{name}'. {hint}")
    return runs[name]


def keep_replaced_run(pipeline: Pipeline, retrain: bool = False) -> str | None:
    """Keeps the run in dvc.lock unless the pipeline goes on with all of its weights.

    Returns its name if the pipeline will write over some.
    """
    staying = {path for n in kept_training(pipeline, read_lock(), retrain) for path in n.outs}
    name = keep_run(leaving := {path for path, _ in _weights(read_lock())} - staying)
    return name if any(leaving.intersection(node.outs) for node in pipeline.nodes) else None


def keep_run(endangered: Collection[Path] | None = None) -> str | None:
    """Names a tag that has those weights, or all, with their scores. Tags the run if none has."""
    weights = _weights(lock := read_lock())
    needed = {pair for pair in weights if endangered is None or pair[0] in endangered}
    if not needed or home() != Path.cwd():  # a queued DVC experiment replaces nothing
        return None
    scores = {MARKS.path(int(path.parent.name)) for path, _ in needed}
    needed |= {pair for entry in lock.values() for pair in entry.outs.items() if pair[0] in scores}
    for run in kept_runs():
        if needed <= {pair for entry in run.lock.values() for pair in entry.outs.items()}:
            return run.name
    rounds = max(int(path.parent.name) for path, _ in weights)
    return _tag(_files_of_run(lock, _recorded_values(lock) | {"rounds": rounds}))


def remember_recipe(pipeline: Pipeline) -> None:
    """Copies a user's recipe to DVC's cache, because it is edited before its run is replaced."""
    cache = Cache()
    for source in pipeline.recipe_files:
        cache.add(source)


def _recorded_values(lock: Lock) -> Values:
    """Gathers the settings of the newest run. Earlier stages rerun first, so theirs are newest.

    Round 0's `track` says which keys there are, also for the stages that have not run at all.
    """
    first, track = (lock.get(f"{name}_0") for name in (EVALUATE.name, TRACK))
    recipe, values = first.params.get("recipe") if first else None, dict[str, object]()
    for name in sorted(lock, key=lambda name: name.rpartition("_")[2].zfill(3)):
        params = lock[name].params
        if not name.startswith(TRACK) and params.get("recipe", recipe) == recipe:
            values = {key: value for key, value in params.items() if "." not in key} | values
    return {key: values.get(key, own) for key, own in track.params.items()} if track else values


def _weights(lock: Lock) -> set[tuple[Path, str]]:
    """Finds the folders with a card, except an earlier run's and those that were never copied."""
    values, cache = _recorded_values(lock), Cache()
    return {
        (path, md5)
        for entry in lock.values()
        for path, md5 in entry.outs.items()
        if md5.endswith(".dir")
        and all(values.get(key) == value for key, value in entry.params.items() if "." not in key)
        and cache.path(md5).exists()
        and CARD in cache.listing(md5)
    }


def _files_of_run(lock: Lock, values: Values) -> dict[Path, bytes]:
    """Gathers a run's files, with its recorded values written back into params.yaml."""
    text = params_file.read_text(PARAMS)
    others = {key: value for key, value in params_file.parse(text).items() if key in NOT_RESULTS}
    text = params_file.edit(text, others | values, only=True)
    files = {PARAMS: text.encode(), **{path: path.read_bytes() for path in (DVC_LOCK, DVC_CONFIG)}}
    with suppress(InputError):  # the recipe's class may be gone, and the run is still worth keeping
        commands = {name: entry.command for name, entry in lock.items()}
        files[DVC_YAML] = Pipeline(Params.from_text(text)).text(commands).encode()
    cache = Cache()
    for entry in lock.values():
        for path, md5 in entry.deps.items() if "recipe" in entry.params else ():
            if path.suffix == ".py" and cache.path(md5).exists():
                files.setdefault(path, cache.path(md5).read_bytes())
    return files


def _tag(files: Mapping[Path, bytes]) -> str:
    """Tags a commit that has no parent, and touches neither the user's branch nor their index."""
    tags = _git("tag", "--list", f"{PREFIX}*").decode().split()
    numbers = [int(number) for tag in tags if (number := tag.removeprefix(PREFIX)).isdecimal()]
    name = f"{PREFIX}{max(numbers, default=0) + 1}"

    def data(content: bytes) -> bytes:
        return b"data %d\n%b\n" % (len(content), content)

    commit = f"commit refs/tags/{name}\ncommitter coevo <> now\n".encode()
    commit += data(b"Keep a run that another replaces\n")
    for path, content in files.items():
        commit += f"M 644 inline {path.as_posix()}\n".encode() + data(content)
    _git("fast-import", "--quiet", "--date-format=now", input=commit)
    return name


def _git(*arguments: str, input: bytes = b"") -> bytes:
    done = subprocess.run(["git", *arguments], input=input, capture_output=True)
    if done.returncode:
        raise RunError(f"git {arguments[0]} failed: {done.stderr.decode(errors='replace').strip()}")
    return done.stdout
