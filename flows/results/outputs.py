"""Finds which stages are finished under the present settings, and where their files are."""

from functools import cached_property
from pathlib import Path
from typing import TypeVar

from coevo_core.hashing import digest
from coevo_core.progress import log
from flows.dvc.cache import Cache
from flows.dvc.finished import NOT_RUN, edited_since, unfinished
from flows.dvc.lock import Entry, Lock, read_lock
from flows.dvc.migration import ABSENT
from flows.pipeline import VERSION, Node, Pipeline
from flows.results.query import Tables
from tasks.files import BASE_MODEL, ROUNDS, Table
from tasks.parquet import read_rows

R = TypeVar("R")


class Outputs:
    """Reads a run up to `last`, its last scored round, which is -1 until the base model is.

    A run under way knows it, and passes it in. Otherwise dvc.lock and the files say.
    """

    def __init__(self, pipeline: Pipeline, last: int | None = None) -> None:
        self.pipeline, self.settings, self._cache = pipeline, pipeline.settings, Cache()
        self.last = self._last_with(pipeline.nodes) if last is None else last

    @cached_property
    def trained(self) -> int:
        """Gives the last round whose weights are finished, whether it is scored or not."""
        return self._last_with([node for node in self.pipeline.nodes if node.shapes_weights])

    def read(self, table: Table[R], *rounds: int) -> list[R]:
        """Reads the rows of those rounds, or else of all that have the table."""
        written = {path for node in self.pipeline.nodes for path in node.outs} - self._absent
        paths = [table.path(round) for round in rounds or range(self.last + 1)]
        places = [self.place(path) for path in paths if path in written]
        return [row for place in places for row in read_rows(place, table.record)]

    @cached_property
    def tables(self) -> Tables:
        return Tables((node for node in self.pipeline.nodes if node.round <= self.last), self.place)

    def tables_so_far(self) -> Tables:
        """Adds what an unfinished round has written, and stages that were run by hand."""
        left_out = {
            node.name: cause
            for node in self.pipeline.nodes
            if (cause := self._causes.get(node.name)) and not self._ran_by_hand(node, cause)
        }
        if cause := next((one for one in left_out.values() if not one.endswith(NOT_RUN)), None):
            log.warning(f"tables of an earlier run are left out, because {cause}")
        return Tables(node for node in self.pipeline.nodes if node.name not in left_out)

    @cached_property
    def other_versions(self) -> list[str]:
        """Lists the stages that ran in a version which is not this coevo's, as `verify v3`."""
        ran = ((node, self._lock[node.name].command) for node in self.finished)
        return sorted(
            {f"{n.stage.name} {VERSION.findall(cmd)[0]}" for n, cmd in ran if cmd != n.command}
        )

    @cached_property
    def users_files(self) -> str:
        """Hashes the user's recipe and training data, as they were when the run read them."""
        nodes = (n for n in self.finished if n.shapes_weights and BASE_MODEL.path(0) not in n.outs)
        deps = (self._lock[node.name].deps for node in nodes)
        read = {md5 for own in deps for path, md5 in own.items() if not path.is_relative_to(ROUNDS)}
        return digest(sorted(read))

    def say_what_is_older(self) -> None:
        """Warns that coevo or the user's data has changed since these results were made."""
        if stages := ", ".join(self.other_versions):
            log.warning(f"these results are from another version of coevo ({stages})")
        for node in self.finished:
            for path in self._changed(node.data, self._lock[node.name]):
                log.warning(
                    f"these results are from before {path} changed; `coevo run` renews them"
                )

    @property
    def finished(self) -> list[Node]:
        nodes = self.pipeline.nodes
        return [node for node in nodes if not (node.is_bookkeeping or node.name in self._causes)]

    @property
    def first_cause(self) -> str:
        return next(iter(self._causes.values()))

    def _last_with(self, nodes: list[Node]) -> int:
        rounds = (node.round - 1 for node in nodes if node.name in self._causes)
        return next(rounds, self.settings.rounds)

    @cached_property
    def _causes(self) -> dict[str, str]:
        return unfinished(self.pipeline, self._lock, self._check_files)

    def _ran_by_hand(self, node: Node, cause: str) -> bool:
        """Tells whether the stage's files come from `coevo stage`, and from no other run."""
        if cause.endswith(NOT_RUN):
            return not any(entry.outs.keys() & set(node.outs) for entry in self._lock.values())
        if not (cause.endswith(f"what {node} wrote") and all(map(Path.exists, node.outs))):
            return False
        others = {self._cache.md5(path) for path in node.outs} - {
            *self._lock[node.name].outs.values()
        }
        return not any(self._cache.path(md5).exists() for md5 in others)

    def _check_files(self, node: Node, entry: Entry) -> str | None:
        for path in self._changed(node.sources, entry):
            return f"{path} has changed since {node} ran"
        for path in node.outs:
            if path not in self._absent and not self._cache.matches(path, entry.outs.get(path, "")):
                return f"{path} is missing, or is not what {node} wrote"
        return None

    def _changed(self, paths: tuple[Path, ...], entry: Entry) -> list[Path]:
        return edited_since(paths, entry, self._cache)

    @cached_property
    def _lock(self) -> Lock:
        return read_lock()

    @cached_property
    def _absent(self) -> set[Path]:
        """Lists the tables that an earlier coevo did not write, which read as empty."""
        ran = (node for node in self.pipeline.nodes if node.name in self._lock)
        outs = ((path, self._lock[node.name].outs) for node in ran for path in node.outs)
        return {path for path, written in outs if written.get(path, ABSENT) == ABSENT}

    def place(self, output: Path) -> Path:
        """Says where a stage's file can be read."""
        return output

    def folder(self, output: Path) -> dict[str, Path]:
        """Says where each file in a stage's folder can be read, by its name."""
        files = (path for path in output.rglob("*") if path.is_file())
        return {path.relative_to(output).as_posix(): path for path in files}
