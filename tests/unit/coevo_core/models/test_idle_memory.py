"""A process that holds much memory gives back the gaps between what it still uses."""

import subprocess
import sys

import pytest

PROGRAM = """
import psutil
from coevo_core.models import hardware
from flows.process.environment import keep_freed_memory

keep_freed_memory()
blocks = [b"x" * 10_000_000 for _ in range(40)][::8]
for memory in (2**50, 1):
    hardware.memory_of = lambda _: memory
    before = psutil.Process().memory_info().rss
    hardware.release_idle_memory()
    print((before - psutil.Process().memory_info().rss) // 10**6)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="only glibc is told to keep freed memory")
def test_gaps_are_returned_only_when_memory_is_short():
    roomy, short = map(int, subprocess.check_output([sys.executable, "-c", PROGRAM]).split())
    assert roomy < 10 and short > 300
