"""Whole runs whose frozen roles are on a server, or in a folder that changes."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest
from chat_server import chat_server, said
from helpers import BIN, change, outputs, planned, r_zero, run_here, sets

from coevo_core.config.roles import Teacher
from coevo_core.config.schema import Prompts
from coevo_core.config.spending import Spending
from coevo_core.models.pins import PINS, read_pins, served
from coevo_core.models.source import BaseModel
from coevo_core.prompting import Prompt
from coevo_core.sampling.protocol import GREEDY
from coevo_core.sampling.server_account import spent
from flows.workspace.servers import await_health, free_port
from tasks.served import load_served

pytestmark = pytest.mark.slow
TINY = ("model.precision=float32", "compute.device=cpu", "solver.max_tokens=8", "eval.limit=2")
TINY += ("rounds=1", "eval.validation=[]", "eval.samples=0")


def init(cli, folder, recipe, model, *assignments):
    own = sets(f"model.name={model}", *TINY, *assignments)
    cli("init", folder, "--recipe", recipe, "--preset", "smoke", *own)
    os.chdir(folder)


def teach(body):
    asked, seed = body["messages"][-1]["content"], body["seed"]
    if "Criterion:" in asked:
        return said("Yes")
    if "True final answer" in asked:
        return said(f"<score>{(2, 9)[seed % 2]}</score>")
    if "Write a new problem" in asked:
        return said(f"<question>\nWhat is {seed % 997} plus {seed % 991} in all?\n</question>")
    return said("It is \\boxed{7}.")


def test_a_run_stops_at_its_cap_goes_on_and_pays_nothing_twice(
    cli, select, random_model, tmp_path, capsys
):
    with chat_server(teach) as server:
        own = ["teacher.model=big", f"teacher.server={server.url}", "reward.teacher_grades=true"]
        own += ["eval.judge_model=big", f"eval.judge_server={server.url}", "reward.variants=1"]
        own += ["eval.datasets=[rubric_tasks]", "spending.max_tokens=1200"]
        init(cli, tmp_path / "run", "socratic_zero", random_model, *own)
        with pytest.raises(AssertionError):
            run_here()
        told = capsys.readouterr().err
        assert "passes spending.max_tokens (1,200)" in told and "spent so far on big" in told
        waiting, asked = planned(cli), len(server.seen)
        assert waiting[0] == "generate_1"  # two stages have spent before it
        money = ("max_tokens=null", "max_cost=1", "input_price=1", "output_price=2")
        change(*(f"spending.{one}" for one in money))
        assert planned(cli) == waiting
        run_here()
        assert len({str(body) for body in server.seen}) == len(server.seen) > asked
        assert f"{len(server.seen)} requests" in spent(Spending())
        assert select("select distinct weights from questions") == [{"weights": "hosted:big"}]
        assert select("from evals where correct") and select("from curriculum where kept")
        finished, asked = outputs(Path()), len(server.seen)

        shared = f"spending.ledger={Path(Spending().ledger).resolve()}"
        init(cli, tmp_path / "again", "socratic_zero", random_model, *own, shared)
        run_here()
        assert (outputs(Path()), len(server.seen)) == (finished, asked)
        audit = ("audit", "--model=other", f"--server={server.url}")
        assert "passes spending" in cli(*audit, *sets("spending.max_tokens=0"), code=2).stderr
        assert "on other" in cli(*audit, *sets("spending.max_tokens=null")).stderr
        assert select("select distinct auditor, answer from audits") == [
            {"auditor": "other", "answer": "7"}
        ]


def test_a_judge_is_pinned_by_the_first_stage_and_refused_once_it_changes(
    cli, random_model, tmp_path
):
    judge = shutil.copytree(random_model, tmp_path / "judge")
    own = (f"eval.judge_model={judge}", "eval.datasets=[rubric_tasks]", "rounds=0")
    init(cli, tmp_path / "run", "r_zero", random_model, *own)
    run_here()
    assert [*read_pins().models] == [str(judge)]
    (judge / "config.json").write_text((judge / "config.json").read_text() + "\n")
    assert "have changed" in cli("run", *sets("eval.limit=1"), code=2).stderr
    shutil.rmtree(".coevo/work")  # or its finished shards would need no judge
    assert "have changed" in cli("stage", "evaluate", "--round=0", code=2).stderr
    PINS.unlink()
    assert not planned(cli)


def test_a_real_server_says_the_same_through_both_of_its_apis(random_model):
    port, name = free_port(), str(random_model)
    command = [BIN / "transformers", "serve", name, "--host=127.0.0.1", f"--port={port}"]
    command += ["--dtype=float32", "--device=cpu"]
    url, base = f"http://127.0.0.1:{port}/v1", BaseModel(name, "", "float32")

    def ask(api):
        own = Teacher(model=name, server=url, api=api, max_tokens=6)
        policy = load_served(r_zero(), base, "teacher", own, Prompts(), in_run=True)
        (reply,) = policy.sample([Prompt("Add.", "1 + 2?")], 1, GREEDY, 0)[0]
        return reply.text.strip("\ufffd \n"), served(url, name).api

    with subprocess.Popen(command, env=os.environ | {"HF_HUB_OFFLINE": "1"}, text=True) as server:
        try:
            await_health(f"http://127.0.0.1:{port}/health", "transformers", server)
            (text, first), by_chat = ask("auto"), ask("chat")
        finally:
            server.terminate()
    assert text and first == "completions" and by_chat == (text, "chat")
    assert [ask("completions")[0], ask("chat")[0]] == [text] * 2  # with the server gone
    assert "3 requests" in spent(Spending()) and "estimate" not in spent(Spending())
