"""A user starts from a job: one `coevo init`, a run, and an export."""

import json
import os
import sys
from pathlib import Path

import pytest
from helpers import DEVICE, change, outputs, planned, run_here, save_example, sets, shell
from recipes.tiny_runs import write_files
from ruamel.yaml import YAML

slow = pytest.mark.slow
CHECKER = "def check(prompt, reply, row):\n    return ('1' in reply) / 2 + (len(reply) % 2) / 2\n"


@pytest.fixture
def init(cli, request):
    write_files()
    Path("asks.csv").write_text("prompt\nSum 7 9\nSum 9 8\n")
    Path("test.csv").write_text("question,answer\nSum 7 9,1\nSum 9 8,2\n")
    Path("my_check.py").write_text(CHECKER)

    def start(*arguments, folder="w", code=0, model="versatile_model"):
        own = ["--model", request.getfixturevalue(model), "--preset", "smoke"]
        own += sets("model.precision=float32", f"compute.device={DEVICE}", "solver.max_tokens=16")
        return cli("init", folder, *own, *arguments, code=code).stderr

    yield start
    for name in [name for name in sys.modules if name.startswith("my_")]:
        del sys.modules[name]


def written():
    return YAML(typ="safe").load(Path("params.yaml"))


def test_init_shows_the_rows_as_it_read_them_and_chooses_the_recipe(init):
    said = init("--task", "maths", "--data", "sums.csv", "--eval", "test.csv", model="random_model")
    assert "16 rows of sums.csv" in said and "3. Sum 1 3" in said and "4. " not in said
    assert "never trains on" in said and "-> 2" in said and "very roughly" in said
    assert written()["recipe"] == "checked_working"
    assert written()["eval"]["datasets"] == ["../test.csv"]


def test_init_spells_out_the_tests_of_a_code_problem(init):
    row = {"question": "Write g(n).", "entry_point": "g", "test_list": ["assert g(1) == 2"]}
    Path("code.jsonl").write_text(json.dumps(row))
    said = init("--recipe", "cocos", "--task", "code", "--data", "code.jsonl", model="random_model")
    assert "-> A program that passes these tests: " in said and '[["' not in said


def test_labelled_rows_are_the_pool_of_a_recipe_that_could_also_vote(init):
    init("--recipe", "cocos", "--labelled", "sums.csv", model="random_model")
    assert (written()["given"]["source"], written()["vote"]["labels"]) == ("../sums.csv", True)


@slow
def test_the_pool_gains_and_loses_its_answers_with_the_key_that_asks_for_them(init, select):
    init("--recipe", "asrr", "--data", "sums.csv", model="random_model")
    for labels, answers in (("true", 16), ("false", 0)):
        change(f"vote.labels={labels}")
        shell("dvc", "repro", "start_pool_0", cwd=Path.cwd())
        assert select("select count(label) n from pool") == [{"n": answers}]


@pytest.mark.parametrize(
    ("pages", "typed", "sizes"),
    [(2, (), (800, 80)), (48, (), (2000, 200)), (48, ("generate.questions=9",), (9, 80))],
)
def test_a_closed_book_run_grows_with_its_documents(cli, random_model, pages, typed, sizes):
    Path("pages").mkdir()
    for number in range(pages):
        Path(f"pages/{number}.txt").write_text(
            f"Pier {number:04} " + "is so old. " * 89 + "It is shut."
        )
    flags = ("--task", "documents", "--data", "pages", "--model", random_model, "--preset", "learn")
    cli("init", "w", *flags, *sets("prompts.style=paper", *typed))
    assert written()["recipe"] == "self_evolution"
    assert (written()["generate"]["questions"], written()["train_solver"]["steps"]) == sizes


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("--task maths --labels a,b", "maths takes no --labels"),
        ("--recipe r_zero --data sums.csv", "r_zero has no use for --data"),
        ("--task chat", "add --data FILE"),
        ("--task my_check:check", "a checker needs prompts"),
        ("--task my_check:chek --data asks.csv", "does not import"),
        ("--task my_check:check --data gone.csv", "gone.csv: cannot be read"),
        ("--task my_check:check --data asks.csv --recipe ttrl", "ttrl does not run on the task"),
        ("--task maths --labelled asks.csv", "labelled.source: asks.csv"),
        ("--like .", "needs a --recipe"),
    ],
)
def test_a_job_that_cannot_work_is_refused_and_nothing_is_made(init, arguments, cause):
    assert cause in init(*arguments.split(), code=2, model="random_model")
    assert not Path("w").exists()


@slow
def test_one_checker_trains_and_scores_and_an_edit_of_it_is_noticed(init, cli, select):
    init("--task", "my_check:check", "--data", "sums.csv", "--eval", "asks.csv")
    Path("../my_check.py").unlink()
    shell("dvc", "repro", cwd=Path.cwd())
    for table, score in (("rollouts", "reward"), ("evals", "credit['score']")):
        rows = select(f"select text, {score} score from {table}")
        wanted = [("1" in row["text"]) / 2 + len(row["text"].strip()) % 2 / 2 for row in rows]
        assert [row["score"] for row in rows] == wanted
    assert select("from steps where grad_norm > 0")
    assert "the checker gives it" in Path(cli("report").stdout.strip()).read_text()
    cli("export", "../model")
    Path("my_check.py").write_text(CHECKER.replace("'1'", "'2'"))
    assert {"evaluate_0", "train_1"} <= {*planned(cli)}


@slow
def test_a_checker_measures_the_difficulty_of_a_challengers_questions(init, select):
    own = sets(
        "challenger.max_tokens=24", "train_solver.prompts=1", "filter.low=0", "filter.high=1"
    )
    init("--task", "my_check:check", "--recipe", "r_zero", "--data", "sums.csv", *own)
    run_here()
    mean = "avg(contains(text, '1')::int / 2 + length(trim(text, e' \\n')) % 2 / 2) score"
    scores = f"(select question_id, {mean} from attempts group by all)"
    rows = select(f"select agreement, score from votes join {scores} using (question_id)")
    assert rows and all(row["agreement"] == pytest.approx(row["score"]) for row in rows)


@slow
def test_a_run_with_no_test_set_says_so_and_is_scored_later_without_training(init, cli):
    assert "cannot tell you" in init("--recipe", "sft", "--data", "sums.csv")
    assert "Verdict: not tested" in shell("coevo", "run", cwd=Path.cwd()).stderr
    assert "There was none." in Path(cli("report").stdout.strip()).read_text()
    assert "has no test set" in cli("compare", ".", code=2).stderr
    cli("export", "../model")
    trained = {path: md5 for path, md5 in outputs(Path()).items() if "/solver/" in path}
    change("eval.datasets=../test.csv")
    assert "train_1" not in planned(cli)
    run_here(track=True)
    assert trained.items() <= outputs(Path()).items()


@slow
def test_compare_shows_what_labels_bought(init, cli, select):
    job = ("--task", "maths", "--data", "sums.csv", "--eval", "test.csv", "--instruction", "Hi.")
    for folder, more in (("votes", ()), ("mixed", ("--labelled", "sums.csv"))):
        init(*job, *more, folder=folder)
        run_here()
        assert bool(select("from rollouts semi join labelled using (question_id)")) == bool(more)
        os.chdir("..")
    cli("init", "labels", "--like", "votes", "--recipe", "sft", "--preset", "smoke")
    run_here()
    os.chdir("..")
    found = cli("compare", "votes", "labels", "mixed", "--format", "json")
    assert "What labels bought: labels (trained on labelled questions)" in found.stderr
    assert "What labels bought: mixed" in found.stderr
    assert len(json.loads(found.stdout)) == 5


@slow
def test_the_guides_task_trains_and_scores(init, select):
    init("--task", save_example("Keywords", "docs/checkers.md"), "--data", "sums.csv")
    change("eval.datasets=../test.csv")
    run_here()
    assert {row["kind"] for row in select("from evals")} == {"own"} and select("from rollouts")
