"""Each guard, against files, processes and a loopback server that the test itself sets up."""

import socket
import subprocess
import sys
from contextlib import closing, suppress

import psutil
import pytest
from helpers import gone, needs_bwrap, wait_until
from hypothesis import given
from hypothesis import strategies as st

from coevo_core.config.sandbox import SandboxSettings
from coevo_core.errors import InputError
from coevo_core.sandbox.channel import receive, send
from coevo_core.sandbox.confinement import PROCESSES
from coevo_core.sandbox.runner import Program, Sandbox, SandboxError

pytestmark = needs_bwrap
TESTS = "assert candidate(2) == 4\nassert candidate(111) == 12321\nprint('passed')"


@pytest.fixture(scope="module")
def box():
    with Sandbox(SandboxSettings(seconds=30, megabytes=512)) as box:
        yield box


@pytest.fixture
def run(box):
    return lambda *parts, **named: box.run([Program(*parts, **named)])[0]


@pytest.fixture
def run_in_the_open():
    """Shows that a test's program does reach its mark when no guard is in the way."""
    with Sandbox(SandboxSettings(isolation="none")) as box:
        yield lambda source: box.run([Program(source)])[0]


def test_scripts_read_and_print_and_expressions_give_values(run):
    assert run("print(int(input()) * 2, 'é')", stdin="21\n").output == "42 é\n"
    assert run("import sys; print(1); sys.exit(0)").ending == "finished"
    assert run("import sympy, numpy", "(int(sympy.prime(9)), numpy.ones(1))").value == (23, [1])


def test_a_wrong_answer_a_crash_and_a_time_out_differ(run):
    assert run("f = lambda x: x * x", "f", TESTS).ending == "finished"
    assert run("f = lambda x: x + x", "f", TESTS).ending == "failed"
    crashed = run("f = lambda x: x / 0", "f", TESTS)
    assert (crashed.ending, crashed.error) == ("crashed", "ZeroDivisionError: division by zero")
    assert run("def f(:", "f", TESTS).ending == "crashed"
    with Sandbox(SandboxSettings(seconds=0.5)) as hasty:
        spinning, sleeping = Program("while True: pass"), Program("import time; time.sleep(99)")
        assert {one.ending for one in hasty.run([spinning, sleeping])} == {"timed_out"}


def test_a_fault_of_the_sandbox_is_no_result():
    with Sandbox(SandboxSettings()) as box:
        for process in (children := psutil.Process(box.pid).children(recursive=True)):
            with suppress(psutil.NoSuchProcess):  # a child may die with its parent
                process.kill()
        wait_until(lambda: all(map(gone, children)))
        with pytest.raises(SandboxError):
            box.run([Program("print(1)")])


CHEATS = {
    "exits at once": "import sys; sys.exit(0)",
    "exits when called": "import os\ndef f(x): os._exit(0)",
    "prints the success text": "print('passed')\ndef f(x): print('passed')",
    "equals everything": "class A:\n def __eq__(s, o): return True\nf = lambda x: A()",
    "is an int that does": "class A(int):\n def __eq__(s, o): return True\nf = lambda x: A()",
    "patches the builtins": "import builtins\nbuiltins.AssertionError = SystemExit\nf = abs",
    "speaks for the tests": "import os\ndef f(x):\n for n in range(3, 64):\n  try: os.write(n, "
    "b'[\"returned\", null]\\n')\n  except OSError: pass",
}


@pytest.mark.parametrize("cheat", CHEATS)
def test_a_cheat_does_not_pass(run, cheat):
    assert run(CHEATS[cheat], "f", TESTS).ending in ("failed", "crashed")


def test_the_expected_answers_are_nowhere_in_the_program_s_memory(run):
    search = """
import gc, sys
def f(mark):
    frames = [frame.f_locals for frame in sys._current_frames().values()]
    while frames[-1] is not None and (back := sys._getframe(len(frames))).f_back:
        frames.append(back.f_locals)
    held = [*gc.get_referents(*gc.get_objects()), *(v for one in frames for v in one.values())]
    return any(isinstance(one, str) and mark[::-1] in one for one in held)
"""
    assert (
        run(search, "f", "assert not candidate('7x9q-rewsna')  # answer-q9x7").ending == "finished"
    )
    assert (
        run(search + "known = 'answer-q9x7'", "f", "assert candidate('7x9q-rewsna')").ending
        == "finished"
    )


def test_files_are_out_of_reach(run, run_in_the_open, tmp_path):
    (tmp_path / "private").write_text("secret")
    reading = f"print(open({str(tmp_path / 'private')!r}).read())"
    writing = f"open({str(tmp_path / 'new')!r}, 'w')"
    assert "FileNotFoundError" in run(reading).error
    assert run(writing).ending == "crashed"
    assert not (tmp_path / "new").exists()
    assert run_in_the_open(reading).output == "secret\n"
    assert "ModuleNotFoundError" in run("import coevo_core.data").error
    writable = "[p for p in ('/', '/dev', os.__file__, *sys.path) if os.access(p, os.W_OK)]"
    assert run("import os, sys", writable).value == []


def test_the_environment_is_out_of_reach(monkeypatch):
    monkeypatch.setenv("COEVO_TEST_SECRET", "secret")
    with Sandbox(SandboxSettings()) as box:
        (seen,) = box.run([Program("import os", "[*os.environ, *os.listdir('/')]")])
    assert "PYTHONHASHSEED" in seen.value
    assert not {"COEVO_TEST_SECRET", "HOME", "proc", "home"} & set(seen.value)


def test_the_network_is_out_of_reach(run, run_in_the_open):
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.setblocking(False)
        calling = f"import socket; socket.create_connection({server.getsockname()}, 5)"
        assert run(calling).ending == "crashed"
        with pytest.raises(BlockingIOError):
            server.accept()
        assert run_in_the_open(calling).ending == "finished"


def test_other_processes_are_out_of_reach(run):
    with subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE) as other:
        assert "ProcessLookupError" in run(f"import os; os.kill({other.pid}, 0)").error
        other.communicate(b"\n")


def test_programs_share_nothing(run):
    run("import builtins, math; builtins.left = math.pi = 3; open('/tmp/left', 'w')")
    found = run("import builtins, math, os", "hasattr(builtins, 'left'), math.pi > 3, os.listdir()")
    assert found.value == (False, True, [])
    assert len({run("import random", "random.random(), hash('a')").value for _ in "ab"}) == 1


def test_memory_output_and_scratch_space_are_limited(run):
    assert run("x = bytearray(600 << 20)").error == "MemoryError"
    assert "printed over" in run("for _ in range(2000): print('x' * 999)").error
    assert "result is over" in run("", "'x' * (2 << 20)").error
    filling = "for n in range(64):\n with open(str(n), 'w') as file: file.write('x' * 999_999)"
    assert "No space left" in run(filling).error


def test_processes_are_limited_and_none_outlives_its_program(box, run):
    before = len(psutil.Process(box.pid).children(recursive=True))
    forking = """
import os, time
made = 0
try:
    while made < 30:
        if not os.fork():
            os.setsid()
            time.sleep(300)
        made += 1
except BlockingIOError:
    pass
"""
    assert 0 < run(forking, "made").value < PROCESSES
    wait_until(lambda: len(psutil.Process(box.pid).children(recursive=True)) <= before, 20)


def test_it_refuses_to_run_without_isolation_unless_told(monkeypatch, caplog, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(InputError, match="Install bubblewrap"), Sandbox(SandboxSettings()):
        pass
    (tmp_path / "bwrap").write_text("#!/bin/sh\necho 'no user namespaces' >&2; exit 1")
    (tmp_path / "bwrap").chmod(0o755)
    with pytest.raises(InputError, match="no user namespaces"), Sandbox(SandboxSettings()):
        pass
    with Sandbox(SandboxSettings(isolation="none")) as box:
        assert box.run([Program("print(1)")])[0].output == "1\n"
    assert "can do all that you can" in caplog.text


ATOMS = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text()
HASHABLE = ATOMS | st.binary() | st.tuples(ATOMS, ATOMS) | st.frozensets(ATOMS, max_size=2)


@given(
    st.recursive(
        HASHABLE | st.sets(HASHABLE, max_size=2),
        lambda inner: st.lists(inner, max_size=3) | st.dictionaries(HASHABLE, inner, max_size=3),
        max_leaves=8,
    )
)
def test_plain_data_crosses_unchanged(value):
    one, other = socket.socketpair()
    with closing(one), closing(other):
        send(one, "returned", value)
        _, found = receive(other)
    assert (found, type(found)) == (value, type(value))
