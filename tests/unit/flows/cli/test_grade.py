"""`coevo grade`. test_answers.py covers the comparison itself."""

import json
from pathlib import Path

import pytest
from helpers import SHARED, needs_shared


@pytest.fixture
def grade(cli):
    def grade(pairs, *flags):
        rows = [{"prediction": reply, "reference": truth} for reply, truth in pairs]
        Path("rows.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
        printed = cli("grade", "rows.jsonl", *flags).stdout
        return [json.loads(line)["equal"] for line in printed.splitlines()]

    return grade


def test_only_lenient_grading_reads_an_answer_with_no_box(grade):
    pairs = [("It is 14", 14), ("\\boxed{14}", "14"), ("\\boxed{3}, not 14", 14), (None, 14)]
    assert grade(pairs) == [False, True, False, False]
    assert grade(pairs, "--lenient") == [True, True, False, False]


def test_a_row_keeps_its_other_keys_and_their_spelling(cli):
    row = '{"n": [{"a": 1.50, "b": null}], "prediction": "\\\\boxed{3/2}", "reference": 1.50'
    Path("rows.jsonl").write_text(row + "}\n")
    assert cli("grade", "rows.jsonl").stdout == row + ', "equal": true}\n'


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ('{"prediction": "1", "reference": ""}', "line 2: 'reference' holds no answer"),
        ('{"prediction": "1"}', "line 2: expected an object with the keys"),
        ('{"prediction": ["1"], "reference": 1}', "line 2: 'prediction' should be the text"),
        ("{", "line 2: not JSON"),
    ],
)
def test_a_bad_row_stops_before_anything_is_printed(cli, row, message):
    Path("rows.jsonl").write_text('{"prediction": "1", "reference": 1}\n' + row)
    result = cli("grade", "rows.jsonl", code=2)
    assert message in result.stderr
    assert not result.stdout


@needs_shared
def test_we_differ_from_qwens_grader_only_where_it_rejects_a_right_answer(grade):
    lines = (SHARED / "grading/math_responses.jsonl").read_text().splitlines()
    rows = [json.loads(line) for line in lines]
    verdicts = zip(rows, grade((row["response"], row["gold"]) for row in rows), strict=True)
    differing = [(row["gold"], ours) for row, ours in verdicts if ours != row["correct"]]
    assert differing == [("\\text{4:30 p.m.}", True)] * 8 + [("10{,}000", True)]


@needs_shared
def test_every_solution_of_math500_and_gsm8k_accepts_its_own_answer(grade):
    math, gsm8k = (
        [*map(json.loads, (SHARED / f"math/{name}.jsonl").read_text().splitlines())]
        for name in ("math500", "gsm8k")
    )
    pairs = [(f"\\boxed{{{row['answer']}}}", row["solution"]) for row in math]
    pairs += [(row["answer"], row["answer"]) for row in gsm8k]
    assert all(grade(pairs, "--lenient"))
