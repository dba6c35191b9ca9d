"""Reads the rounds of a workspace that are finished under its present settings."""

import json
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

from coevo_core.errors import InputError
from coevo_core.evaluation.scores import Scorecard
from coevo_core.evaluation.selection import (
    Stop,
    best_round,
    chosen_way,
    kept_after,
    stop_of,
    stop_without_questions,
)
from coevo_core.hashing import digest
from coevo_core.models.source import BaseModel
from coevo_core.models.weights import CARD
from coevo_core.progress import log
from coevo_core.recipe.base import Recipe
from coevo_core.recipe.in_memory import in_memory
from coevo_core.recipe.traits import takes_given_task
from coevo_core.records import Alarm, Gate, Score
from flows.dvc.cache import Cache
from flows.dvc.finished import NOT_RUN, edited_since, unfinished
from flows.dvc.lock import Entry, Lock, read_lock
from flows.dvc.migration import ABSENT
from flows.pipeline import VERSION, Node, Pipeline
from flows.results.query import Tables
from flows.workspace import Params, enter
from tasks.files import (
    ALARMS,
    BASE_MODEL,
    BASELINE_MARKS,
    BASELINES,
    CURRICULUM,
    GATES,
    MARKS,
    POOL,
    PROTOCOLS,
    ROUNDS,
    SCORES,
    Table,
    WeightsFolder,
)
from tasks.parquet import read_rows
from tasks.stage import read_base

R = TypeVar("R")
NOT_CACHED = "DVC's cache lacks"


class Results:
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

    @cached_property
    def recipe(self) -> Recipe[Any]:
        """It knows the task that the run trained on, even if the given questions chose it."""
        recipe = self.pipeline.recipe
        first = self.read(POOL, 0)[:1] if takes_given_task(recipe) else []
        return in_memory(recipe, round=0, pool=first)

    @cached_property
    def base(self) -> BaseModel:
        return read_base(self.place(BASE_MODEL.path(0)))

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
    def scores(self) -> list[Score]:
        return self.read(SCORES)

    @cached_property
    def alarms(self) -> list[Alarm]:
        return self.read(ALARMS)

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

    @cached_property
    def gates(self) -> list[Gate]:
        return self.read(GATES)

    @property
    def rolled_back(self) -> set[int]:
        return {gate.round for gate in self.gates if gate.reason}

    @property
    def best(self) -> int | None:
        return best_round(self.scores, self.gates)

    @property
    def judged(self) -> int:
        """Gives the round that the verdict is on."""
        return self.judged_after(self.last)

    def judged_after(self, round: int) -> int:
        """Finds the last kept round up to that one, or that one if all were rolled back."""
        return kept_after(round, self.gates) or round

    @cached_property
    def stop_reason(self) -> Stop | None:
        if self.last >= self.settings.rounds:
            return None
        rule, last = self.settings.early_stop, self.last
        if stop := stop_of(rule, last, self.scores, self.alarms, self.gates):
            return stop
        path = CURRICULUM.path(last + 1)
        is_needed = any(node.stage.trains and path in node.deps for node in self.pipeline.nodes)
        if is_needed and any(path in node.outs for node in self.finished):
            return stop_without_questions(last, self.read(CURRICULUM, last + 1))
        return None

    @property
    def is_complete(self) -> bool:
        """Tells whether the run has all its rounds, or has stopped early."""
        return self.last >= self.settings.rounds or bool(self.stop_reason)

    def card(self, name: str, round: int) -> Scorecard:
        return Scorecard(name, self.read(PROTOCOLS, round), self.read(MARKS, round))

    def best_free(self, name: str) -> Scorecard:
        """Gives round 0's card, with the test as the best free baseline took it."""
        way = chosen_way(self.read(BASELINES, 0))
        return self.card(name, 0).with_baseline(way, self.read(BASELINE_MARKS, 0))

    def weights(self, role: str, round: int) -> dict[str, Path]:
        """Says where each file of the role's weights can be read, by its name."""
        return self.folder(WeightsFolder(role).path(round))

    def lineage(self, role: str, round: int) -> dict[str, str]:
        """Reads the hash of the role's weights, and that of their parent, from their card."""
        card = json.loads(self.weights(role, round)[CARD].read_text())
        return {"role": role} | {key: str(card[key]) for key in ("round", "hash", "parent")}

    def scored_round(self, checkpoint: str) -> int:
        """Finds the round that `base`, `latest`, `best` or a number names."""
        return self._round_called(checkpoint, self.last)

    def trained_round(self, checkpoint: str) -> int:
        """Finds a round as `scored_round` does, but only `best` needs scores."""
        if checkpoint == "best" and self.last < self.trained:
            raise InputError(
                f"`best` needs every round's scores, and {self._first_cause}. "
                "`coevo run` scores them, or name the round by its number."
            )
        return self._round_called(checkpoint, self.trained)

    def _round_called(self, checkpoint: str, last: int) -> int:
        if last < 0:
            raise InputError(
                f"no round is finished, because {self._first_cause}. `coevo run` does the work, "
                "and `coevo runs` lists earlier runs."
            )
        rounds = {"base": 0, "latest": kept_after(last, self.gates), "best": self.best}
        rounds |= {str(round): round for round in range(last + 1)}
        if checkpoint not in rounds:
            cause = f", because {self._first_cause}" if self._causes else ""
            raise InputError(
                f"no finished round is called '{checkpoint}'{cause}. "
                f"Choose from: {', '.join(rounds)}."
            )
        if (round := rounds[checkpoint]) is None:
            raise InputError("`best` is chosen on validation data, and eval.validation is empty")
        self._say_what_is_older()
        return round

    def _say_what_is_older(self) -> None:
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
    def _first_cause(self) -> str:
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
        return {path.name: path for path in output.iterdir()}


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


def finished_here() -> Results:
    """Enters the workspace, which must have scored its base model."""
    enter()
    results = Results(Pipeline(Params.read()))
    results.scored_round("base")
    return results


def stopped_before(pipeline: Pipeline, node: Node) -> Stop | None:
    """Says why that stage should not start. A round that has trained is always scored."""
    if not node.round:
        return None
    results = Results(pipeline)
    is_later = node.round > max(results.last, results.trained)
    # The stages that ended a round with no questions may have to run again.
    return results.stop_reason if is_later and node not in results.finished else None
