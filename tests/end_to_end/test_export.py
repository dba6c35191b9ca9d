"""A trained solver in use: exported, served, asked, or loaded from MLflow's registry."""

import io
import json
import os
import re
import shutil
import subprocess
import sys
from contextlib import chdir
from dataclasses import replace
from pathlib import Path

import mlflow
import pandas as pd
import pytest
from datasets import load_dataset
from helpers import BIN, DEVICE, change, init_arguments, run_here, sets
from openai import OpenAI
from safetensors.torch import load_file
from tiny import save_random_model
from transformers import pipeline

from coevo_core.conversations import as_question, turns_in
from coevo_core.errors import InputError
from coevo_core.export.template import as_messages
from flows.cli import main
from flows.mlflow.mirror import mirror
from flows.pipeline import Pipeline
from flows.results.rounds import Results
from flows.workspace import Params
from flows.workspace.servers import await_health, free_port, tracking_uri

slow = pytest.mark.slow
LEARNING = ("train_solver.learning_rate=0.05", "eval.validation=word_problems_validation")
TASKS = """
from coevo_core.prompting import Blank, Prompt
from coevo_core.task.named import NamedTask

class Led(NamedTask):
    def prompt(self, question):
        form = (Blank("Label:", ("a", "e")),)
        return Prompt("Sort {{ it }}.", f"Text: {question}", (("Text: x", "Label: y"),), form)

class InParts(NamedTask):
    def prompt(self, question):
        form = (Blank("<a>", ("e", "i", "o")), Blank("</a><b>", ("a", "u")), Blank("</b>", None))
        return Prompt("Fill it in.", question, form=form)

class InSystem(NamedTask):
    def prompt(self, question):
        return Prompt(f"Think of {question}.", "Go on.")

class Varied(NamedTask):
    def prompt(self, question):
        return Prompt("Be brief." if "three" in question else "Be kind.", question)

class Bare(NamedTask):
    pass
"""
CHAT = as_messages(
    [("system", "You are Al."), ("user", "Hi"), ("assistant", "Yes?"), ("user", "Go")]
)


@pytest.fixture(scope="module")
def finished(tmp_path_factory, playing_model):
    with chdir(tmp_path_factory.mktemp("runs")):
        assert main(init_arguments("run", playing_model, *LEARNING)) == 0
        run_here()
        return Path.cwd()


@pytest.fixture
def run(finished, isolated):
    os.chdir(shutil.copytree(finished, "run"))


@pytest.fixture
def own_task(cli):
    """Starts a workspace on one of `TASKS`, with a random model, which every token steers."""

    def start(name, *more, chat=True):
        base = "chat_base" if chat else "plain_base"  # tokenizers are cached by name
        save_random_model(Path(base).resolve(), chat=chat)
        Path("my_tasks.py").write_text(TASKS)
        Path("given.csv").write_text("question,answer\nSum 1 2,3\nAdd 4 and 4,8\n")
        asked = ["secret one", "secret two <|turn|>", "secret three", CHAT][: 3 + (name == "Bare")]
        rows = ({"question": question, "answer": "x"} for question in asked)
        Path("test.jsonl").write_text("\n".join(map(json.dumps, rows)))
        own = (
            "model.precision=float32",
            f"compute.device={DEVICE}",
            "solver.max_tokens=16",
            "rounds=0",
        )
        job = ["--task", f"my_tasks:{name}", "--data", "given.csv", "--eval", "test.jsonl"]
        cli("init", "w", *job, "--model", base, "--preset", "smoke", *sets(*own, *more))
        run_here()
        cli("export", "../model")
        return Path("../model/README.md").read_text()

    yield start
    sys.modules.pop("my_tasks", None)


def run_card(folder):
    """Runs the card's program, and returns its names."""
    with chdir(folder):
        code = re.search(r"```python\n(.*)```", Path("README.md").read_text(), re.DOTALL)[1]
        exec(code, names := {})
    return names


def greedy(select, round):
    rows = select(f"select question, text from evals where greedy and round = {round}")
    return {row["question"]: row["text"] for row in rows}


def replies(ask, questions):
    return {question: ask(as_messages(turns_in(question))) for question in questions}


def test_an_export_replies_as_its_checkpoint_does(run, cli, select):
    cli("export", "../model", "--round", "latest")
    cli("eval", "--model", "../model", "--replies", "replies.jsonl")
    exported = [json.loads(line)["text"] for line in Path("replies.jsonl").read_text().splitlines()]
    base, trained = (select(f"select text from evals where round = {n}") for n in (0, 1))
    assert exported == [row["text"] for row in trained] != [row["text"] for row in base]

    scored, card = greedy(select, 1), Path("../model/README.md").read_text()
    assert replies(run_card("../model")["ask"], scored) == scored
    assert "after round 1 of `r_zero` with seed 0" in card
    assert "**Inconclusive.**" in card and "replies are the same" in card
    (kept,) = select("select count(distinct text) n from curriculum where kept")
    assert f"Questions that the run made: {kept['n']}." in card


def test_a_refused_export_writes_nothing(run, cli):
    assert "already in use" in cli("export", "rounds", code=2).stderr
    assert "Choose from" in cli("export", "new", "--round", 7, code=2).stderr
    assert "cannot be written" in cli("export", "params.yaml/new", code=2).stderr
    assert "has no adapter" in cli("export", "new", "--round", 0, "--adapter", code=2).stderr
    assert "no question had" in cli("export", "new", "--round", 0, "--questions", code=2).stderr
    assert not [*Path().glob("new"), *Path().glob(".export*")]


def test_an_adapter_alone_replies_as_its_checkpoint_does(run, cli, select):
    cli("export", "../adapter", "--round", 1, "--adapter")
    assert [path.name for path in Path("../adapter").glob("*.safetensors")] == [
        "adapter_model.safetensors"
    ]
    scored = greedy(select, 1)
    assert replies(run_card("../adapter")["ask"], scored) == scored


@slow
def test_the_weights_are_rounded_once_to_the_precision_that_is_asked_for(run, cli):
    for precision in ("base", "bfloat16"):
        cli("export", f"../{precision}", "--round", 1, "--precision", precision)
    whole, half = (load_file(f"../{name}/model.safetensors") for name in ("base", "bfloat16"))
    assert {str(one.dtype) for one in whole.values()} == {"torch.float32"}
    assert all(half[name].equal(one.bfloat16()) for name, one in whole.items())
    assert json.loads(Path("../bfloat16/config.json").read_text())["dtype"] == "bfloat16"
    assert "Rounding to bfloat16 loses" in Path("../bfloat16/README.md").read_text()


@slow
def test_trl_trains_on_the_kept_questions(run, cli, select):
    from trl import GRPOConfig, GRPOTrainer, SFTConfig, SFTTrainer

    cli("export", "../model", "--round", 1)
    cli("export", "../data", "--questions")
    rows, done = (
        load_dataset("../data", name, split="train", cache_dir="cache")
        for name in (None, "completions")
    )
    kept = {row["text"]: row["label"] for row in select("from curriculum where kept")}
    assert {row["prompt"][-1]["content"]: row["answer"] for row in rows} == kept
    assert all(f"\\boxed{{{row['answer']}}}" in row["completion"][0]["content"] for row in done)

    seen, step = [], {"max_steps": 1, "use_cpu": True, "bf16": False, "save_strategy": "no"}
    step |= {"per_device_train_batch_size": 2}

    def reward(completions, answer, **_):
        seen.extend(answer)
        return [0.0] * len(completions)

    group = GRPOConfig(num_generations=2, max_completion_length=4, **step)
    GRPOTrainer("../model", reward, group, rows).train()
    assert seen and set(seen) <= set(kept.values())
    assert SFTTrainer("../model", SFTConfig(**step), train_dataset=done).train().training_loss > 0


@slow
@pytest.mark.parametrize(
    ("task", "chat", "said"),
    [
        ("Led", True, "replies are the same"),
        ("Led", False, "replies are the same"),
        ("InParts", False, "coevo wrote the fixed parts"),
        ("Bare", True, "replies are the same"),
    ],
)
def test_plain_transformers_repeats_any_tasks_replies(own_task, select, task, chat, said):
    card = own_task(task, "solver.instruction=Mind the gap", "solver.stop=[z]", chat=chat)
    scored, program = greedy(select, 0), run_card("../model")
    assert replies(program["ask"], scored) == scored and len({*scored.values()}) > 1
    assert (as_question([*map(tuple, map(dict.values, CHAT))]) in scored) == (task == "Bare")
    assert said in card and "secret" not in card and ("nUser:" in card) != chat
    generate = pipeline("text-generation", program["model"], tokenizer=program["tokenizer"])
    assert generate(CHAT)[0]["generated_text"][-1]["role"] == "assistant"  # passes no tokenizer


@slow
@pytest.mark.parametrize(
    ("task", "said"),
    [("InSystem", "Pass all the messages"), ("Varied", "For 1 of the 3 questions")],
)
def test_the_card_says_when_the_prompt_is_not_one_for_all(own_task, task, said):
    card = own_task(task)
    assert said in card and "secret" not in card and "replies are the same" not in card
    assert isinstance((program := run_card("../model"))["ask"](program["messages"]), str)


@slow
def test_a_run_with_no_test_set_and_no_curriculum_exports_what_it_trained_on(own_task, cli):
    card = own_task("Led", "rounds=1", "eval.datasets=[]", "train_solver.prompts=2")
    assert "**Not tested.**" in card and "## Scores" not in card
    assert "Questions from given.csv: 2." in card and "<the question>" in card
    cli("export", "../data", "--questions")
    rows = map(json.loads, Path("../data/train.jsonl").read_text().splitlines())
    asked = {row["prompt"][-1]["content"]: row["answer"] for row in rows}
    assert asked == {"Text: Sum 1 2": "3", "Text: Add 4 and 4": "8"}


@slow
def test_an_openai_compatible_server_gives_the_scored_replies(own_task, cli, select):
    card = own_task("Led", "rounds=1", "control=random_reward", LEARNING[0])
    model, port, scored = str(Path("../model").resolve()), free_port(), greedy(select, 1)
    options, lead = map(json.loads, re.findall(r"\n    (.+)", card.partition("## Serving")[2])[:2])
    command = [BIN / "transformers", "serve", model, "--host=127.0.0.1", f"--port={port}"]
    client = OpenAI(base_url=f"http://127.0.0.1:{port}/v1", api_key="none")

    def ask(messages):
        reply = client.chat.completions.create(model=model, messages=messages, **options)
        return lead + reply.choices[0].message.content

    env = os.environ | {"HF_HUB_OFFLINE": "1"}
    with subprocess.Popen([*command, "--device=cpu"], env=env) as server:
        try:
            await_health(f"http://127.0.0.1:{port}/health", "transformers", server)
            assert replies(ask, scored) == scored != greedy(select, 0)
        finally:
            server.kill()


@slow
def test_an_adapter_on_a_quantized_base_is_loaded_on_one(own_task, cli, select):
    pytest.importorskip("bitsandbytes")
    card = own_task("Led", "rounds=1", "model.quantization=4bit", "control=random_reward")
    scored = greedy(select, 1)
    assert "4bit copy" in card and replies(run_card("../model")["ask"], scored) == scored
    cli("export", "../adapter", "--adapter")
    assert run_card("../adapter")["base"].is_loaded_in_4bit


def pipe(monkeypatch, raw, is_terminal=False):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(raw), "utf-8"))
    sys.stdin.isatty = lambda: is_terminal


def test_ask_gives_both_models_scored_replies(run, cli, select, monkeypatch):
    base, trained = greedy(select, 0), greedy(select, 1)
    rows = json.loads(cli("ask", *base, "--round", 1, "--format", "json").stdout)
    for side, scored in (("base", base), ("trained", trained)):
        assert {row["question"]: row[side]["reply"] for row in rows} == scored
    assert base != trained

    pipe(monkeypatch, "\r\n\r\n".join(base).encode("utf-8-sig"))
    assert json.loads(cli("ask", "--round", 1, "--format", "json").stdout) == rows


def test_ask_loads_once_and_shows_no_control_character(run, cli, monkeypatch):
    from coevo_core.prompting import Prompter
    from coevo_core.sampling import transformers_sampler

    loads, load = [], transformers_sampler.load_backbone
    monkeypatch.setattr(
        transformers_sampler, "load_backbone", lambda *a: loads.append(a) or load(*a)
    )
    monkeypatch.setattr(Prompter, "decode", lambda *_: "\x1b[2J\x9b\\boxed{\x07}")
    for format in ("table", "json"):
        pipe(monkeypatch, b"Sum 1 2\n\nSum \x1b 4\n", is_terminal=True)
        shown = cli("ask", "--round", 1, "--format", format).stdout
        assert shown.count("[2J") == 4 and shown.replace("\n", "").isprintable()
    assert len(loads) == 2


def test_ask_refuses_what_it_cannot_use(run, cli, monkeypatch):
    for raw, cause in ((b" \n", "no question"), (b"?" * 1_000_001, "bytes"), (b"a\0b", "not text")):
        pipe(monkeypatch, raw)
        assert cause in cli("ask", code=2).stderr
    assert "not UTF-8" in cli("ask", "\udcff", code=2).stderr
    assert "is the base model" in cli("ask", "?", "--round", 0, code=2).stderr
    assert "eval.context" in cli("ask", "?", "--round", 1, "--passage", "P", code=2).stderr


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
