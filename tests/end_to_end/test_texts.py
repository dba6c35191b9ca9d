"""`classify` and `extract` go from `coevo init` to a report, with a tiny model."""

import json
import random
from pathlib import Path

import pytest
from bs4 import BeautifulSoup
from helpers import DEVICE, change, planned, run_here, sets

pytestmark = pytest.mark.slow
LABELS = ("card", "card_lost", "<b>café</b>")
TEXTS = [f"my {n} {word} 1 2 3 a e i o t s" for n in range(4) for word in ("cards", "keys", "cups")]
TESTED = ("where is it", "help me", "good day", "so long")


@pytest.fixture
def init(cli, random_model):
    Path("texts.txt").write_text("\n".join(TEXTS))

    def start(*arguments):
        own = sets("model.precision=float32", f"compute.device={DEVICE}")
        cli("init", "w", "--model", random_model, "--preset", "smoke", *own, *arguments)

    return start


def report(cli):
    cli("report")
    return BeautifulSoup(Path("report.html").read_text(), "html.parser")


def test_classify_learns_its_labels_and_reports_their_confusion(init, cli, select):
    Path("labels.txt").write_text("\n".join(LABELS))
    rows = (f"{text},{label}\n" for text, label in zip(TESTED, LABELS * 2, strict=False))
    Path("test.csv").write_text("text,label\n" + "".join(rows))
    job = ("--task", "classify", "--data", "texts.txt", "--labels", "labels.txt")
    init(*job, "--eval", "test.csv", *sets("rounds=2", "draw.texts=6"))
    run_here()
    assert sorted(row["text"] for row in select("from questions")) == sorted(TEXTS)
    assert {row["text"] for row in select("from rollouts")} <= {*LABELS}
    assert len(select("select distinct weights from evals")) == 3
    assert len(select("from scores where metric = 'macro_f1' and change_low < change_high")) == 4
    page = report(cli)
    assert [cell.text for cell in page.select("#confusion bdi")] == sorted(LABELS)
    assert sum(int(cell.text or 0) for cell in page.select("#confusion td")) == len(TESTED)
    Path("../labels.txt").write_text("\n".join([*LABELS, "other"]))
    assert {"weigh_1", "evaluate_0"} <= {*planned(cli)}


@pytest.mark.parametrize("recipe", ["sft", "ttrl"])
def test_other_recipes_run_on_extract_and_the_report_lists_its_fields(init, cli, select, recipe):
    Path("schema.json").write_text('{"properties": {"word": {"type": "string"}}}')
    for name, texts in (("train", TEXTS), ("test", TESTED)):
        rows = ({"text": text, "answer": {"word": text.split()[1]}} for text in texts)
        Path(f"{name}.jsonl").write_text("\n".join(map(json.dumps, rows)))
    job = ("--task", "extract", "--data", "train.jsonl", "--schema", "schema.json")
    init(*job, "--eval", "test.jsonl", "--recipe", recipe, *sets("solver.max_tokens=8"))
    run_here()
    assert select("from rollouts")
    assert select("select distinct metric from scores where headline") == [{"metric": "field_f1"}]
    assert [cell.text for cell in report(cli).select("#parts td")][:2] == ["word", "4"]


def test_with_no_test_set_rows_are_held_back_for_the_user_to_label(init, cli, select):
    rng = random.Random(0)
    texts = [" ".join("".join(rng.choices("aeiost", k=5)) for _ in range(6)) for _ in range(200)]
    Path("texts.txt").write_text("\n".join(texts))
    init("--task", "classify", "--data", "texts.txt", "--labels", "a,b")
    run_here()
    assert "coevo sheet" in report(cli).select_one("#verdict").text
    header, *rows = cli("sheet").stdout.splitlines()
    assert (header, len(rows)) == ("id,text,label", 20)
    assert not {row.split(",")[1] for row in rows} & {row["text"] for row in select("from pool")}
    Path("sheet.csv").write_text("\n".join([header, *(row + "a" for row in rows)]))
    change("eval.datasets=[sheet.csv]", "eval.limit=null")
    assert "train_solver_1" not in planned(cli)
    run_here()
    assert select("select distinct items from scores") == [{"items": 20}]
    assert "Untrained, at its best" in report(cli).select_one("#verdict").text
