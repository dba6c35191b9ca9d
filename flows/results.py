"""The rounds of a workspace that are finished under its present settings."""

import hashlib
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from coevo_core.config.evaluation import EarlyStop
from coevo_core.errors import InputError
from coevo_core.evaluation.scores import Scorecard
from coevo_core.evaluation.selection import best_round, stop_reason
from coevo_core.progress import log
from coevo_core.records import Alarm, Score
from flows.pipeline import VERSION, Pipeline
from flows.query import Tables
from flows.workspace import DVC_LOCK, PARAMS, Params, enter
from tasks.files import ALARMS, MARKS, PROTOCOLS, SCORES, Table
from tasks.parquet import read_rows

R = TypeVar("R")


class Results:
    """`last` is -1 until the base model is scored. Files of later rounds may be outdated."""

    def __init__(self, pipeline: Pipeline, last: int | None = None) -> None:
        self.pipeline, self.settings = pipeline, pipeline.settings
        self.last = self._last_finished() if last is None else last

    def read(self, table: Table[R], *rounds: int) -> list[R]:
        """Of those rounds, or else of all that have the table."""
        written = {path for node in self.pipeline.nodes for path in node.outs}
        paths = [table.path(round) for round in rounds or range(self.last + 1)]
        return [row for path in paths if path in written for row in read_rows(path, table.record)]

    @cached_property
    def tables(self) -> Tables:
        return Tables(self.pipeline, self.last)

    @cached_property
    def scores(self) -> list[Score]:
        return self.read(SCORES)

    @cached_property
    def alarms(self) -> list[Alarm]:
        return self.read(ALARMS)

    @cached_property
    def other_versions(self) -> list[str]:
        """The stages that ran in a version which is not this coevo's, as in `verify v3`."""
        done = (n for n in self.pipeline.nodes if n.round <= self.last and not n.is_bookkeeping)
        ran = ((node, self._recorded[node.name]["cmd"]) for node in done)
        return sorted(
            {f"{n.stage.name} {VERSION.findall(cmd)[0]}" for n, cmd in ran if cmd != n.command}
        )

    @property
    def stop_reason(self) -> str | None:
        if self.last >= self.settings.rounds:
            return None
        return stop_reason(self.settings.early_stop, self.last, self.scores, self.alarms)

    def card(self, name: str, round: int) -> Scorecard:
        return Scorecard(name, self.read(PROTOCOLS, round), self.read(MARKS, round))

    def round_called(self, checkpoint: str) -> int:
        """`base`, `latest`, `best` or a number."""
        if self.last < 0:
            raise InputError(
                f"no round is finished with the present {PARAMS} and data; `coevo run` first"
            )
        if stages := ", ".join(self.other_versions):
            log.warning(
                f"these results are from another version of coevo ({stages}); "
                "`coevo run` would redo those stages and what follows them"
            )
        rounds = {"base": 0, "latest": self.last, "best": best_round(self.scores)}
        rounds |= {str(round): round for round in range(self.last + 1)}
        if checkpoint not in rounds:
            raise InputError(
                f"no finished round is called '{checkpoint}'. Choose from: {', '.join(rounds)}."
            )
        if (round := rounds[checkpoint]) is None:
            raise InputError("`best` is chosen on validation data, and eval.validation is empty")
        return round

    def _last_finished(self) -> int:
        """A stage's version has no say, so that an upgrade hides no result."""
        params, made = self.pipeline.params, dict[str, str]()
        for node in self.pipeline.nodes:
            if node.is_bookkeeping:
                continue
            entry = self._recorded.get(node.name, {})
            if (
                not node.is_run_by(entry.get("cmd", ""))
                or entry.get("params", {}).get(PARAMS.name, {}) != params.written(node.params)
                or any(_has_changed(dep, made) for dep in entry.get("deps", ()))
                or not all(path.exists() for path in node.outs)
            ):
                return node.round - 1
            made |= {out["path"]: out["md5"] for out in entry["outs"]}
        return self.settings.rounds

    @cached_property
    def _recorded(self) -> dict[str, Any]:
        """From dvc.lock alone: DVC itself would refuse to answer while a run holds its lock."""
        try:
            return YAML(typ="safe").load(DVC_LOCK)["stages"] if DVC_LOCK.exists() else {}
        except (YAMLError, KeyError, TypeError):
            raise InputError(
                f"{DVC_LOCK} is unreadable; resolve its conflicts, or restore it"
            ) from None


def finished_here() -> Results:
    """Enters the workspace, which must have scored its base model."""
    enter()
    results = Results(Pipeline(Params.read()))
    results.round_called("base")
    return results


def stopped_before(pipeline: Pipeline, round: int) -> str | None:
    """Why that round should not start."""
    if pipeline.settings.early_stop == EarlyStop():
        return None
    results = Results(pipeline)
    return results.stop_reason if round > results.last else None


def _has_changed(dep: dict[str, str], made: dict[str, str]) -> bool:
    """A user's file that is absent, as after a `dvc pull` elsewhere, outdates nothing."""
    if dep["path"] in made:
        return made[dep["path"]] != dep["md5"]
    if (path := Path(dep["path"])).is_file():
        return hashlib.md5(path.read_bytes(), usedforsecurity=False).hexdigest() != dep["md5"]
    return False
