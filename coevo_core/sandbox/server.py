"""Forks a cell for each request. It never reads a program, so no cell inherits a trace of one."""

import importlib
import os
import signal
import socket
import sys
import traceback
from collections.abc import Callable
from contextlib import ExitStack, suppress
from tempfile import TemporaryDirectory

from coevo_core.sandbox import confinement
from coevo_core.sandbox.cell import obey
from coevo_core.sandbox.syscalls import filter_calls

PRELOADED = ("bisect", "fractions", "heapq", "string", "typing")


def serve(requests: socket.socket, megabytes: int, isolated: bool) -> None:
    def confine_and_obey(scratch: str, stdin: int, stdout: int, *channels: int) -> None:
        os.setsid()
        os.chdir(scratch)
        if isolated:
            confinement.drop_privileges()
        confinement.limit_resources(megabytes)
        for number, file in enumerate((stdin, stdout, os.open(os.devnull, os.O_WRONLY))):
            os.dup2(file, number)
        obey(*(socket.socket(fileno=channel) for channel in channels))

    def guard(leash: int, *files: int) -> None:
        """Ends the cell when the leash is pulled or dropped, and then answers on it."""
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        with ExitStack() as stack:
            if isolated:
                confinement.enter_namespaces()
            scratch = confinement.SCRATCH if isolated else stack.enter_context(TemporaryDirectory())
            cell = _fork(lambda: confine_and_obey(scratch, *files), leash, files)
            os.read(leash, 1)
            for kill in (os.kill, os.killpg):
                with suppress(ProcessLookupError):
                    kill(cell, signal.SIGKILL)
            os.waitpid(cell, 0)
        os.write(leash, b".")

    if isolated:
        filter_calls()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    while files := tuple(socket.recv_fds(requests, 1, 5)[1]):
        _fork(lambda: guard(*files), requests.fileno(), files)


def _fork(work: Callable[[], None], withheld: int, handed_over: tuple[int, ...]) -> int:
    if child := os.fork():
        for file in handed_over:
            os.close(file)
        return child
    try:
        os.close(withheld)
        work()
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(0)


if __name__ == "__main__":
    requests, megabytes, isolation, *modules = sys.argv[1:]
    for module in (*PRELOADED, *modules):
        importlib.import_module(module)
    serve(socket.socket(fileno=int(requests)), int(megabytes), isolation == "bubblewrap")
