"""The files of a run: where each lies and, for a table, which record it holds."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Generic, Literal, Self, TypeVar

from coevo_core import records

R = TypeVar("R")
ROUNDS = Path("rounds")
AUDITS = Path("audits")


@dataclass(frozen=True)
class File:
    """Each round has this file or folder. `span` says which rounds a stage means."""

    name: str
    span: Literal["this", "previous", "base", "earlier", "so_far"] = "this"

    @property
    def previous(self) -> Self:
        return replace(self, span="previous")

    @property
    def base(self) -> Self:
        """Means round 0's, for the rounds after it."""
        return replace(self, span="base")

    @property
    def earlier(self) -> Self:
        """Means those from round 1 to the previous one."""
        return replace(self, span="earlier")

    @property
    def so_far(self) -> Self:
        """Means those from round 1 to this one."""
        return replace(self, span="so_far")

    @property
    def follows_gate(self) -> bool:
        """Tells whether it means the last round that was not rolled back, as weights do."""
        return self.span == "previous" and not isinstance(self, Table)

    def path(self, round: int) -> Path:
        """Returns that round's own, relative to the workspace."""
        return ROUNDS / str(round) / self.name

    def paths(self, round: int) -> list[Path]:
        """Lists what a stage of that round reads or writes."""
        return [self.path(number) for number in self._rounds(round)]

    def _rounds(self, round: int) -> list[int]:
        return {
            "this": [round],
            "previous": [round - 1],
            "base": [0] if round else [],
            "earlier": list(range(1, round)),
            "so_far": list(range(1, round + 1)),
        }[self.span]


class RunFile(File):
    """One such file serves all rounds."""

    def path(self, round: int) -> Path:
        return ROUNDS / self.name


class Trained(File):
    """Round 0 has none: its weights are the base model's."""

    def _rounds(self, round: int) -> list[int]:
        return [number for number in super()._rounds(round) if number > 0]


class WeightsFolder(Trained):
    """It is named after its role."""


@dataclass(frozen=True, kw_only=True)
class Table(File, Generic[R]):
    view: str
    record: type[R]


class RunTable(RunFile, Table[R]):
    pass


class StateTable(Trained, Table[R]):
    """It holds a recipe's own state, which starts empty."""


def _table(name: str, record: type[R]) -> Table[R]:
    return Table(f"{name}.parquet", view=name, record=record)


def of(owner: str, table: Table[R], view: str = "") -> Table[R]:
    """Names the file in which a role or a stage keeps its own rows of a table."""
    return replace(table, name=f"{owner}_{table.name}", view=view or table.view)


CHECKED = RunFile("checked")
LOADED = RunFile("loaded")
BASE_MODEL = RunFile("model.json")
SOLVER = WeightsFolder("solver")
QUESTIONS = _table("questions", records.Question)
ATTEMPTS = _table("attempts", records.Attempt)
VOTES = _table("votes", records.Vote)
CURRICULUM = _table("curriculum", records.Decision)
VERDICTS = _table("verdicts", records.Verdict)
# What an update writes, solves and votes on, where the round has stages for that too.
TRAINING: dict[Table[Any], Table[Any]] = {
    one: _table(f"training_{one.view}", one.record) for one in (QUESTIONS, ATTEMPTS, VOTES)
}
MOMENTS = Trained("moments.safetensors")
DOCUMENTS = RunTable("documents.parquet", view="documents", record=records.Document)
PASSAGES = RunTable("passages.parquet", view="passages", record=records.Passage)
INDEX = RunFile("index")
# These two make a round's folder an index, as INDEX is for the untrained encoder.
ENCODER, VECTORS = WeightsFolder(records.ENCODER), Trained("vectors.npy")
POOL = _table("pool", records.PoolEntry)
COUNTS = _table("counts", records.Count)
GIVEN = RunTable("given.parquet", view="given", record=records.PoolEntry)
LABELLED = RunTable("labelled.parquet", view="labelled", record=records.PoolEntry)
ROLLOUTS = _table("rollouts", records.RolloutRow)
STEPS = _table("steps", records.Step)
SPENT = _table("spent", records.Spent)
HELD_OUT = RunTable("held_out.parquet", view="held_out", record=records.HeldOut)
# Each has the images that a table names. They are apart, so that a new test repeats no training.
IMAGES: dict[Table[Any], File] = {
    table: RunFile(f"{table.view}_images") for table in (GIVEN, LABELLED, HELD_OUT)
}
EVALS = _table("evals", records.Eval)
MARKS = _table("marks", records.Mark)
PROTOCOLS = _table("protocols", records.Protocol)
SCORES = _table("scores", records.Score)
BASELINES = _table("baselines", records.Baseline)
BASELINE_EVALS = _table("baseline_evals", records.Eval)
BASELINE_MARKS = _table("baseline_marks", records.Mark)
GATES = _table("gates", records.Gate)
HEALTH = _table("health", records.Health)
ALARMS = _table("alarms", records.Alarm)
TABLES: list[Table[Any]] = [
    *TRAINING.values(),
    *(file for file in [*globals().values()] if isinstance(file, Table)),
]
