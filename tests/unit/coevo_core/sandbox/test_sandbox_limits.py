"""The limits hold for a whole program, and a busy machine changes no verdict."""

import os
import subprocess
import sys
from contextlib import ExitStack

import psutil
import pytest
from helpers import needs_bwrap

from coevo_core.config.sandbox import SandboxSettings
from coevo_core.sandbox.runner import Program, Sandbox

pytestmark = needs_bwrap
PREAMBLE = """
import ctypes, fcntl, mmap, os, signal, socket, threading, time
libc = ctypes.CDLL(None, use_errno=True)
def call(name, *arguments):
    if getattr(libc, name)(*arguments) < 0:
        raise OSError(ctypes.get_errno(), name)
def in_children(count, work):
    for _ in range(count):
        if not os.fork():
            work()
            os._exit(0)
def hold(megabytes, seconds=20):
    held = b"x" * (megabytes << 20)
    time.sleep(seconds)
def compute(seconds):
    while time.process_time() < seconds:
        pass
"""


@pytest.fixture(scope="module")
def run():
    with Sandbox(SandboxSettings(megabytes=160, seconds=20)) as box:
        yield lambda source: box.run([Program(PREAMBLE + source)])[0]


@pytest.fixture(scope="module")
def hasty():
    with Sandbox(SandboxSettings(megabytes=160, seconds=0.4)) as box:
        yield box


@pytest.mark.parametrize(
    "source",
    [
        "in_children(3, lambda: hold(60))",
        "in_children(1, lambda: (os.setsid(), in_children(3, lambda: hold(60))))",  # orphans
        "in_children(3, lambda: (libc.prctl(4, 0), libc.prctl(15, b'\\xff) R 1'), hold(60)))",
        "in_children(3, lambda: (threading.Thread(target=hold, args=[60]).start(), "
        "libc.syscall({'x86_64': 60}.get(os.uname().machine, 93), 0)))",  # the first thread ends
    ],
)
def test_processes_cannot_pass_the_memory_limit_together(run, source):
    ended = run(f"{source}\ntime.sleep(20)")
    assert (ended.ending, ended.error) == ("crashed", "MemoryError: its processes took over 160 MB")


def test_pages_that_processes_share_count_once(run):
    sharing = "held = b'x' * (80 << 20)\nin_children(3, lambda: hold(1, 0.3))\nos.wait()"
    assert run(sharing).ending == "finished"


@pytest.mark.parametrize(
    "source",
    [
        "call('shmget', 0, 1 << 20, 0o1600)",
        "call('msgget', 0, 0o1600)",
        "os.memfd_create('more')",
        "mmap.mmap(-1, 1 << 20)",
        "fcntl.fcntl(os.pipe()[1], fcntl.F_SETPIPE_SZ, 1 << 20)",
        "socket.socket(socket.AF_UNIX)",
        "socket.send_fds(socket.socketpair()[0], [b'.'], [0])",
        "call('mount', b'tmpfs', b'/tmp', b'tmpfs', 0, None)",
        "call('unshare', 1 << 28 | 1 << 17)",  # in which it could mount a tmpfs
    ],
)
def test_memory_that_no_process_is_charged_for_is_refused(run, source):
    assert run(source).error.startswith("PermissionError")


def test_threads_asyncio_processes_and_mapped_files_still_work(run):
    source = """
import asyncio, multiprocessing
ours, theirs = multiprocessing.Pipe()
multiprocessing.Process(target=theirs.send, args=[7]).start()
with open("file", "w+b") as file:
    file.truncate(4096)
    sizes = len(mmap.mmap(file.fileno(), 0)), len(mmap.mmap(-1, 9, mmap.MAP_PRIVATE))
print(ours.recv(), asyncio.run(asyncio.to_thread(abs, -1)), *sizes)
"""
    assert run(source).output == "7 1 4096 9\n"


@pytest.mark.parametrize(
    "source",
    [
        "os.read(os.pipe()[0], 1)",
        "while True: time.sleep(0.001)",
        "in_children(3, lambda: compute(0.25))\nfor _ in range(3): os.wait()",
        "while True: in_children(1, lambda: compute(0.005)); os.wait()",
        "signal.signal(signal.SIGCHLD, signal.SIG_IGN)\n"
        "in_children(3, lambda: compute(0.25))\nos.wait()",
        "compute(0.3); time.sleep(0.3)",
    ],
)
def test_sleeping_blocking_and_the_work_of_children_all_count_as_time(hasty, source):
    assert hasty.run([Program(PREAMBLE + source)])[0].ending == "timed_out"


def test_a_large_argument_reaches_the_program():
    with Sandbox(SandboxSettings()) as box:
        (ended,) = box.run([Program("", "len", "assert candidate('x' * 3_000_000) == 3_000_000")])
    assert ended.ending == "finished"


def test_a_busy_machine_changes_no_verdict():
    """The programs get a sixth of one core, so the right ones overrun their time by the clock."""
    core = {min(os.sched_getaffinity(0))}
    programs = {
        Program(f"{PREAMBLE}compute(0.2)"): "finished",
        Program(f"{PREAMBLE}f = lambda: compute(0.2)", "f", "candidate()"): "finished",
        Program(f"{PREAMBLE}for n in range(9): compute(n / 50); time.sleep(0.01)"): "finished",
        Program(f"{PREAMBLE}time.sleep(9)"): "timed_out",
        Program(f"{PREAMBLE}compute(9)"): "timed_out",
    }
    with Sandbox(SandboxSettings(seconds=0.4)) as box, ExitStack() as stack:
        pids = [one.pid for one in psutil.Process(box.pid).children(recursive=True)]
        for _ in range(5):
            # In a session of its own, as each cell is, since Linux may share a core by session.
            spinning = [sys.executable, "-S", "-c", "while True: pass"]
            rival = stack.enter_context(subprocess.Popen(spinning, start_new_session=True))
            stack.callback(rival.kill)
            pids.append(rival.pid)
        for pid in filter(psutil.pid_exists, pids):
            os.sched_setaffinity(pid, core)
        assert [one.ending for one in box.run([*programs])] == [*programs.values()]
