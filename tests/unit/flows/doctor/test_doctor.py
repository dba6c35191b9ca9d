import json
import socket
from importlib import metadata
from pathlib import Path
from types import SimpleNamespace

import pytest
from helpers import init_arguments, sets
from transformers import Trainer

from coevo_core.models.source import pin
from coevo_core.sampling.transformers_sampler import TransformersSampler
from flows.doctor.rehearsal import rehearse
from flows.workspace import Params


@pytest.fixture
def doctor(cli, playing_model):
    cli(*init_arguments("w", playing_model))

    def doctor(*arguments, code):
        rows = json.loads(cli("doctor", *arguments, "--format", "json", code=code).stdout)
        return {row["check"]: row["found"] for row in rows if (row["status"] == "ok") != code}

    return doctor


def test_a_sound_machine_passes(doctor):
    assert doctor(code=0)["device"] == "cpu, in float32"


def test_every_fault_is_listed_with_its_remedy(doctor, monkeypatch):
    real = metadata.version
    monkeypatch.setattr(metadata, "version", lambda name: "0.1" if name == "trl" else real(name))
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(total=1000))
    monkeypatch.setattr("shutil.disk_usage", lambda _: SimpleNamespace(free=1000))
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"http://me:secret@127.0.0.1:{closed.getsockname()[1]}"
        monkeypatch.setenv("MLFLOW_TRACKING_URI", address)
        changes = sets("tuning.method=full", "compute.vllm_gpus=64")
        faults = doctor("--rehearse", *changes, code=1)
    remedies = {
        "versions": "trl is 0.1; pip install 'trl==",
        "device": "take it out of compute.vllm_gpus",
        "memory": "would fit with a smaller model",
        "disk": "lower rounds",
        "mlflow": "start it, or unset",
    }
    assert faults.keys() == remedies.keys()
    assert all(remedies[check] in found for check, found in faults.items())
    assert "secret" not in str(faults)
    assert "absent.csv" in doctor(*sets("eval.datasets=absent.csv"), code=1)["data"]


def test_a_rehearsal_tells_a_current_sampler_from_a_stale_one(doctor, monkeypatch):
    recipe = Params.read().recipe
    base = pin(recipe.settings.model, "float32")
    logged = []
    monkeypatch.setattr(Trainer, "log", lambda _, logs, *rest: logged.append(logs))
    figures = rehearse(recipe, base, "solver")
    assert figures["gap"] < 1e-5 < figures["stale_gap"]
    assert logged[0]["kl"] < 1e-6  # a false reference for the filler can overflow the gradient

    sample, first = TransformersSampler.sample, []

    def stale(*arguments):
        first.extend([] if first else sample(*arguments))
        return [
            group[: request.samples] for group, request in zip(first, arguments[2], strict=False)
        ]

    monkeypatch.setattr(TransformersSampler, "sample", stale)
    figures = rehearse(recipe, base, "solver")
    assert figures["gap"] == figures["stale_gap"]


@pytest.mark.slow
def test_both_roles_are_rehearsed_and_nothing_is_left(doctor):
    before = sorted(Path().iterdir())
    found = doctor("--rehearse", code=0)
    assert "GB" in found["challenger's update"]
    assert "hours" in found["projected time"]
    assert sorted(Path().iterdir()) == before


def test_a_pool_leaves_the_device_to_its_workers_and_processes_add_up(doctor, cli, monkeypatch):
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(total=3e8))
    assert "at least" in doctor(code=0)["memory"]
    crowded = sets("compute.processes=64")
    assert "compute.processes=1" in doctor(*crowded, code=1)["memory"]
    pooled = [*crowded, *sets("compute.pool=cuda", "compute.device=cuda")]
    assert "on a worker" in doctor(*pooled, code=0)["device"]
    assert "on a worker" in cli("doctor", "--rehearse", *pooled, code=2).stderr
