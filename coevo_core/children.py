"""Starts child processes that cannot outlive their parent, even if it is killed.

A child runs in a process group of its own, under this module as a guard. The guard's standard
input is a pipe from the parent; when that closes, for any reason, the guard ends the group.
"""

import os
import signal
import subprocess
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

GRACE_SECONDS = 10


@contextmanager
def python_child(
    module: str, arguments: Sequence[str], grace: float = GRACE_SECONDS, **options: Any
) -> Iterator[subprocess.Popen[str]]:
    """Runs `python -m module`, by default with its outputs merged. `grace` is its time to stop."""
    python = [sys.executable, "-P", "-m"]
    guard = subprocess.Popen(
        [*python, __name__, str(grace), *python, module, *arguments],
        stdin=subprocess.PIPE,
        stderr=options.pop("stderr", subprocess.STDOUT),
        start_new_session=True,
        text=True,
        errors="replace",
        **options,
    )
    try:
        yield guard
    finally:
        assert guard.stdin
        guard.stdin.close()
        guard.wait()
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(guard.pid, signal.SIGKILL)


def shell_status(code: int) -> int:
    """Returns an exit code as a shell shows it, where a signal is 128 plus its number."""
    return code if code >= 0 else 128 - code


def _guard(grace: float, command: Sequence[str]) -> int:
    child = subprocess.Popen(command, stdin=subprocess.DEVNULL, close_fds=False)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    orphaned = threading.Event()

    def end_group_when_orphaned() -> None:
        os.read(sys.stdin.fileno(), 1)
        orphaned.set()
        os.killpg(0, signal.SIGTERM)
        threading.Event().wait(grace)
        os.killpg(0, signal.SIGKILL)

    threading.Thread(target=end_group_when_orphaned, daemon=True).start()
    code = child.wait()
    # Whatever the child left behind would hold the device, and the parent's pipe, open.
    os.killpg(0, signal.SIGKILL if orphaned.is_set() else signal.SIGTERM)
    return shell_status(code)


if __name__ == "__main__":
    sys.exit(_guard(float(sys.argv[1]), sys.argv[2:]))
