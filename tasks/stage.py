"""A stage is a function from files to files, declared once with all that it reads."""

import json
import shutil
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Generic, TypeVar

from coevo_core.config.schema import FORMAT
from coevo_core.corpus.indexes import BM25, Dense
from coevo_core.corpus.library import Library
from coevo_core.data.given import without_copies
from coevo_core.data.held_out import kept_from_training
from coevo_core.errors import InputError, RunError
from coevo_core.hashing import derive_seed, digest, digest_files
from coevo_core.memory.side_models import side_models_of
from coevo_core.models.source import BaseModel
from coevo_core.models.weights import Weights, base_weights, read_weights
from coevo_core.play.notes import Notes
from coevo_core.play.recipe import Recipe
from coevo_core.progress import SHARDS, Progress
from coevo_core.recipes.user_source import user_source
from coevo_core.records import Count
from tasks.files import (
    BASE_MODEL,
    COUNTS,
    HELD_OUT,
    INDEX,
    PASSAGES,
    POOL,
    File,
    Table,
    WeightsFolder,
)
from tasks.parquet import read_rows, write_rows

R = TypeVar("R")
LOCAL = Path(".coevo")  # what a workspace can lose without losing a result
PUBLISHED = "published"


@dataclass(frozen=True)
class Shard(Generic[R]):
    """Some rows of a table. Its `name` says which, so that another split never reuses them."""

    table: Table[R]
    name: str
    work: Callable[[], Iterable[R]]


@dataclass(frozen=True)
class Stage:
    """Raise `version` whenever the same inputs would now give other outputs.

    `params` are sections of the settings, or keys in one. `samples` is the most replies it draws.
    `shards` lists the parts that separate workers may do, and loads no model. `absent` are files
    that the recipe has no use for: they read as empty, and are not written.
    """

    name: str
    version: int
    run: Callable[["Job"], None]
    params: tuple[str, ...]
    inputs: tuple[File, ...]
    outputs: tuple[File, ...]
    accelerator: bool = False
    samples: Callable[[Any], int] = lambda recipe: 0
    shards: Callable[["Job"], Sequence[Shard[Any]]] = lambda job: ()
    absent: tuple[File, ...] = ()

    @property
    def trains(self) -> bool:
        return any(isinstance(file, WeightsFolder) for file in self.outputs)

    def input_paths(self, round: int) -> list[Path]:
        return [path for file in self.inputs for path in file.paths(round)]

    def output_paths(self, round: int) -> list[Path]:
        return [file.path(round) for file in self.outputs]


def read_base(path: Path) -> BaseModel:
    return BaseModel(**json.loads(path.read_text())["model"])


class Job:
    """One run of a stage, in the working folder. It sees only what the stage declares.

    Processes that work on one stage side by side each have a `part` of their own.
    """

    def __init__(self, stage: Stage, round: int, recipe: Recipe[Any], part: int = 0) -> None:
        self.stage, self.round = stage, round
        self.settings = recipe.settings.only({*stage.params, "compute"})
        self.recipe: Any = type(recipe)(self.settings, round, self._notes, self._library)
        self.beside = side_models_of(recipe, stage.params)
        self._work = LOCAL / "work" / f"{stage.name}-{round}"
        self.scratch = self._work / f"scratch-{part}"
        self.outputs = self.scratch / "outputs"  # until they are published

    def require_inputs(self) -> None:
        for path in self.stage.input_paths(self.round):
            if not path.exists():
                raise InputError(
                    f"{self.stage.name} needs {path}, which is missing; `coevo run` makes it"
                )

    def run(self) -> None:
        """Leaves the outputs unpublished."""
        self.start()
        self.stage.run(self)

    def run_shard(self, number: int) -> None:
        """Leaves its rows where a run of the whole stage finds them."""
        shards = self.stage.shards(self)
        if not 0 <= number < len(shards):
            raise InputError(f"{self.stage.name} has {len(shards)} shards, counted from 0")
        self.start()
        self._finish(shards[number])

    def start(self) -> None:
        """Empties the scratch folder."""
        self._prune_others()
        shutil.rmtree(self.scratch, ignore_errors=True)
        self.scratch.mkdir(parents=True)

    def publish(self) -> None:
        """Renames the outputs into place, so that nobody ever reads half a file."""
        for path in self.stage.output_paths(self.round):
            path.parent.mkdir(parents=True, exist_ok=True)
            if path.is_dir():
                path.rename(self.scratch / f"old-{path.name}")
            (self.outputs / path.name).replace(path)
        shutil.rmtree(self.scratch)
        (self._work / PUBLISHED).touch()

    def _prune_others(self) -> None:
        """A stage's checkpoints stay until the next one starts: by then DVC has recorded it."""
        (self._work / PUBLISHED).unlink(missing_ok=True)
        for mark in self._work.parent.glob(f"*/{PUBLISHED}"):
            shutil.rmtree(mark.parent, ignore_errors=True)

    @property
    def seed(self) -> int:
        return derive_seed(self.settings.seed, self.round, self.stage.name)

    @property
    def provenance(self) -> dict[str, str]:
        """Stored in every output, so a new version also reruns the stages that read it."""
        return {"format": str(FORMAT), "stage": self.stage.name, "version": str(self.stage.version)}

    @property
    def base(self) -> BaseModel:
        return read_base(*self.paths(BASE_MODEL))

    @cached_property
    def checkpoints(self) -> Path:
        """A folder that outlives an interruption, as long as the inputs stay the same."""
        inputs = [*self.stage.input_paths(self.round), *user_source(type(self.recipe))]
        files = [
            file for path in inputs for file in (path, *sorted(path.glob("*"))) if file.is_file()
        ]
        params = self.settings.model_dump(include=set(self.stage.params))
        return self._work / digest(self.stage.version, params, digest_files(files))

    def spans(self, questions: int, replies_each: int) -> list[range]:
        """One for each shard. The number of workers has no say, so it changes no table."""
        size = max(self.settings.compute.shard_size // replies_each, 1)
        return [range(start, min(start + size, questions)) for start in range(0, questions, size)]

    def sharded_rows(self) -> Iterator[Any]:
        shards = self.stage.shards(self)
        waiting = self.unfinished(shards)
        progress = Progress(len(shards), SHARDS, done=len(shards) - len(waiting))
        for number, shard in enumerate(shards):
            yield from self._finish(shard)
            if number in waiting[:-1]:
                progress.advance()

    def unfinished(self, shards: Sequence[Shard[Any]]) -> list[int]:
        """Lists the numbers of the shards that no earlier try has kept."""
        return [number for number, shard in enumerate(shards) if not self._kept(shard).exists()]

    def _kept(self, shard: Shard[Any]) -> Path:
        return self.checkpoints / f"{shard.name}-{shard.table.name}"

    def _finish(self, shard: Shard[R]) -> list[R]:
        """Its rows, which are kept until the whole stage is done."""
        path, record = self._kept(shard), shard.table.record
        with suppress(RunError):  # it is absent, or damaged
            return list(read_rows(path, record))
        rows, partial = list(shard.work()), self.scratch / path.name
        write_rows(partial, record, rows, self.provenance)
        path.parent.mkdir(exist_ok=True)
        partial.replace(path)
        return rows

    def weights(self, folder: WeightsFolder) -> Weights:
        paths = self.paths(folder)
        return read_weights(paths[0]) if paths else base_weights(self.base)

    def read(self, *tables: Table[R]) -> list[R]:
        return [row for table in tables for row in self.stream(table)]

    def stream(self, table: Table[R]) -> Iterator[R]:
        for path in self.paths(table):
            yield from read_rows(path, table.record)

    def write(self, table: Table[R], rows: Iterable[R]) -> None:
        if table not in self.stage.absent:
            write_rows(self.output(table), table.record, rows, self.provenance)

    def write_pool(self) -> None:
        self.write(POOL, (replace(task, round=self.round) for task in self.recipe.notes.pool))

    def write_counts(self) -> None:
        self.write(COUNTS, (Count(self.round, *pair) for pair in self.recipe.notes.counts.items()))

    def _notes(self) -> Notes:
        """Of the round before, as far as the stage declares them."""
        pool = self.read(POOL.previous) if POOL.previous in self.stage.inputs else []
        counts = self.read(COUNTS.previous) if COUNTS.previous in self.stage.inputs else []
        if pool and HELD_OUT in self.stage.inputs:  # a test file may have grown since
            pool = without_copies(pool, [*kept_from_training(self.stream(HELD_OUT))], True)
        return Notes(pool, {count.name: count.value for count in counts})

    def _library(self, _: object) -> Library:
        passages, saved = self.read(PASSAGES), self.paths(INDEX)
        return Library(passages, (lambda _: Dense.load(*saved)) if saved else BM25)

    def output(self, file: File) -> Path:
        assert file in self.stage.outputs, f"{self.stage.name} does not declare {file.name}"
        self.outputs.mkdir(exist_ok=True)
        return self.outputs / file.name

    def paths(self, file: File) -> list[Path]:
        """Of an input."""
        if file in self.stage.absent:
            return []
        assert file in self.stage.inputs, f"{self.stage.name} does not declare {file.name}"
        return file.paths(self.round)
