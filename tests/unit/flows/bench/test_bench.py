"""The benchmark's method. No test here asserts a speed."""

import json
from dataclasses import replace
from pathlib import Path

import pytest
from helpers import TINY_RUN, needs_bwrap, sets

from coevo_core.errors import RunError
from flows.bench import ours, peers, trials
from flows.bench.race import best_batch, race
from flows.bench.trials import Measured
from flows.bench.workloads import WORKLOADS, Outcome, Trial
from flows.cli.commands.benchmarking import _trials


@pytest.fixture
def trial(playing_model):
    return _trials([f"model.name={playing_model}", *TINY_RUN], shrink=32)


def test_both_sides_do_the_same_work(trial):
    for name in ("vote", "grpo_step"):
        sent = Trial.from_json(replace(trial[name], sample_batch=5, train_batch=4).to_json())
        mine, theirs = (getattr(side, sent.kind)(sent) for side in (ours, peers))
        assert 16 < mine.tokens == pytest.approx(theirs.tokens, rel=0.2)
        assert 0 < mine.share_of_peak < 1
    mine, theirs = (side.repetition(trial["repetition"]) for side in (ours, peers))
    assert (
        mine.answer == theirs.answer != ours.repetition(replace(trial["repetition"], seed=1)).answer
    )


def test_both_sides_write_replies_of_the_set_lengths(playing_model):
    trial = _trials([f"model.name={playing_model}", *TINY_RUN, "solver.max_tokens=64"], shrink=1)
    for name, tokens in (("ragged", 16 + 32 + 64), ("turns", 3 * 7 * 24)):
        sent = replace(trial[name], questions=3, sample_batch=2)
        assert [getattr(side, name)(sent).tokens for side in (ours, peers)] == [tokens] * 2


def test_a_quick_look_tunes_no_peer_and_shows_each_row_at_once(cli, playing_model, monkeypatch):
    ran = []

    def run(one):
        ran.append((one.kind, one.side))
        return Measured(Outcome(1 if one.side == "ours" else 4), 0)

    monkeypatch.setattr(trials, "run", run)
    options = ("--shrink", 4, *sets(f"model.name={playing_model}", *TINY_RUN))
    printed = cli("bench", "turns", "grpo_step", *options).stderr
    assert ran == [(kind, side) for kind in ("turns", "step") for side in ("ours", "peers")]
    assert printed.index("ratio: 4.0") < printed.index("grpo_step")
    rows = json.loads(cli("bench", *options, "--format", "json").stdout)
    assert {row["workload"] for row in rows} == {*WORKLOADS} - {"round"}


def test_a_quick_look_shortens_only_the_long_replies():
    lengths = {name: WORKLOADS[name].shrunk(4)["solver"] for name in ("vote", "ragged")}
    assert lengths == {"vote": {"max_tokens": 64}, "ragged": {"max_tokens": 128}}


def test_llama_cpp_is_tuned_and_raced_on_two_workloads(cli, playing_model, monkeypatch):
    def run(one):
        best = 32 if one.side == "llama_cpp" else 16
        return Measured(Outcome(one.questions * (1 + abs(one.sample_batch - best))), 0)

    monkeypatch.setattr(trials, "run", run)
    monkeypatch.setattr("shutil.which", lambda name: name)
    Path("m.gguf").touch()
    options = ("--gguf", "m.gguf", *sets(f"model.name={playing_model}", *TINY_RUN))
    rows = json.loads(cli("bench", "vote", "ragged", *options, "--format", "json").stdout)
    batches = {row["workload"]: row["peer_sample_batch"] for row in rows}
    assert (batches["ragged"], batches["ragged_llama_cpp"], batches["vote_llama_cpp"]) == (
        16,
        32,
        32,
    )


@needs_bwrap
def test_both_sides_print_the_same_in_and_out_of_the_sandbox(trial):
    mine, theirs = (side.sandbox(trial["sandbox"]) for side in (ours, peers))
    assert mine.answer == theirs.answer != ours.sandbox(replace(trial["sandbox"], seed=1)).answer


def test_the_sides_take_turns_and_the_ratio_is_of_medians(trial, monkeypatch):
    times, order = iter([1, 8, 2, 9, 6, 30]), []

    def run(one):
        order.append((one.side, one.seed))
        return Measured(Outcome(next(times)), 10**9)

    monkeypatch.setattr(trials, "run", run)
    row = race(trial["vote"], replace(trial["vote"], side="peers"), repeats=3)
    assert order == [(side, seed) for seed in range(3) for side in ("ours", "peers")]
    assert (row["ratio"], row["coevo_spread"], row["peer_peak_gb"]) == (4.5, 2.5, 1)


def test_different_results_get_no_ratio(trial, monkeypatch):
    monkeypatch.setattr(trials, "run", lambda one: Measured(Outcome(1, answer=one.side), 0))
    with pytest.raises(RunError, match="different results"):
        race(trial["repetition"], replace(trial["repetition"], side="peers"), repeats=1)


def test_the_peer_gets_its_best_batch(trial, monkeypatch):
    each = {16: 3, 32: 2, 64: 1, 128: 1.5}
    monkeypatch.setattr(
        trials, "run", lambda one: Measured(Outcome(each[one.sample_batch] * one.questions), 0)
    )
    assert best_batch(replace(trial["vote"], questions=32), 16) == 64
    assert best_batch(replace(trial["vote"], questions=4), 16) == 32


def test_a_late_failure_keeps_the_finished_rows(cli, playing_model, monkeypatch):
    def run(one):
        if one.kind == "vote":
            raise RunError("out of memory")
        return Measured(Outcome(1), 0)

    monkeypatch.setattr(trials, "run", run)
    options = ("--format", "json", *sets(f"model.name={playing_model}", *TINY_RUN))
    (row,) = json.loads(cli("bench", "repetition", "vote", *options, code=1).stdout)
    assert row["workload"] == "repetition"


def test_an_unknown_workload_is_refused(cli):
    assert "Did you mean 'vote'?" in cli("bench", "votes", code=2).stderr


def test_llama_cpp_needs_its_file_and_its_server(cli, tmp_path, monkeypatch):
    assert "no such file" in cli("bench", "--gguf", "model.gguf", code=2).stderr
    (tmp_path / "model.gguf").touch()
    monkeypatch.setenv("PATH", str(tmp_path))
    assert "not on the PATH" in cli("bench", "--gguf", "model.gguf", code=2).stderr


@pytest.mark.slow
def test_a_round_is_raced_in_real_processes(cli, playing_model, monkeypatch):
    monkeypatch.setattr("flows.cli.commands.benchmarking.best_batch", lambda peer, least: least)
    options = sets(f"model.name={playing_model}", *TINY_RUN)
    printed = cli("bench", "round", "--repeats", 1, "--format", "json", *options).stdout
    (row,) = json.loads(printed)
    assert row["workload"] == "round"
    assert row["ratio"] == row["peer_seconds"] / row["coevo_seconds"]
    assert min(row["coevo_peak_gb"], row["peer_peak_gb"]) > 0.1


def test_both_sides_take_a_step_on_images_if_the_model_sees(seeing_model):
    trial = _trials([f"model.name={seeing_model}", *TINY_RUN], shrink=4)["grpo_step"]
    assert len({prompt.user for prompt in trial.prompts if "<image:" in prompt.user}) == 2
    assert all(side.step(replace(trial, train_batch=4)).tokens >= 16 for side in (ours, peers))
