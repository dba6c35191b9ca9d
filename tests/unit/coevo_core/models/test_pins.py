"""Teachers, judges and encoders stay at the revision that a workspace first used."""

import shutil
from pathlib import Path

import pytest
from huggingface_hub import constants

from coevo_core.errors import InputError
from coevo_core.models.pins import PINS, pinned


def test_a_hub_model_stays_at_its_commit_when_main_moves(monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(Path("hub").resolve()))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)

    def publish(commit):
        files = {f"snapshots/{commit}/config.json": "{}", "refs/main": commit}
        for name, text in files.items():
            (path := Path("hub/models--a--b", name)).parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text)

    publish("1" * 40)
    assert pinned("teacher.model", "a/b").hub_revision == "1" * 40 and not PINS.exists()
    pinned("teacher.model", "a/b", record=True)
    publish("2" * 40)
    model = pinned("judge.model", "a/b", "bfloat16", record=True)
    assert (model.hub_revision, model.precision) == ("1" * 40, "bfloat16")
    PINS.unlink()
    assert pinned("teacher.model", "a/b").hub_revision == "2" * 40


@pytest.mark.parametrize("file", ["config.json", "1_Pooling/config.json"])
def test_a_changed_folder_is_refused_until_it_is_put_back(random_model, file):
    shutil.copytree(random_model, "own")
    Path("own/1_Pooling").mkdir()
    Path("own/1_Pooling/config.json").write_text("{}")
    first, text = pinned("embeddings.model", "own", record=True), Path("own", file).read_text()
    Path("own", file).write_text(text + "\n")
    with pytest.raises(InputError, match=r"embeddings\.model: the files in own have changed"):
        pinned("embeddings.model", "own")
    Path("own", file).write_text(text)
    assert pinned("embeddings.model", "own") == first


@pytest.mark.parametrize("text", ["", "<<<<<<< ours", '{"models": {"a": 1}}', "[" * 9999])
def test_a_damaged_file_is_named(text):
    PINS.write_text(text)
    with pytest.raises(InputError, match=r"models\.lock is damaged"):
        pinned("teacher.model", "a")
