"""A trained solver away from its workspace: exported, or loaded from MLflow's registry."""

import json
import os
import re
import shutil
from contextlib import chdir
from dataclasses import replace
from pathlib import Path

import mlflow
import pandas as pd
import pytest
from helpers import change, init_arguments, make_models, run_here
from tiny import CHAT_TEMPLATE, save_random_model
from transformers import AutoModelForCausalLM, AutoTokenizer

from coevo_core.config.roles import Role
from coevo_core.config.schema import Prompts
from coevo_core.errors import InputError
from coevo_core.export import save_merged
from coevo_core.prompting import Prompt
from flows.cli import main
from flows.mlflow.mirror import mirror
from flows.pipeline import Pipeline
from flows.results.rounds import Results
from flows.workspace import Params
from flows.workspace.servers import tracking_uri

DATED = "{{ strftime_now('%d %b %Y') }}" + CHAT_TEMPLATE
LEARNING = ("train_solver.learning_rate=0.01", "eval.validation=word_problems_validation")


@pytest.fixture(scope="module")
def finished(tmp_path_factory, playing_model):
    with chdir(tmp_path_factory.mktemp("runs")):
        assert main(init_arguments("run", playing_model, *LEARNING)) == 0
        run_here()
        return Path.cwd()


@pytest.fixture
def run(finished, isolated):
    os.chdir(shutil.copytree(finished, "run"))


def test_an_export_replies_as_its_checkpoint_does(run, cli, select, capsys):
    cli("export", "../model", "--round", "latest")
    cli("eval", "--model", "../model", "--replies", "replies.jsonl")
    exported = [json.loads(line)["text"] for line in Path("replies.jsonl").read_text().splitlines()]
    base, trained = (select(f"select text from evals where round = {n}") for n in (0, 1))
    assert exported == [row["text"] for row in trained] != [row["text"] for row in base]

    card = Path("../model/README.md").read_text()
    assert "after round 1 of `r_zero` with seed 0" in card
    assert "inconclusive" in card
    with chdir("../model"):
        exec(re.search(r"```python\n(.*)```", card, re.DOTALL)[1], {})
    assert "\\boxed{" in capsys.readouterr().out


def test_a_refused_export_writes_nothing(run, cli):
    assert "already in use" in cli("export", "rounds", code=2).stderr
    assert "Choose from" in cli("export", "new", "--round", 7, code=2).stderr
    assert "cannot be written" in cli("export", "params.yaml/new", code=2).stderr
    assert not [*Path().glob("new"), *Path().glob(".export*")]


@pytest.mark.parametrize("template", [None, CHAT_TEMPLATE, DATED], ids=["plain", "chat", "dated"])
def test_an_exports_chat_template_gives_the_prompts_that_were_trained_on(tmp_path, template):
    save_random_model(tmp_path / "base", chat=bool(template))
    if template:
        (tmp_path / "base/chat_template.jinja").write_text(template)
    models = make_models(tmp_path / "base", prompts=Prompts())
    save_merged(models.base, models.weights["solver"], models.prompter, Role(), tmp_path / "out")
    prompt = Prompt("Be brief.", "What is 7 times 12?")
    messages = [{"role": role, "content": text} for role, text in prompt.turns()]
    tokenizer = AutoTokenizer.from_pretrained(tmp_path / "out")
    encoded = tokenizer.apply_chat_template(messages, add_generation_prompt=True)
    assert encoded["input_ids"] == models.prompter.encode(prompt)
    assert ("26 Jul 2024" in tokenizer.decode(encoded["input_ids"])) == (template == DATED)
    ends = AutoModelForCausalLM.from_pretrained(tmp_path / "out").generation_config.eos_token_id
    assert set(ends) == models.prompter.end_tokens


def test_mlflows_aliases_answer_questions_as_their_rounds_do(run, select, monkeypatch, caplog):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", tracking_uri())
    client, results = mlflow.MlflowClient(), Results(Pipeline(Params.read()))

    results.scores = [replace(row, change=float(row.round)) for row in results.scores]
    mirror(results)
    for weights in Path("rounds/1").glob("*/*.safetensors"):
        assert any(map(weights.samefile, Path(".coevo/mlflow-artifacts").rglob(weights.name)))
    rows = select("from evals where greedy and round = 1")
    expected = [{"reply": row["text"], "answer": row["answer"]} for row in rows]
    for alias in ("best", "latest"):
        model = mlflow.pyfunc.load_model(f"models:/run-solver@{alias}")
        assert model.predict(pd.DataFrame(rows)) == expected
        assert model.predict(rows[0]["question"]) == expected[:1]
    with pytest.raises(InputError, match="column `question`"):
        model.predict({"text": "?"})

    change("eval.validation=[]")
    run_here()
    mirror(Results(Pipeline(Params.read())))
    assert not client.get_registered_model("run-solver").aliases
    assert "MLflow was not updated" not in caplog.text
