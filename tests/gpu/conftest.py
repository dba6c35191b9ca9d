"""The GPU check's options, and the one JSON file that gathers its outcomes and figures."""

import gc
import json
import platform
import shutil
import time
from importlib.metadata import distributions
from pathlib import Path

import pytest

from flows.process.environment import prepare_process

prepare_process()
LIBRARIES = "accelerate dvc mlflow peft prefect torch transformers trl vllm"
SHRUNK = {"hidden_size": 64, "intermediate_size": 64, "num_hidden_layers": 1, "vocab_size": 1024}
SHRUNK |= {"num_attention_heads": 2, "num_key_value_heads": 1, "head_dim": 16}


def pytest_addoption(parser):
    parser.addoption("--rehearse", action="store_true", help="run everything on the CPU, shrunk")
    parser.addoption("--figures", default="gpu-check.json", help="where the JSON file goes")


def pytest_configure(config):
    import torch

    rehearsal = config.option.rehearse
    if not (rehearsal or torch.cuda.is_available()):
        raise pytest.UsageError("PyTorch finds no CUDA device; --rehearse runs the check on a CPU")
    # The first of a name on the import path is the one in use.
    versions = {one.name.lower(): one.version for one in reversed([*distributions()])}
    machine = {
        "device": "CPU rehearsal" if rehearsal else torch.cuda.get_device_name(),
        "cuda": torch.version.cuda,
        "python": platform.python_version(),
        **{name: versions.get(name) for name in LIBRARIES.split()},
    }
    config.pluginmanager.register(Figures(Path(config.option.figures).resolve(), machine))


class Figures:
    """Rewrites the file after each test, so that a run which is cut short still leaves one."""

    def __init__(self, path, machine):
        self.path, self.machine, self.tests, self.started = path, machine, {}, time.monotonic()

    def pytest_runtest_logreport(self, report):
        test = self.tests.setdefault(report.nodeid, {"outcome": "unfinished", "seconds": 0})
        test["seconds"] = round(test["seconds"] + report.duration, 1)
        if report.when == "call" or not report.passed:
            test["outcome"] = report.outcome
        if report.skipped:
            test["reason"] = report.longrepr[2].removeprefix("Skipped: ")
        test.update(report.user_properties)
        seconds = round(time.monotonic() - self.started)
        whole = {"machine": self.machine, "seconds": seconds, "tests": self.tests}
        self.path.write_text(json.dumps(whole, indent=1) + "\n")


@pytest.fixture(scope="session")
def device(pytestconfig):
    return "cpu" if pytestconfig.option.rehearse else "cuda"


@pytest.fixture(scope="session")
def arithmetic_folder(tmp_path_factory, device):
    """Holds the pretrained model and its held-out questions."""
    import arithmetic

    folder = tmp_path_factory.mktemp("arithmetic")
    arithmetic.prepare(folder, device)
    return folder


@pytest.fixture(scope="session", params=["Qwen3-0.6B", "Qwen3-4B"])
def shape(request, tmp_path_factory, device):
    """Holds random weights in the shape of a real model, or of a tiny one for a rehearsal."""
    import torch
    from shapes import save_shape
    from transformers import AutoModelForCausalLM

    folder = tmp_path_factory.mktemp("shape")
    config = save_shape(folder, request.param, **({} if device == "cuda" else SHRUNK))
    torch.manual_seed(0)
    with torch.device(device):
        AutoModelForCausalLM.from_config(config).save_pretrained(folder)
    yield folder
    shutil.rmtree(folder)


@pytest.fixture(autouse=True)
def isolated(tmp_path, monkeypatch):
    """Each test starts in an empty folder, and leaves the card's memory to the next."""
    import torch

    monkeypatch.chdir(tmp_path)
    yield
    gc.collect()
    torch.cuda.empty_cache()
