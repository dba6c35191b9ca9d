"""Makes Retry safe: it goes on with a run's work, and never repeats what the run decided."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TypeVar
from uuid import uuid4

from prefect.runtime import flow_run
from pydantic import BaseModel

from coevo_core.config.changes import Change
from flows.workspace import write_if_changed
from tasks.stage import LOCAL

F = TypeVar("F", bound=Callable[..., None])
MEMOS = LOCAL / "flow-runs"


class Memo(BaseModel):
    """Remembers what a run's earlier tries did."""

    last_round: int | None = None  # that "one more round" aims at
    changes: Sequence[Change] | None = None  # None until its settings are saved

    @classmethod
    def of_this_run(cls) -> "Memo":
        return cls.model_validate_json(_path().read_text()) if _path().exists() else cls()

    @classmethod
    def begin(cls) -> "Memo":
        """Starts a try, and lets a retry that has no memo change no setting."""
        is_unknown = flow_run.run_count > 1 and not _path().exists()
        return (cls(changes=[]) if is_unknown else cls.of_this_run()).save()

    def save(self) -> "Memo":
        MEMOS.mkdir(parents=True, exist_ok=True)
        write_if_changed(_path(), self.model_dump_json())
        return self


def as_new_subflow(function: F) -> F:
    """Keeps a retry from taking over an earlier try's subflow, which may be another round's.

    Prefect knows a subflow by its function's qualified name and by its place among the calls.
    """
    function.__qualname__ = f"{function.__name__}_{uuid4().hex}"
    return function


def _path() -> Path:
    return MEMOS / f"{flow_run.id}.json"
