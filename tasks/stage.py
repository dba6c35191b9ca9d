"""A stage is a function from files to files, declared once with all that it reads."""

import json
import shutil
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

from coevo_core.config.schema import FORMAT
from coevo_core.errors import InputError, RunError
from coevo_core.hashing import derive_seed, digest, digest_files
from coevo_core.images import store
from coevo_core.models.source import BaseModel
from coevo_core.models.weights import Weights, base_weights, read_weights
from coevo_core.progress import SHARDS, Progress
from coevo_core.recipe.base import Recipe
from coevo_core.recipe.traits import task_files
from coevo_core.recipe.user_source import naming_its_line, user_source
from coevo_core.records import Gate
from tasks.files import BASE_MODEL, GATES, IMAGES, File, Table, WeightsFolder
from tasks.parquet import read_rows, write_rows
from tasks.tables import tables_of

R = TypeVar("R")
LOCAL = Path(".coevo")  # what a workspace can lose without losing a result
PUBLISHED = "published"


@dataclass(frozen=True)
class Shard:
    """A shard has some rows of each table. Its `name` says which, so no other split reuses it."""

    tables: Sequence[Table[Any]]
    name: str
    work: Callable[[], Sequence[Iterable[Any]]]


@dataclass(frozen=True)
class Stage:
    """Raise `version` whenever the same inputs would now give other outputs.

    `params` are sections of the settings, or keys in one. `samples` is the most replies it draws.
    `shards` lists the parts that separate workers may do, and loads no model. `absent` are files
    that the recipe has no use for: they read as empty, and are not written. `roles` are those
    that speak in it, and `weights` says where each that it loads starts, with None for the base.
    """

    name: str
    version: int
    run: Callable[["Job"], None]
    params: tuple[str, ...]
    inputs: tuple[File, ...]
    outputs: tuple[File, ...]
    accelerator: bool = False
    samples: Callable[[Any], int] = lambda recipe: 0
    shards: Callable[["Job"], Sequence[Shard]] = lambda job: ()
    roles: Sequence[str] = ()
    weights: Mapping[str, WeightsFolder | None] = field(default_factory=dict, hash=False)
    absent: tuple[File, ...] = ()

    @property
    def trains(self) -> bool:
        return any(isinstance(file, WeightsFolder) for file in self.outputs)

    def input_paths(self, round: int) -> list[Path]:
        return [path for file in self.inputs for path in file.paths(round)]

    def output_paths(self, round: int) -> list[Path]:
        return [file.path(round) for file in self.outputs]


def spans_of(items: int, size: int) -> list[range]:
    """Splits the items into shards. The number of workers has no say, so it changes no table."""
    return [range(at, min(at + max(size, 1), items)) for at in range(0, items, max(size, 1))]


def read_base(path: Path) -> BaseModel:
    return BaseModel(**json.loads(path.read_text())["model"])


class Job:
    """A job is one run of a stage in the working folder. It sees only what the stage declares.

    Processes that work on one stage side by side each have a `part` of their own.
    """

    def __init__(self, stage: Stage, round: int, recipe: Recipe[Any], part: int = 0) -> None:
        self.stage, self.round = stage, round
        self.settings = recipe.settings.only({*stage.params, "compute"})
        self.recipe = type(recipe)(self.settings, round, tables_of(self))
        self.recipe.needs = recipe.needs  # they may follow from settings that it cannot see
        # Memory is sized by all the settings, as `coevo plan` sizes it. That changes no result.
        self.whole_recipe = type(recipe)(recipe.settings, round, self.recipe.tables)
        self._work = LOCAL / "work" / f"{stage.name}-{round}"
        self.scratch = self._work / f"scratch-{part}"
        self.outputs = self.scratch / "outputs"  # until they are published

    @cached_property
    def parent(self) -> int:
        """Gives the round whose weights this one starts from, which follows from the last gate.

        DVC is not told of that file, or scoring a finished run again could repeat its training.
        """
        path = GATES.path(self.round - 1)
        gates = read_rows(path, Gate) if path.exists() else ()
        return next((gate.kept for gate in gates), self.round - 1)

    @property
    def input_paths(self) -> list[Path]:
        inputs = self.stage.inputs
        is_moved = any(file.follows_gate for file in inputs) and self.parent < self.round - 1
        paths = [path for file in inputs for path in self.paths(file)]
        return paths + [GATES.path(self.round - 1)] * is_moved

    def require_inputs(self) -> None:
        for path in self.input_paths:
            if not path.exists():
                raise InputError(
                    f"{self.stage.name} needs {path}, which is missing; `coevo run` makes it"
                )

    def run(self) -> None:
        """Leaves the outputs unpublished."""
        self.start()
        with naming_its_line(self.whole_recipe):
            self.stage.run(self)

    def run_shard(self, number: int) -> None:
        """Leaves its rows where a run of the whole stage finds them."""
        shards = self.stage.shards(self)
        if not 0 <= number < len(shards):
            raise InputError(f"{self.stage.name} has {len(shards)} shards, counted from 0")
        self.start()
        with naming_its_line(self.whole_recipe):
            self._finish(shards[number])

    def start(self) -> None:
        """Empties the scratch folder, and lets prompts show the images among the inputs."""
        store.look_in(*(one.path(0) for one in IMAGES.values() if one in self.stage.inputs))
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
        """It is stored in every output, so a new version also reruns the stages that read it."""
        return {"format": str(FORMAT), "stage": self.stage.name, "version": str(self.stage.version)}

    @property
    def base(self) -> BaseModel:
        return read_base(*self.paths(BASE_MODEL))

    @cached_property
    def checkpoints(self) -> Path:
        """This folder outlives an interruption, as long as the inputs stay the same."""
        users = (*user_source(self.whole_recipe), *task_files(self.whole_recipe))
        inputs = [*self.input_paths, *users]
        files = [
            file for path in inputs for file in (path, *sorted(path.glob("*"))) if file.is_file()
        ]
        params = self.settings.model_dump(
            include={key.partition(".")[0] for key in self.stage.params}
        )
        return self._work / digest(self.stage.version, params, digest_files(files))

    def finish_shards(self, shards: Sequence[Shard]) -> Callable[[Table[R]], Iterator[R]]:
        """Does those that are not done, and returns what reads a table's rows from all of them."""
        waiting = self.unfinished(shards)
        progress = Progress(len(shards), SHARDS, done=len(shards) - len(waiting))
        for number, shard in enumerate(shards):
            self._finish(shard)
            if number in waiting[:-1]:
                progress.advance()
        return lambda table: (
            row for shard in shards for row in read_rows(self._kept(shard, table), table.record)
        )

    def unfinished(self, shards: Sequence[Shard]) -> list[int]:
        """Lists the numbers of the shards that no earlier try has kept."""
        kept = (all(self._kept(one, table).exists() for table in one.tables) for one in shards)
        return [number for number, is_kept in enumerate(kept) if not is_kept]

    def _kept(self, shard: Shard, table: Table[Any]) -> Path:
        return self.checkpoints / f"{shard.name}-{table.name}"

    def _finish(self, shard: Shard) -> None:
        """Its rows are kept until the whole stage is done."""
        with suppress(RunError):  # a file is absent, or damaged
            for table in shard.tables:
                deque(read_rows(self._kept(shard, table), table.record), maxlen=0)
            return
        self.checkpoints.mkdir(exist_ok=True)
        for table, rows in zip(shard.tables, shard.work(), strict=True):
            write_rows(partial := self.scratch / table.name, table.record, rows, self.provenance)
            partial.replace(self._kept(shard, table))

    def weights(self, folder: WeightsFolder | None) -> Weights:
        paths = self.paths(folder) if folder else []
        return read_weights(paths[0]) if paths else base_weights(self.base)

    def read(self, *tables: Table[R]) -> list[R]:
        return [row for table in tables for row in self.stream(table)]

    def stream(self, table: Table[R]) -> Iterator[R]:
        for path in self.paths(table):
            yield from read_rows(path, table.record)

    def write(self, table: Table[R], rows: Iterable[R]) -> None:
        if table not in self.stage.absent:
            write_rows(self.output(table), table.record, rows, self.provenance)

    def output(self, file: File) -> Path:
        assert file in self.stage.outputs, f"{self.stage.name} does not declare {file.name}"
        self.outputs.mkdir(exist_ok=True)
        return self.outputs / file.name

    def paths(self, file: File) -> list[Path]:
        """Lists the files of an input."""
        if file in self.stage.absent:
            return []
        assert file in self.stage.inputs, f"{self.stage.name} does not declare {file.name}"
        return file.paths(self.parent + 1 if file.follows_gate else self.round)
