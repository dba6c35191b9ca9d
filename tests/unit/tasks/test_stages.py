"""Single stages, run in this process through the command that DVC calls."""

import json
import os
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pyarrow.parquet as pq
import pytest
import torch
from helpers import change, init_arguments, outputs
from tiny import save_playing_model

from coevo_core.recipe.curriculum import Generate
from coevo_core.records import Vote
from coevo_core.training.training_log import TrainingLog
from flows.pipeline import Pipeline
from flows.workspace import PARAMS, Params
from tasks import catalog
from tasks.parquet import read_rows, schema_of, write_rows
from tasks.stage import Job


@pytest.fixture
def play(cli):
    def play(until=None):
        for node in Pipeline(Params.read()).nodes:
            if node.name == until:
                return
            if node.stage.name != "track":
                cli(*node.arguments)

    return play


def card(round, role):
    return json.loads(Path(f"rounds/{round}/{role}/coevo.json").read_text())


@pytest.mark.parametrize("method", ["lora", pytest.param("full", marks=pytest.mark.slow)])
def test_each_round_starts_from_the_last_ones_weights(cli, play, select, playing_model, method):
    # The paper's form pays most poor questions the same 0, so a small batch may teach nothing.
    chosen = ("rounds=2", "reward.form=code", f"tuning.method={method}")
    cli(*init_arguments("w", playing_model, *chosen))
    play()
    base = card(1, "solver")["parent"]
    for role in ("challenger", "solver"):
        assert card(1, role)["parent"] == base
        assert card(2, role)["parent"] == card(1, role)["hash"] != card(2, role)["hash"]
    solvers = [base, card(1, "solver")["hash"], card(2, "solver")["hash"]]
    challengers = [card(round, "challenger")["hash"] for round in (1, 2)]
    for table, expected in (
        ("evals", solvers),
        ("attempts", solvers[:2]),
        ("questions", challengers),
    ):
        rows = select(f"select distinct round, weights from {table} order by round")
        assert [row["weights"] for row in rows] == expected
    steps = select("select * from steps")
    assert len(steps) == 4
    assert all(step["grad_norm"] > 1e-3 and step["sampler_gap"] < 1e-4 for step in steps)
    assert select("select count(*) n from questions join curriculum using (question_id)") == [
        {"n": 32}
    ]
    unkept = "from rollouts anti join (from curriculum where kept) using (question_id, label)"
    assert not select(f"{unkept} where role = 'solver'")


@pytest.mark.slow
def test_a_model_with_no_chat_template_plays_a_round(cli, play, select, tmp_path):
    save_playing_model(tmp_path / "base", chat=False)
    cli(*init_arguments("w", "base"))
    play()
    assert Params.read().recipe.settings.model.name == "../base"
    for table in ("attempts", "evals", "rollouts"):
        rows = select(f"select text, truncated from {table}")
        assert not any("\nUser:" in row["text"] for row in rows)
        assert sum(row["truncated"] for row in rows) < len(rows) / 2


def test_a_roles_stop_string_holds_in_sampling_training_and_evaluation(
    cli, play, select, playing_model
):
    cli(*init_arguments("w", playing_model, "solver.stop=."))
    play()
    for rows in ("attempts", "evals", "rollouts where role = 'solver'"):
        texts = [row["text"] for row in select(f"select text from {rows}")]
        assert any(text.endswith("}") for text in texts)
        assert not any("." in text for text in texts)


def test_shards_lose_no_question_and_early_votes_are_marked_but_pay_no_challenger(
    cli, play, select, playing_model, monkeypatch
):
    chosen = ("solve.stopping=decided", "filter.high=1", "compute.shard_size=12")
    cli(*init_arguments("w", playing_model, *chosen))
    play(until="train_solver_1")
    ids = [row["question_id"] for row in select("from curriculum")]
    assert ids == [f"r1-q{number:06}" for number in range(16)]
    assert not select("from questions anti join votes using (question_id) where problem is null")
    votes = select("from votes")
    assert {vote["stopped_early"] for vote in votes} == {True, False}
    assert all(vote["stopped_early"] == (vote["samples"] < 6) for vote in votes)
    paid = select("select parts['agreement'] * 6 n from rollouts where n is not null")
    assert paid and all(row["n"] == pytest.approx(round(row["n"])) for row in paid)
    assert "filter" in Pipeline(Params.read()).find("solve", 1).params


def test_keeping_too_little_stops_with_counts_and_remedies(cli, play, select, random_model):
    cli(*init_arguments("w", random_model, "prompts.style=paper"))
    play(until="train_solver_1")
    error = cli("stage", "train_solver", "--round", 1, code=2).stderr
    assert "the filter kept 0 of 16 questions, and a batch needs 2" in error
    assert "truncated: raise challenger.max_tokens" in error
    rejected = "from questions join curriculum using (question_id) where reason = problem"
    assert len(select(rejected)) == 16
    assert pq.read_schema("rounds/1/votes.parquet") == schema_of(Vote)


def test_missing_or_altered_weights_are_never_the_base_model(cli, play, playing_model):
    cli(*init_arguments("w", playing_model))
    play(until="generate_1")
    Path("rounds/1/challenger/adapter_model.safetensors").unlink()
    assert "changed after training" in cli("stage", "generate", "--round", 1, code=1).stderr
    shutil.rmtree("rounds/1/challenger")
    assert "needs rounds/1/challenger" in cli("stage", "generate", "--round", 1, code=2).stderr
    assert not Path("rounds/1/questions.parquet").exists()


def test_an_interrupted_stage_resumes_only_with_the_same_inputs(
    cli, play, playing_model, monkeypatch
):
    cli(*init_arguments("w", playing_model, "train_challenger.batches=2"))
    play(until="train_challenger_1")
    train, save = ("stage", "train_challenger", "--round", 1), TrainingLog.save

    def save_and_stop(journal, checkpoint):
        save(journal, checkpoint)
        raise KeyboardInterrupt

    def interrupted():
        with monkeypatch.context() as patch:
            patch.setattr(TrainingLog, "save", save_and_stop)
            cli(*train, code=130)

    interrupted()
    assert not Path("rounds/1").exists()
    assert "resuming after step 1\n1/2 steps\n" in cli(*train).stderr
    cli("stage", "generate", "--round", 1)  # which prunes the finished stage's checkpoints
    interrupted()
    change("train_challenger.learning_rate=0.002")
    assert "resuming" not in cli(*train).stderr
    published = outputs(Path())
    assert "resuming after step 2" in cli(*train).stderr  # as if killed before DVC recorded it
    assert outputs(Path()) == published
    cli("stage", "generate", "--round", 1)
    assert [path.name for path in Path(".coevo/work").iterdir()] == ["generate-1"]


def test_an_interrupted_sampling_stage_keeps_its_whole_shards(
    cli, play, playing_model, monkeypatch
):
    cli(*init_arguments("w", playing_model, "compute.shard_size=4"))
    play(until="verify_1")
    unbroken, write, written = outputs(Path()), Generate.play, []

    def write_or_stop(phase, run, items, seed, first):
        written.append(first)
        if len(written) == 4:
            raise KeyboardInterrupt
        return write(phase, run, items, seed, first)

    monkeypatch.setattr(Generate, "play", write_or_stop)
    cli("stage", "generate", "--round", 1, code=130)
    next(Path(".coevo/work").rglob("4-8-questions.parquet")).write_text("damaged")
    assert "3/4 shards" in cli("stage", "generate", "--round", 1).stderr
    assert written == [0, 4, 8, 12, 4, 12]
    assert outputs(Path()) == unbroken


@pytest.mark.parametrize(
    ("fail", "message"),
    [
        (lambda: torch.empty(2**60, dtype=torch.uint8), "Lower compute.sample_batch"),
        (lambda: Path("/dev/full").write_text("x"), "the disk is full"),
        (lambda: torch.save(torch.zeros(10**5), "/dev/full"), "the disk is full"),
    ],
)
@pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full")
def test_a_machines_limit_is_named(cli, play, random_model, monkeypatch, fail, message):
    cli(*init_arguments("w", random_model))
    play(until="evaluate_0")
    failing = replace(catalog.EVALUATE, run=lambda job: fail())
    monkeypatch.setattr(catalog, "EVALUATE", failing)
    assert message in cli("stage", "evaluate", "--round", 0, code=1).stderr


def test_settings_edited_in_mid_stage_do_not_get_its_outputs(cli, play, playing_model, monkeypatch):
    cli(*init_arguments("w", playing_model))
    play(until="evaluate_0")
    evaluate = catalog.EVALUATE

    def edit_meanwhile(job):
        evaluate.run(job)
        PARAMS.write_text(Params.read(["eval.limit=2"]).text)

    monkeypatch.setattr(catalog, "EVALUATE", replace(evaluate, run=edit_meanwhile))
    assert "'eval' in params.yaml changed" in cli("stage", "evaluate", "--round", 0, code=1).stderr
    assert not Path("rounds/0/evals.parquet").exists()


def test_a_stage_cannot_read_a_setting_that_it_does_not_declare():
    pipeline = Pipeline(Params.from_text("seed: 3"))
    job = Job(pipeline.find("generate", 1).stage, 1, pipeline.recipe)
    assert job.recipe.settings.seed == 3
    assert not hasattr(job.recipe.settings, "filter")


def test_light_stages_never_import_torch(cli, play, playing_model):
    cli(*init_arguments("w", playing_model))
    play()
    nodes = [node for node in Pipeline(Params.read()).nodes if node.stage.name != "track"]
    light = [node.arguments for node in nodes if not node.stage.accelerator]
    script = (
        "import sys; from flows.cli import main\n"
        f"codes = [main(arguments) for arguments in {light}]\n"
        "print(codes, [name for name in ('torch', 'prefect') if name in sys.modules])"
    )
    result = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, env=os.environ
    )
    assert result.stdout == "[0, 0, 0, 0, 0, 0] []\n", result.stderr


@pytest.mark.parametrize("row_group", [1, 4096])
def test_records_come_back_as_they_were_written(monkeypatch, row_group):
    monkeypatch.setattr("tasks.parquet.ROW_GROUP", row_group)
    votes = [Vote(1, "a", None, 0.0, 2, 2, False, 0), Vote(1, "b", "007", 1.0, 2, 0, False, 0)]
    write_rows(Path("votes.parquet"), Vote, votes, {})
    assert list(read_rows(Path("votes.parquet"), Vote)) == votes
