import json
import sys
from pathlib import Path

import pytest
from helpers import init_arguments

from coevo_core.config.schema import Settings
from flows.pipeline import Pipeline
from flows.run import launcher
from flows.workspace import Params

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
    with launcher.launcher(Settings(), []) as launch:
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
    with launcher.launcher(Settings(), []) as launch:
        assert launch(["recipes"], lines.append) == 1
    assert "No module named 'not_installed'" in "".join(lines)


COUNTING = """
from transformers import AutoModelForCausalLM
from coevo_core.models import decoder

def announcing(name, function):
    return lambda *parts, **options: print(name, flush=True) or function(*parts, **options)

AutoModelForCausalLM.from_pretrained = announcing("loaded", AutoModelForCausalLM.from_pretrained)
decoder.packed = announcing("packed", decoder.packed)
"""


@pytest.mark.slow
@pytest.mark.skipif(not launcher._can_fork(), reason="stages are not forked here")
def test_the_base_model_is_loaded_once_and_every_stage_gets_it_unchanged(
    cli, playing_model, monkeypatch, tmp_path
):
    (tmp_path / "counting.py").write_text(COUNTING)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    monkeypatch.setattr(launcher, "ALWAYS", ("counting",))
    cli(*init_arguments("w", playing_model, "tuning.method=lora", "model.precision=float32"))
    pipeline, lines = Pipeline(Params.read()), []
    names = [node.name for node in pipeline.nodes]
    nodes = pipeline.nodes[: names.index("solve_1") + 1]
    with launcher.launcher(pipeline.settings, nodes) as launch:
        assert not any(launch(node.arguments, lines.append) for node in nodes), lines
    layers = json.loads((playing_model / "config.json").read_text())["num_hidden_layers"]
    assert (lines.count("loaded\n"), lines.count("packed\n")) == (1, 4 * layers + 1)
    forked = [path.read_bytes() for path in nodes[-1].outs]
    cli(*nodes[-1].arguments)
    assert [path.read_bytes() for path in nodes[-1].outs] == forked
