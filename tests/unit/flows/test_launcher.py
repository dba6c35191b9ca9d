import sys
from pathlib import Path

import pytest

from flows.run import launcher

RECIPE = """
import os, signal
print("pid", os.getpid(), flush=True)
os.kill(os.getpid(), signal.SIGKILL)
"""


@pytest.mark.parametrize("has_gpu", [False, True], ids=["forked", "afresh"])
def test_each_command_has_its_own_process_output_and_status(monkeypatch, has_gpu):
    monkeypatch.setattr(launcher, "ALWAYS", ("flows.cli.commands.running",))
    monkeypatch.setattr(launcher, "GPU_DRIVERS", [sys.executable] * has_gpu)
    Path("fatal.py").write_text(RECIPE)
    lines = []
    with launcher.launcher([]) as launch:
        for _ in range(2):
            assert launch(["init", "w", "--recipe", "fatal:Recipe"], lines.append) == 137
        assert launch(["grade", "absent.jsonl"], lines.append) == 2
        assert launch(["recipes"], lines.append) == 0
    assert len({line for line in lines if line.startswith("pid")}) == 2
    assert any(line.startswith("error: absent.jsonl") for line in lines)
    assert any(line.startswith("r_zero") for line in lines)


@pytest.mark.skipif(not launcher._can_fork(), reason="stages are not forked here")
def test_a_failed_import_fails_the_stage_and_says_why(monkeypatch):
    monkeypatch.setattr(launcher, "ALWAYS", ("not_installed",))
    lines = []
    with launcher.launcher([]) as launch:
        assert launch(["recipes"], lines.append) == 1
    assert "No module named 'not_installed'" in "".join(lines)
