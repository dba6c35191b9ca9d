"""Runs each query in a fresh cell of the sandbox, on a read-only copy of the database."""

from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple

from coevo_core.config.sandbox import SandboxSettings
from coevo_core.errors import InputError
from coevo_core.sandbox import queries
from coevo_core.sandbox.bubblewrap import installed
from coevo_core.sandbox.lasting import Lasting
from coevo_core.sandbox.runner import Execution, Sandbox
from coevo_core.sql.copies import engine_of, private_copy, state_of
from coevo_core.sql.text import is_ordered

FAILED, TIMED_OUT = "query_failed", "timed_out"
_DUCKDB_NEEDS = ("duckdb", "tzdata")  # it returns a time with its zone


class Result(NamedTuple):
    """`bag` is a hash of the rows in any order, and `sequence` one of them in theirs.

    It `is_blank` with no rows, only NULLs or a lone 0. One that has a `problem` has no rows.
    """

    rows: int = 0
    bag: str = ""
    sequence: str = ""
    is_blank: bool = True
    sample: Sequence[tuple[Any, ...]] = ()
    problem: str | None = None
    message: str = ""

    def matches(self, reference: "Result", query: str) -> bool:
        """Compares with the result of that query. Order counts only if the query asks for one."""
        if self.problem or reference.problem:
            return False
        return (
            self.sequence == reference.sequence if is_ordered(query) else self.bag == reference.bag
        )


class Runner(Lasting):
    def __init__(self, path: Path, settings: SandboxSettings) -> None:
        super().__init__()
        self._engine, self._megabytes = engine_of(path), settings.megabytes
        stack, is_isolated = self._stack, settings.isolation == "bubblewrap"
        copy = (copying := stack.enter_context(ExitStack())).enter_context(private_copy(path))
        self._path = f"/database/{copy.name}" if is_isolated else str(copy)
        libraries = _DUCKDB_NEEDS if self._engine == queries.DUCKDB else ()
        files = {self._path: copy} | installed(libraries)
        only_sqlite = self._engine == queries.SQLITE
        sandbox = Sandbox(settings, files, [queries.__name__, *libraries], only_sqlite)
        self._sandbox = stack.enter_context(sandbox)
        if is_isolated:
            copying.close()  # the mount keeps it, and a run that is killed leaves no copy behind
        if (trial := self.run(["SELECT 1"], 1)[0]).problem:
            raise InputError(
                f"{self._engine} cannot open {path} in the sandbox: {trial.message}. "
                "It may need more sandbox.megabytes or sandbox.seconds."
            )

    def run(self, texts: Sequence[str], most_rows: int, sampled: int = 0) -> list[Result]:
        """Returns each query's result, with the values of its first `sampled` rows."""
        limits = (most_rows, sampled, self._megabytes)
        calls = [(self._engine, self._path, text, *limits) for text in texts]
        return [*map(_result, self._call(queries.summary, calls))]


def runner_of(path: Path, settings: SandboxSettings) -> Runner:
    """Returns this process's runner for the file as it is now."""
    return Runner.kept(path.resolve(), settings, state_of(path))


def _result(run: Execution) -> Result:
    if isinstance(run.value, tuple):
        return Result(*run.value)
    if run.ending == "timed_out":
        return Result(problem=TIMED_OUT, message=run.error or "")
    kind, _, message = (run.error or "").partition("\n")[0].partition(": ")
    shown = "".join(filter(str.isprintable, message or kind))
    return Result(problem=FAILED, message=shown)
