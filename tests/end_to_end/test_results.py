"""Controls, `compare`, `eval`, `probe` and `audit`, on real runs of a tiny model."""

import csv
import io
import json
import os
import shutil
from contextlib import chdir
from pathlib import Path
from statistics import fmean

import pytest
from helpers import change, init_arguments, outputs, run_here, sets, shell
from safetensors.torch import load_file

from flows.cli import main
from flows.results.rounds import finished_here
from flows.results.verdict import conclude

MINE = "question,answer\n" + "".join(f"What is {n} plus 10?,{1 + n % 2}\n" for n in range(12))
OWN_DATA = ("eval.datasets=../mine.csv", "eval.validation=word_problems_validation")
VARIANTS = {"seed1": "seed=1", "random": "control=random_reward"}


@pytest.fixture(scope="module")
def finished(tmp_path_factory, playing_model):
    parent = tmp_path_factory.mktemp("runs")
    (parent / "mine.csv").write_text(MINE)
    with chdir(parent):
        assert main(init_arguments("seed0", playing_model, "eval.samples=4", "eval.limit=8")) == 0
        change(*OWN_DATA)
        run_here()
        for name, assignment in VARIANTS.items():
            os.chdir(shutil.copytree(parent / "seed0", parent / name))
            change(assignment)
            run_here()
    return parent


@pytest.fixture(autouse=True)
def runs(finished, isolated, tmp_path):
    shutil.copytree(finished, tmp_path, dirs_exist_ok=True)
    os.chdir("seed0")


@pytest.fixture
def rows(cli):
    return lambda *arguments: json.loads(cli(*arguments, "--format", "json").stdout)


def test_random_rewards_replace_the_solvers_and_change_nothing_else(select):
    sql = "select text, reward, parts from rollouts where role = 'solver'"
    real, before = select(sql), outputs(Path())
    os.chdir("../random")
    control, after = select(sql), outputs(Path())
    assert [(r["text"], r["parts"]["method"]) for r in control] == [
        (r["text"], r["reward"]) for r in real
    ]
    assert [r["reward"] for r in control] != [r["reward"] for r in real]
    assert {r["reward"] for r in control} == {0, 1}
    assert before["rounds/1/curriculum.parquet"] == after["rounds/1/curriculum.parquet"]


def test_format_only_pays_for_any_box(select):
    change("control=format_only")
    run_here()
    paid = select("select reward, parts from rollouts where role = 'solver'")
    assert all(row["reward"] == row["parts"]["format"] for row in paid)
    assert any(row["reward"] > row["parts"]["match"] for row in paid)


def test_a_frozen_challenger_plays_as_much_and_stays_the_base_model(select):
    def moved(role):
        tensors = load_file(f"rounds/1/{role}/adapter_model.safetensors")
        return any(tensor.any() for name, tensor in tensors.items() if "lora_B" in name)

    played = select("select text from rollouts where role = 'challenger'")
    assert moved("challenger")
    change("control=frozen_challenger")
    run_here()
    assert (moved("challenger"), moved("solver")) == (False, True)
    assert select("select text from rollouts where role = 'challenger'") == played


def test_compare_pools_seeds_and_sets_them_against_the_base_and_the_control(rows, select):
    scores = {}
    for name in ("seed0", "seed1", "random"):
        os.chdir(f"../{name}")
        sql = "select score from scores where dataset = 'mine' and metric = 'pass@1' and round = 1"
        scores[name] = select(f"{sql} and grading = 'strict'")[0]["score"]
    os.chdir("..")
    table = [
        row
        for row in rows("compare", "seed0", "random", "seed1", "--all-metrics")
        if (row["dataset"], row["metric"], row["grading"]) == ("mine", "pass@1", "strict")
    ]
    assert [(row["arm"], row["against"], row["seeds"]) for row in table] == [
        ("control=none", "base model", 2),
        ("control=random_reward", "base model", 1),
        ("control=none", "control=random_reward", 1),
    ]
    pooled = fmean([scores["seed0"], scores["seed1"]])
    assert table[2]["score"] == pytest.approx(pooled)
    assert table[2]["change"] == pytest.approx(pooled - scores["random"])


def test_compare_refuses_what_is_not_comparable(cli):
    def refusal(other):
        return cli("compare", "../seed1", other, code=2).stderr

    assert "one run counted twice" in refusal("../seed1")
    assert "not a coevo workspace" in refusal("..")
    change("solver.max_tokens=12", "rounds=0")
    assert "no round is finished" in refusal(".")
    run_here()
    assert "the max_tokens of mine (16 and 12)" in refusal(".")


def test_a_test_question_that_was_added_after_training_on_it_is_not_scored(cli, rows, select):
    (kept, *_) = select("select text from curriculum where kept")
    change("eval.limit=null")
    Path("../mine.csv").write_text(f"{MINE}{kept['text'].replace(' ', '  ').upper()},1\n")
    assert {row["stage"] for row in rows("plan")} == {"load_data", "evaluate", "watch"}
    run_here()
    scored = select("select items from scores where headline and split = 'test' order by round")
    assert [row["items"] for row in scored] == [13, 12]
    assert "(12)" in cli("compare", ".").stdout


def test_a_broken_data_file_stops_a_run_before_it_starts(cli):
    Path("../mine.csv").write_text(MINE + "no answer,\n")
    before = outputs(Path())
    assert "mine.csv: line 14" in cli("run", code=2).stderr
    assert outputs(Path()) == before


@pytest.mark.slow
def test_an_alarm_stops_the_run_under_prefect_or_dvc(cli, select):
    assert "one_label" in {row["name"] for row in select("from alarms")}
    run = shell("coevo", "run", *sets("rounds=3", "early_stop.alarms=one_label"), cwd=".")
    assert 'stopped early after round 1, at the alarm "Most questions have' in run.stderr
    assert not Path("rounds/2").exists()
    assert "stopped early" in shell("dvc", "repro", cwd=".").stderr
    assert select("select max(round) as last from steps") == [{"last": 1}]


def test_eval_gives_a_checkpoint_the_scores_of_its_stage(rows, select):
    assert rows("eval", "--model", "latest") == select("from scores where round = 1")
    assert rows("eval", "--model", "base") == select("from scores where round = 0")


def test_eval_scores_a_folder_on_a_file_outside_any_workspace(cli, rows):
    os.chdir("..")
    arguments = ("--preset", "smoke", "--data", "mine.csv", "--replies", "replies.jsonl")
    scores = rows("eval", "--model", "seed0/rounds/1/solver", *arguments)
    assert {(row["dataset"], row["items"]) for row in scores} == {("mine", 12)}
    assert all(row["verdict"] for row in scores)
    assert len(Path("replies.jsonl").read_text().splitlines()) == 2 * 12 * 3
    assert "name a new file" in cli("eval", "--model", "x", *arguments, code=2).stderr


def test_probe_measures_without_writing_anything(cli, rows):
    before = outputs(Path()), Path("params.yaml").read_text()
    found = {
        row["measure"]: row
        for row in rows("probe", "--questions", 16, "--stopping", *sets("seed=3"))
    }
    assert 0 < found["usable questions"]["value"] <= found["well-formed questions"]["value"]
    assert found["accuracy of the majority of 6"]["value"] < 0.3  # it knows no arithmetic
    assert found["band_low"]["value"] is None
    assert found["its accuracy less the full vote's (decided)"]["value"] == 0
    assert found["run_seconds"]["value"] > 0
    assert "labels would mislead" in cli("probe", "--questions", 4).stderr
    assert (outputs(Path()), Path("params.yaml").read_text()) == before


def test_an_audit_sheet_goes_out_blind_and_comes_back_counted(cli, rows, select):
    header, *sheet = csv.reader(
        io.StringIO(cli("audit", "--questions", 3, "--format", "csv").stdout)
    )
    assert [answer for _, _, answer in sheet] == [""] * 3
    labels = {row["question_id"]: row["label"] for row in select("from curriculum")}
    for row, answer in zip(sheet, (f"{labels[sheet[0][0]]}.0", "999", "none"), strict=True):
        row[2] = answer
    with Path("sheet.csv").open("w") as file:
        csv.writer(file).writerows([header, *sheet])
    (audit,) = rows("audit", "--labels", "sheet.csv")
    assert (audit["audited"], audit["agreed"], audit["found no answer"]) == (3, 1, 1)
    Path("sheet.csv").write_text(f"id,question,answer\n{sheet[0][0]},Another question?,1\n")
    assert "not one that this run kept" in cli("audit", "--labels", "sheet.csv", code=2).stderr


def test_a_model_audits_kept_questions(rows, select, playing_model):
    (audit,) = rows("audit", "--model", playing_model, "--questions", 4)
    stored = select("select answer = label as same from audits")
    assert (audit["audited"], audit["agreed"]) == (4, sum(row["same"] for row in stored))


@pytest.mark.slow
def test_runs_that_a_report_named_count_in_later_verdicts(cli):
    def compared():
        return [(one.seeds, one.control) for one in conclude(finished_here()).comparisons]

    cli("report", "--against", "../seed1", "../random")
    assert compared() == [(2, "none"), (1, "none"), (1, "random_reward")]
    shutil.rmtree("../seed1")
    assert compared() == [(1, "none"), (1, "none"), (1, "random_reward")]
    cli("report")
    assert "No control run" not in Path("report.html").read_text()
    cli("report", "--against")
    assert compared() == []
