"""Whole runs that start from an adapter, from another workspace and from a quantized model."""

import json
import os
import shutil
from pathlib import Path

import mlflow
import pytest
from adapters import save_adapter
from helpers import TINY_RUN, change, planned, run_here, sets

from flows.mlflow.mirror import mirror
from flows.pipeline import Pipeline
from flows.results.rounds import Results
from flows.workspace import Params
from flows.workspace.servers import tracking_uri

pytestmark = pytest.mark.slow
ANY_RECIPE = [one for one in TINY_RUN if one.startswith(("model.", "compute.", "solver.", "eval."))]
TTRL = ("--recipe", "ttrl", *sets("given.source=sums.csv", "eval.seen=[]"))
REPLIES = "select text, weights from evals where greedy and round = {} order by item_id"


@pytest.fixture
def init(cli, tmp_path):
    def init(folder, model, *options, code=0):
        os.chdir(tmp_path)
        own = ("--preset", "smoke", "--model", model, *sets(*ANY_RECIPE))
        return cli("init", folder, *own, *options, code=code)

    return init


def parent(role):
    return json.loads(Path(f"rounds/1/{role}/coevo.json").read_text())["parent"]


def test_a_quantized_run_continues_an_adapter_and_follows_its_move(
    init, cli, select, playing_model, monkeypatch
):
    shutil.copytree(playing_model, "old/model")
    monkeypatch.chdir("old")
    save_adapter("model", scale=0.02)
    refusal = init("w", "old/adapter", *sets("tuning.rank=16"), code=2)
    assert "set tuning.rank=4" in refusal.stderr and not Path("w").exists()
    init("w", "old/adapter", *sets(*TINY_RUN, "model.quantization=4bit"))
    run_here()
    assert parent("solver") == parent("challenger") == select(REPLIES.format(0))[0]["weights"]
    assert all(step["sampler_gap"] < 1e-4 for step in select("from steps"))

    Path("../old").rename("../new")
    change("model.name=../new/adapter")
    assert not [name for name in planned(cli) if name.startswith(("train", "pin", "generate"))]
    rows = select("from evals where greedy and round = 1")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", tracking_uri())
    mirror(Results(Pipeline(Params.read())))
    served = mlflow.pyfunc.load_model("models:/w-solver@latest")
    cli("export", "../out")
    cli("eval", "--model", "../out", "--set", "model.quantization=null", "--replies", "out.jsonl")
    exported = map(json.loads, Path("out.jsonl").read_text().splitlines())
    texts = [row["text"] for row in rows]
    assert [one["reply"] for one in served.predict([row["question"] for row in rows])] == texts
    assert [row["text"] for row in exported if row["greedy"]] == texts


@pytest.mark.parametrize("method", ["lora", "full"])
def test_a_workspace_starts_from_anothers_solver_and_outlives_it(
    init, select, playing_model, method
):
    Path("sums.csv").write_text("question\n" + "".join(f"What is {n} plus 2?\n" for n in range(9)))
    init("first", playing_model, *sets(*TINY_RUN, f"tuning.method={method}", "tuning.rank=2"))
    shutil.copytree(playing_model, "model")
    change("model.name=model")
    assert "no round is finished" in init("second", "first", code=2).stderr
    os.chdir("first")
    run_here()
    before = select(REPLIES.format(1))
    assert "solver of round 1 of first" in init("second", "first", *TTRL).stderr
    shutil.rmtree("../first")
    run_here()
    after = select(REPLIES.format(0))
    assert [row["text"] for row in after] == [row["text"] for row in before]
    assert (parent("solver") == before[0]["weights"]) == (method == "lora")
    assert Params.read().recipe.settings.tuning.rank == (2 if method == "lora" else 16)
