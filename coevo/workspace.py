"""Lets scripts and notebooks use a workspace.

Each call is a command in a process of its own. So the caller's folder, environment and memory stay
as they are, and a `tasks.py` beside a notebook cannot shadow ours.
"""

import io
import json
import os
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from subprocess import PIPE
from tempfile import TemporaryFile
from typing import TYPE_CHECKING, Self

from coevo_core.children import python_child
from coevo_core.errors import ChildError, InputError

if TYPE_CHECKING:
    from pandas import DataFrame

Folder = str | os.PathLike[str]
Changes = Mapping[str, object]


class Workspace:
    """Opens the workspace in that folder."""

    def __init__(self, folder: Folder = ".") -> None:
        self.folder = Path(folder).expanduser().resolve()
        if not (self.folder / "params.yaml").is_file():
            raise InputError(f"{folder} is not a coevo workspace; Workspace.create makes one")

    def __repr__(self) -> str:
        return f"Workspace({str(self.folder)!r})"

    @classmethod
    def create(
        cls,
        folder: Folder,
        *,
        recipe: str | None = None,
        preset: str | None = None,
        settings: Changes | None = None,
    ) -> Self:
        """Makes a workspace, as `coevo init` does."""
        named = {"recipe": recipe, "preset": preset}
        options = [f"--{name}={value}" for name, value in named.items() if value]
        _call(["init", *options, *_assignments(settings), "--", str(Path(folder).expanduser())])
        return cls(folder)

    def run(self, settings: Changes | None = None) -> "DataFrame":
        """Saves these settings, runs what is stale, and returns the headline scores by round."""
        import pandas

        printed = _call(["run", "--format=json", *_assignments(settings)], self.folder)
        return pandas.DataFrame(json.loads(printed))

    def query(self, sql: str) -> "DataFrame":
        """Runs one SELECT over the tables of all rounds."""
        import pyarrow.parquet as pq

        printed = _call(["query", "--format=parquet", "--", sql], self.folder)
        return pq.read_table(io.BytesIO(printed)).to_pandas(maps_as_pydicts="strict")

    def table(self, name: str) -> "DataFrame":
        """Reads all the rows of one table."""
        return self.query('from "{}"'.format(name.replace('"', '""')))


def _assignments(settings: Changes | None) -> list[str]:
    return [f"--set={key}={_typed(value)}" for key, value in (settings or {}).items()]


def _typed(value: object) -> str:
    """Spells a value for `--set`, with a path resolved so that it means the same anywhere."""
    if isinstance(value, Path):
        return str(value.resolve())
    return value if isinstance(value, str) else json.dumps(value, default=_typed_inside)


def _typed_inside(value: object) -> object:
    if hasattr(value, "item"):  # one of NumPy's numbers
        return value.item()
    if isinstance(value, Path):
        return _typed(value)
    raise InputError(f"a setting cannot be {value!r}")


def _call(arguments: Sequence[str], folder: Path | None = None) -> bytes:
    """Runs a command, passes on its progress, raises its error, and returns its result."""
    failure = ChildError()
    with TemporaryFile() as result:
        with python_child("flows", arguments, stdout=result, stderr=PIPE, cwd=folder) as child:
            for line in child.stderr or ():
                if not failure.takes(line):
                    sys.stderr.write(line)
            status = child.wait()
        if status:
            raise failure.as_error(status)
        result.seek(0)
        return result.read()
