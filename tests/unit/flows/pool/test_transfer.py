"""What travels between the flow and a worker, here with a folder as the DVC remote."""

import shutil
import sys
from dataclasses import asdict
from pathlib import Path

import pytest
from dvc.config import Config
from helpers import change, init_arguments, shell

from coevo_core.errors import InputError, RunError
from coevo_core.training.training_log import SEAL
from flows.dvc import staleness
from flows.pipeline import Pipeline
from flows.pool.inputs import Inputs
from flows.pool.protocol import CHECKPOINT, RESULT, Request, timeout_seconds
from flows.pool.remote import MissingObject, Remote, RemoteError, files_in, within
from flows.pool.replica import Replica
from flows.pool.transfer import Transfer, clear_scratch
from flows.workspace import Params

RECIPE = """
from pathlib import Path

from coevo.extend import RZero
from travels_words import WORD

class Own(RZero):
    hint = WORD + Path("hint.txt").read_text()
"""


def add_remote(name, level="repo", default=False, **options):
    with Config(".dvc").edit(level) as config:
        config["remote"][name] = options
        config["core"].update({"remote": name} if default else {})


def transfer_of(cli, stage):
    cli("stage", "check", "--round=0")
    pipeline = Pipeline(Params.read())
    return Transfer(pipeline, pipeline.find(stage, 0))


def test_a_stage_runs_without_the_workspace_its_model_or_its_recipe(cli, random_model, tmp_path):
    shutil.copytree(random_model, "home/model")
    cli(*init_arguments("home/w", "home/model"))
    Path("travels.py").write_text(RECIPE)
    Path("travels_words.py").write_text("WORD = 'a'")
    for name in ("hint.txt", ".env", "report.html"):
        Path(name).write_text("b")
    add_remote("store", default=True, url=str(tmp_path / "store"))
    sys.path.append(str(Path.cwd()))
    change("recipe=travels:Own")
    transfer, folder = transfer_of(cli, "pin_model"), tmp_path / "worker"
    request = transfer.request(None, "", 60)
    sent = Remote.of_workspace().get_json(request.inputs)["files"]
    assert "../model/config.json" in sent and not {".env", "report.html"} & set(sent)

    (tmp_path / "home").rename(tmp_path / "hidden")
    folder.mkdir()
    arguments = [request.model_dump_json(), str(folder)]
    shell("python", "-m", "flows.pool.replica", *arguments, cwd=folder)
    (tmp_path / "hidden").rename(tmp_path / "home")

    key = (folder / RESULT).read_text()
    change("model.precision=bfloat16")
    with pytest.raises(RunError, match="changed while pin_model ran"):
        transfer.receive(key, None)
    change("model.precision=float32")
    transfer.receive(key, None)
    received = Path("rounds/model.json").read_bytes()
    cli("stage", "pin_model", "--round=0")
    assert received == Path("rounds/model.json").read_bytes()
    staleness.record(transfer.node)
    clear_scratch(transfer.node)
    assert not files_in(tmp_path / "store/coevo-pool")


def test_a_worker_names_what_it_lacks(cli, random_model, tmp_path):
    model = shutil.copytree(random_model, tmp_path / "model")
    cli(*init_arguments("w", model))
    request = transfer_of(cli, "pin_model").request(None, "", 60)
    assert request.remote == {"url": str(Path(".dvc/cache").resolve())}
    remote = Remote.of_workspace()
    older = remote.put_json(remote.get_json(request.inputs) | {"code": "other"}, "area")
    with pytest.raises(InputError, match="another version of coevo"):
        Replica(request.model_copy(update={"inputs": older}), tmp_path / "a").run()
    shutil.rmtree(model)
    with pytest.raises(InputError, match=f"has no {model}. Put it there"):
        Replica(request, tmp_path / "b").run()
    shutil.rmtree(tmp_path / "w/.dvc")
    with pytest.raises(InputError, match=r"cannot read its inputs.*dvc remote add"):
        Replica(request, tmp_path / "c")


def test_only_the_newest_checkpoint_stays_and_it_outlives_the_flow(cli, random_model):
    cli(*init_arguments("w", random_model))
    transfer, remote = transfer_of(cli, "pin_model"), Remote.of_workspace()
    old, new = (remote.put_json({}, f"scratch/{name}") for name in ("old", "new"))
    for key in (old, new, new):
        transfer.keep_checkpoint(key)
    assert transfer_of(cli, "pin_model").request(None, "", 60).kept == [new]
    assert remote.get_json(new) == {}
    with pytest.raises(MissingObject):
        remote.get_json(old)


def test_credentials_stay_on_their_machine():
    Path(".dvc").mkdir()
    add_remote("other", default=True, url="/elsewhere")
    url = "https://name:secret1@127.0.0.1/store?token=secret2"
    add_remote("pool", "local", url=url, auth="custom", custom_auth_header="X", password="secret3")
    remote = Remote.of_workspace()
    assert remote.address == {"url": "https://127.0.0.1/store", "auth": "custom"}
    assert Remote.at(remote.address, Path.cwd())._options["password"] == "secret3"
    with pytest.raises(RemoteError, match="'password'"):
        Remote.at(remote.address, Path("absent"))
    with pytest.raises(RemoteError) as caught, remote._explained():
        raise ValueError(f"{url} refused secret3")
    assert "refused" in str(caught.value) and "secret" not in str(caught.value)


def test_a_damaged_object_is_never_taken():
    remote = Remote({"url": str(Path("store").resolve())})
    Path("store", key := remote.put_json([1], "area")).write_text("[2]")
    with pytest.raises(MissingObject, match="is damaged"):
        remote.get(key, Path("out/file"))
    assert not files_in(Path("out"))
    assert within(Path("out"), "../../file") == Path("out/file")


def test_the_timeout_is_checked(monkeypatch):
    monkeypatch.setenv("COEVO_POOL_TIMEOUT", "1m")
    with pytest.raises(InputError, match="whole seconds"):
        timeout_seconds()


@pytest.mark.parametrize("layout", ["", "sharded"])
def test_a_worker_uploads_a_checkpoint_of_either_layout_to_the_same_place(tmp_path, layout):
    remote, work = Remote({"url": str(tmp_path / "remote")}), tmp_path / "work"
    inputs = remote.put_json(asdict(Inputs({}, [], "", str(work), "scratch")), "scratch")
    asked = {"stage": "train_solver", "round": 1, "shard": None, "workspace": str(tmp_path)}
    asked |= {"remote": remote.address, "inputs": inputs, "kept": [], "flow_run": "", "timeout": 10}
    replica, seal = Replica(Request(**asked), tmp_path), Path(layout, "checkpoint-3", SEAL)
    (work / seal).parent.mkdir(parents=True)
    (work / seal).write_text("whole")
    (checkpoint,) = replica._sealed()
    replica._upload_checkpoint(checkpoint)
    remote.get_folder((tmp_path / CHECKPOINT).read_text(), tmp_path / "another")
    assert (tmp_path / "another" / seal).read_text() == "whole"
