"""Records when each command worked on a run and how it ended, which no round's file may hold."""

import socket
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from uuid import uuid4

import psutil
from pydantic import BaseModel, Field

from flows.workspace.servers import home
from tasks.stage import LOCAL

RUNNING, FINISHED, FAILED, KILLED = "RUNNING", "FINISHED", "FAILED", "KILLED"
SCHEDULED = "SCHEDULED"  # MLflow has no better word for a run that waits for its next round
HEARTBEAT_SECONDS = 2
SILENCE_MILLISECONDS = 60_000  # after which a command on another host counts as dead


def now() -> int:
    """Gives the time in milliseconds, as MLflow counts it."""
    return time.time_ns() // 10**6


class Span(BaseModel):
    start: int = Field(default_factory=now)
    end: int = Field(default_factory=now)


class StageSpan(Span):
    """Times a stage, and lists in `weights` the hashes that it trained, with spaces between."""

    round: int
    name: str
    is_done: bool = False
    weights: str | None = None


class Invocation(Span):
    """Records one command's work on so many `rounds` of the run that has this `plan`."""

    id: str = Field(default_factory=lambda: uuid4().hex)
    plan: str
    rounds: int
    host: str = Field(default_factory=socket.gethostname)
    pid: int
    born: float
    status: str = RUNNING
    cause: str = ""
    stages: list[StageSpan] = Field(default_factory=list)

    @classmethod
    def of(cls, process: psutil.Process, plan: str, rounds: int) -> "Invocation":
        return cls(plan=plan, rounds=rounds, pid=process.pid, born=process.create_time())

    def is_by(self, process: psutil.Process) -> bool:
        # Setting the clock shifts the time at which the system says that a process began.
        return self.pid == process.pid and abs(self.born - process.create_time()) < 5

    @property
    def is_abandoned(self) -> bool:
        if self.status != RUNNING:
            return False
        if self.host != socket.gethostname():
            return now() - self.end > SILENCE_MILLISECONDS
        with suppress(psutil.NoSuchProcess):
            process = psutil.Process(self.pid)
            return not self.is_by(process) or process.status() == psutil.STATUS_ZOMBIE
        return True

    @property
    def unfinished_stage(self) -> str | None:
        return next((one.name for one in self.stages[-1:] if not one.is_done), None)

    def touch(self) -> None:
        self.end = now()
        if self.unfinished_stage:
            self.stages[-1].end = self.end
        self.save()

    def save(self) -> None:
        with suppress(OSError):  # a full disk is for the stage to report
            _folder().mkdir(parents=True, exist_ok=True)
            draft = _folder() / f"{self.id}-{threading.get_ident()}.partial"
            draft.write_text(self.model_dump_json())
            draft.replace(_folder() / f"{self.id}.json")

    @contextmanager
    def beating(self) -> Iterator[None]:
        """Keeps `end` current, so that it is true even after a kill."""

        def beat() -> None:
            while not stop.wait(HEARTBEAT_SECONDS):
                self.touch()

        stop, thread = threading.Event(), threading.Thread(target=beat, daemon=True)
        self.touch()
        thread.start()
        try:
            yield
        finally:
            stop.set()
            thread.join()
            self.touch()


def invocations() -> list[Invocation]:
    """Lists the workspace's invocations from the oldest on."""
    found = []
    for path in _folder().glob("*.json"):
        with suppress(OSError, ValueError):
            found.append(Invocation.model_validate_json(path.read_bytes()))
    return sorted(found, key=lambda one: one.start)


def invocations_of(*plans: str) -> list[Invocation]:
    return [one for one in invocations() if one.plan in plans]


def close_abandoned() -> bool:
    """Records the end of each command that could not do so itself, and says if there was one."""
    abandoned = [one for one in invocations() if one.is_abandoned]
    for one in abandoned:
        stage = one.unfinished_stage
        one.status = KILLED
        one.cause = f"Its process ended in {stage}." if stage else "It ended between stages."
        one.save()
    return bool(abandoned)


def busy(spans: Sequence[Span]) -> int:
    """Adds up the spans' milliseconds, without the idle time between them."""
    return sum(span.end - span.start for span in spans)


def until_round(last: int, among: Sequence[Invocation]) -> list[Span]:
    """Cuts each invocation off where it went on to a later round."""
    return [
        Span(start=one.start, end=next((s.start for s in one.stages if s.round > last), one.end))
        for one in among
    ]


def training_spans(weights: str, among: Sequence[Invocation]) -> list[StageSpan]:
    """Finds the stage that first made those weights, after the tries that it went on from."""
    tries: dict[tuple[str, str], list[StageSpan]] = {}
    for invocation in among:
        for span in invocation.stages:
            own = tries.setdefault((invocation.plan, span.name), [])
            own.append(span)
            if weights in (span.weights or "").split():
                return own
            if span.is_done:
                own.clear()
    return []


def _folder() -> Path:
    return home() / LOCAL / "timings"
