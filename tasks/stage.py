"""A stage is a function from files to files, declared once with all that it reads."""

import json
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

from coevo_core.config.schema import FORMAT
from coevo_core.errors import InputError, RunError
from coevo_core.hashing import derive_seed, digest, digest_files
from coevo_core.models.source import BaseModel
from coevo_core.models.weights import Weights, base_weights, read_weights
from coevo_core.recipes.base import Recipe
from coevo_core.recipes.catalog import user_source
from tasks.files import BASE_MODEL, File, Table, WeightsFolder
from tasks.parquet import read_rows, write_rows

R = TypeVar("R")
LOCAL = Path(".coevo")  # what a workspace can lose without losing a result


@dataclass(frozen=True)
class Stage:
    """Raise `version` whenever the same inputs would now give other outputs.

    `params` are sections of the settings, or keys in one. `samples` is the most replies it draws.
    """

    name: str
    version: int
    run: Callable[["Job"], None]
    params: tuple[str, ...]
    inputs: tuple[File, ...]
    outputs: tuple[File, ...]
    accelerator: bool = False
    samples: Callable[[Any], int] = lambda settings: 0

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
    """One run of a stage, in the working folder. It sees only what the stage declares."""

    def __init__(self, stage: Stage, round: int, recipe: Recipe[Any]) -> None:
        self.stage, self.round = stage, round
        self.settings = recipe.settings.only({*stage.params, "compute"})
        self.recipe = type(recipe)(self.settings, round)
        self._work = LOCAL / "work" / f"{stage.name}-{round}"
        self.scratch = self._work / "scratch"

    def require_inputs(self) -> None:
        for path in self.stage.input_paths(self.round):
            if not path.exists():
                raise InputError(
                    f"{self.stage.name} needs {path}, which is missing; `coevo run` makes it"
                )

    def run(self) -> None:
        """Leaves the outputs unpublished."""
        shutil.rmtree(self.scratch, ignore_errors=True)
        self.scratch.mkdir(parents=True)
        self.stage.run(self)

    def publish(self) -> None:
        """Renames the outputs into place, so that nobody ever reads half a file."""
        for path in self.stage.output_paths(self.round):
            path.parent.mkdir(parents=True, exist_ok=True)
            if path.is_dir():
                path.rename(self.scratch / f"old-{path.name}")
            (self.scratch / "outputs" / path.name).replace(path)
        shutil.rmtree(self._work)

    @property
    def seed(self) -> int:
        return derive_seed(self.settings.seed, self.round, self.stage.name)

    @property
    def provenance(self) -> dict[str, str]:
        """Stored in every output, so a new version also reruns the stages that read it."""
        return {"format": str(FORMAT), "stage": self.stage.name, "version": str(self.stage.version)}

    @property
    def base(self) -> BaseModel:
        return read_base(*self._inputs(BASE_MODEL))

    @cached_property
    def checkpoints(self) -> Path:
        """A folder that outlives an interruption, as long as the inputs stay the same."""
        inputs = [*self.stage.input_paths(self.round), *user_source(type(self.recipe))]
        files = [
            file for path in inputs for file in (path, *sorted(path.glob("*"))) if file.is_file()
        ]
        params = self.settings.model_dump(include=set(self.stage.params))
        return self._work / digest(self.stage.version, params, digest_files(files))

    def shard(self, table: Table[R], number: int, work: Callable[[], Iterable[R]]) -> list[R]:
        """The rows of one part of the stage, which are kept in case it is interrupted."""
        path = self.checkpoints / f"{number}-{table.name}"
        with suppress(RunError):  # it is absent, or damaged
            return list(read_rows(path, table.record))
        rows, partial = list(work()), self.scratch / path.name
        write_rows(partial, table.record, rows, self.provenance)
        path.parent.mkdir(exist_ok=True)
        partial.replace(path)
        return rows

    def weights(self, folder: WeightsFolder) -> Weights:
        paths = self._inputs(folder)
        return read_weights(paths[0]) if paths else base_weights(self.base)

    def read(self, *tables: Table[R]) -> list[R]:
        return [row for table in tables for row in self.stream(table)]

    def stream(self, table: Table[R]) -> Iterator[R]:
        for path in self._inputs(table):
            yield from read_rows(path, table.record)

    def write(self, table: Table[R], rows: Iterable[R]) -> None:
        write_rows(self.output(table), table.record, rows, self.provenance)

    def output(self, file: File) -> Path:
        assert file in self.stage.outputs, f"{self.stage.name} does not declare {file.name}"
        (self.scratch / "outputs").mkdir(exist_ok=True)
        return self.scratch / "outputs" / file.name

    def _inputs(self, file: File) -> list[Path]:
        assert file in self.stage.inputs, f"{self.stage.name} does not declare {file.name}"
        return file.paths(self.round)
