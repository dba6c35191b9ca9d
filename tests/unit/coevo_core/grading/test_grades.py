"""Grades whole files of cases through `coevo grade`. Their verdicts are model-labelled."""

import json
import re
from pathlib import Path

import pytest
from paths import ROOT

FOLDER = ROOT / "tests/grades"


def cases(name, reply, lenient):
    for line in (FOLDER / name).read_text().splitlines():
        if line and not line.startswith("# "):
            answer, sign, reference = re.split("  (==|!=)  ", line)
            row = {"prediction": reply(answer), "reference": reference}
            yield row | {"right": sign == "==", "lenient": lenient}


def once_wrong():
    for row in map(json.loads, (FOLDER / "wrong_grades.jsonl").read_text().splitlines()):
        yield row | {"right": row["equal"]}


ROWS = [
    *once_wrong(),
    *cases("boxed.txt", lambda answer: f"So we get \\boxed{{{answer}}}.", lenient=False),
    *cases("unboxed.txt", lambda reply: reply.replace("\\n", "\n"), lenient=True),
]


@pytest.mark.parametrize("lenient", [False, True])
def test_every_case_gets_its_verdict(cli, lenient):
    rows = [json.dumps(row) for row in ROWS if row["lenient"] == lenient]
    Path("rows.jsonl").write_text("\n".join(rows))
    printed = cli("grade", "rows.jsonl", *["--lenient"] * lenient).stdout
    graded = [*map(json.loads, printed.splitlines())]
    assert len(graded) == len(rows)
    assert [row for row in graded if row["equal"] != row["right"]] == []
