"""Runs programs, each in a fresh cell. A fault of the sandbox is an error, never a result."""

import atexit
import os
import socket
import subprocess
import sys
import threading
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Literal, Self

import psutil

from coevo_core.config.sandbox import SandboxSettings
from coevo_core.errors import InputError, RunError
from coevo_core.progress import log
from coevo_core.sandbox.bubblewrap import ENVIRONMENT, REMEDY, server_command
from coevo_core.sandbox.channel import PATIENCE, BrokenChannelError, receive, send
from coevo_core.sandbox.confinement import OUTPUT_BYTES
from coevo_core.sandbox.meter import Meter, OutOfMemoryError

ERROR_LENGTH = 500


class SandboxError(RunError):
    """The sandbox failed, which says nothing about the program."""


@dataclass(frozen=True)
class Program:
    """Holds a script, or with an `expression` a source after which that is evaluated.

    With `tests`, that expression is the function which they call as `candidate`. They run in a cell
    of their own, where the program can neither read them nor speak for them.
    """

    source: str
    expression: str | None = None
    tests: str | None = None
    stdin: str = ""


@dataclass(frozen=True)
class Execution:
    """Records a run. `failed` is a wrong answer to the tests, and `value` is the expression's."""

    ending: Literal["finished", "failed", "crashed", "timed_out"]
    output: str = ""
    error: str | None = None
    value: object = None


class _CrashError(Exception):
    """The program raised this."""


class Sandbox:
    """Runs programs inside a `with` block, and refuses to start where it cannot isolate them.

    Its programs can also read `files`, each at the path that is its key. The `modules` are imported
    once for all of them. With `only_sqlite`, each program is ours and hands one query to SQLite.
    """

    def __init__(
        self,
        settings: SandboxSettings,
        files: Mapping[str, Path] | None = None,
        modules: Sequence[str] = (),
        only_sqlite: bool = False,
    ) -> None:
        self._settings, self._files, self._modules = settings, files or {}, modules
        self._only_sqlite = only_sqlite

    def __enter__(self) -> Self:
        megabytes, isolation = self._settings.megabytes, self._settings.isolation
        if isolation == "sqlite" and not self._only_sqlite:
            raise InputError(
                "sandbox.isolation is sqlite, which runs only queries on a SQLite file. "
                "For programs or DuckDB, set it to bubblewrap."
            )
        command = server_command(isolation, self._files)
        if isolation == "none":
            log.warning("sandbox.isolation is none: model-written code can do all that you can")
        with ExitStack() as stack:
            self._log = stack.enter_context(TemporaryFile())
            self._requests, theirs = socket.socketpair()
            with theirs:
                server = subprocess.Popen(
                    [*command, str(theirs.fileno()), str(megabytes), isolation, *self._modules],
                    env=ENVIRONMENT,
                    pass_fds=[theirs.fileno()],
                    stdin=subprocess.DEVNULL,
                    stdout=self._log,
                    stderr=self._log,
                    start_new_session=True,
                )
            stack.callback(server.wait)
            stack.enter_context(self._requests)  # closing it ends the server
            self.pid = server.pid
            self._try_out()
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *error: object) -> None:
        self._stack.close()

    def run(self, programs: Sequence[Program]) -> list[Execution]:
        threads = ThreadPoolExecutor(usable_cores())
        try:
            return list(threads.map(self._run, programs))
        finally:
            threads.shutdown(cancel_futures=True)

    def _try_out(self) -> None:
        """Checks that a cell can import a module that none has loaded yet."""
        try:
            if error := self._run(Program("import colorsys"), PATIENCE).error:
                raise SandboxError(f"the sandbox cannot run Python: {error}")
        except SandboxError as error:
            raise InputError(f"{error}. {REMEDY}") from None

    def _run(self, program: Program, seconds: float | None = None) -> Execution:
        seconds = seconds or self._settings.seconds
        with TemporaryFile() as output:
            try:
                run = self._converse(program, output, Meter(seconds, self._settings.megabytes))
            except TimeoutError:
                run = Execution("timed_out", error=f"it ran for over {seconds:g} seconds")
            except (_CrashError, BrokenChannelError, OutOfMemoryError) as error:
                run = Execution("crashed", error=str(error))
            output.seek(0)
            printed = output.read(OUTPUT_BYTES)
        if len(printed) == OUTPUT_BYTES:
            run = Execution("crashed", error=f"it printed over {OUTPUT_BYTES:,} bytes")
        error_text = run.error and run.error[:ERROR_LENGTH].encode(errors="replace").decode()
        return Execution(run.ending, printed.decode(errors="replace"), error_text, run.value)

    def _converse(self, program: Program, output: IO[bytes], meter: Meter) -> Execution:
        with self._cell(meter, program.stdin, output) as cell:
            if program.expression is None:
                _ask(cell, meter, "run_script", program.source)
                return Execution("finished")
            _ask(cell, meter, "load", program.source)
            if program.tests is None:
                value = _ask(cell, meter, "evaluate", program.expression)
                return Execution("finished", value=value)
            with TemporaryFile() as unread, self._cell(meter, "", unread, cell) as tester:
                failure = _ask(tester, meter, "test", program.tests, program.expression)
            if failure is None:
                return Execution("finished")
            return Execution("failed", error=str(failure))

    @contextmanager
    def _cell(
        self, meter: Meter, text: str, stdout: IO[bytes], *tested: socket.socket
    ) -> Iterator[socket.socket]:
        leash, their_leash = socket.socketpair()
        channel, their_channel = socket.socketpair()
        with leash, channel:
            channel.settimeout(PATIENCE)
            if sys.platform == "linux":
                channel.setsockopt(socket.SOL_SOCKET, socket.SO_PASSCRED, 1)
            with self._own_errors(), their_leash, their_channel, TemporaryFile() as stdin:
                stdin.write(text.encode(errors="replace"))
                stdin.seek(0)
                files = [their_leash.fileno(), stdin.fileno(), stdout.fileno()]
                files += [one.fileno() for one in (their_channel, *tested)]
                socket.send_fds(self._requests, [b"."], files)
            with self._own_errors():
                pid = _sender(channel)
                receive(channel)  # before any untrusted code runs
            meter.watch(pid)
            try:
                yield channel
            finally:
                with self._own_errors():
                    leash.settimeout(PATIENCE)
                    leash.sendall(b".")
                    if not leash.recv(1):
                        raise ConnectionError("a cell's guard has gone")

    @contextmanager
    def _own_errors(self) -> Iterator[None]:
        try:
            yield
        except (OSError, BrokenChannelError) as error:
            self._log.seek(0)
            *_, cause = [str(error), *self._log.read().decode(errors="replace").splitlines()]
            raise SandboxError(f"the sandbox failed: {cause}") from None


_kept: dict[SandboxSettings, Sandbox] = {}
_opening = threading.Lock()
os.register_at_fork(after_in_child=_kept.clear)


def run_programs(settings: SandboxSettings, programs: Sequence[Program]) -> list[Execution]:
    """Runs programs in a sandbox that starts on first use, and lasts as long as this process."""
    with _opening:
        if programs and settings not in _kept:
            _kept[settings] = Sandbox(settings).__enter__()
            atexit.register(_kept[settings].__exit__)
    return _kept[settings].run(programs) if programs else []


def usable_cores() -> int | None:
    allowed = getattr(psutil.Process(), "cpu_affinity", None)
    return len(allowed()) if allowed else os.cpu_count()


def _sender(channel: socket.socket) -> int:
    """Returns the process behind the next message. Only Linux says; elsewhere the clock counts."""
    _, notes, *_ = channel.recvmsg(1, socket.CMSG_SPACE(12), socket.MSG_PEEK)
    return next((int.from_bytes(ids[:4], sys.byteorder) for *_, ids in notes), -1)


def _ask(cell: socket.socket, meter: Meter, order: str, *arguments: object) -> object:
    send(cell, order, arguments)
    kind, content = receive(cell, meter.wait, OUTPUT_BYTES)
    if kind != "returned":
        raise _CrashError(content if isinstance(content, str) else "its result is unreadable")
    return content
