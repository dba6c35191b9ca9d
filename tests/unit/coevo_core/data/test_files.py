"""People's own question files, through `coevo data`."""

import csv
import gzip
import io
import json
import re
from pathlib import Path

import datasets
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from helpers import SHARED, needs_shared, shell
from hypothesis import given
from hypothesis import strategies as st

from coevo_core.data import rows
from coevo_core.data.sources import load_items
from coevo_core.errors import InputError
from coevo_core.text import decode

PAIRS = [
    ("# of primes below 9?", "4"),
    ('The café\'s "code", please; two\nlines?', "007"),
    ("Price in €?", "1.50"),
    ("Sodium?", "NA"),
    ("Large?", "9007199254740995"),
    ("Nothing?", "0"),
]
RECORDS = [{"question": question, "answer": answer} for question, answer in PAIRS]
JSONL = "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in RECORDS)


def delimited(delimiter=",", header=("question", "answer")):
    csv.writer(text := io.StringIO(), delimiter=delimiter).writerows([header, *PAIRS])
    return text.getvalue()


def workbook(*sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for lines in sheets:
        sheet = book.create_sheet()
        for line in lines:
            sheet.append(line)
    book.save(raw := io.BytesIO())
    return raw.getvalue()


def parquet(records):
    pq.write_table(pa.Table.from_pylist(records), raw := io.BytesIO())
    return raw.getvalue()


@pytest.fixture
def data(cli):
    def data(name, content, *flags, code=0):
        Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
        result = cli("data", name, *flags, code=code)
        assert not (code and result.stdout)
        return result.stderr if code else [json.loads(row) for row in result.stdout.splitlines()]

    return data


SAME_QUESTIONS = {
    "plain.jsonl": JSONL,
    "gaps.jsonl": "\ufeff\r\n" + JSONL.replace("\n", "\r\n\r\n"),
    "wide.jsonl": JSONL.encode("utf-16"),
    "packed.jsonl.gz": gzip.compress(JSONL.encode()),
    "lines.json": JSONL,
    "array.json": json.dumps(RECORDS, indent=2),
    "wrapped.json": json.dumps({"version": 1, "data": RECORDS}),
    "pandas.json": json.dumps(
        {key: {n: row[key] for n, row in enumerate(RECORDS)} for key in RECORDS[0]}
    ),
    "plain.csv": delimited(),
    "marked.CSV": delimited().encode("utf-8-sig"),
    "windows.csv": delimited(";").encode("cp1252"),
    "unicode.txt": delimited("\t").encode("utf-16"),
    "plain.tsv": delimited("\t"),
    "titled.csv": "Quiz of week 3,\r\n\r\n" + delimited() + ",\r\n\r\n",
    "named.csv": delimited(header=(" PROBLEM", "Final Answer ")),
    "packed.csv.gz": gzip.compress(delimited().encode()),
    "book.xlsx": workbook([["Notes"]], [["Quiz"], [], ["Question", "Answer"], *PAIRS, [None]]),
    "table.parquet": parquet(RECORDS),
}


@pytest.mark.parametrize("name", SAME_QUESTIONS)
def test_a_file_reads_the_same_however_it_was_saved(data, name):
    assert data(name, SAME_QUESTIONS[name]) == [
        {"id": str(number), **record} for number, record in enumerate(RECORDS, 1)
    ]


@pytest.mark.parametrize(
    ("written", "answer"),
    [
        ("1.50", "1.50"),
        ("9007199254740995", "9007199254740995"),
        ("0", "0"),
        ("false", "false"),
        ('["3"]', "3"),
        ('"Add them.\\n#### 1,200"', "1,200"),
        ('"So it is $\\\\boxed{\\\\frac{1}{2}}$."', "\\frac{1}{2}"),
    ],
)
def test_an_answer_is_its_final_text(data, written, answer):
    assert data("q.jsonl", f'{{"question": "q", "answer": {written}}}')[0]["answer"] == answer


def test_a_sheets_numbers_read_as_they_are_shown(data):
    lines = [["question", "answer"], ["a", 3.0], ["b", 0.1 + 0.2]]
    assert [row["answer"] for row in data("q.xlsx", workbook(lines))] == ["3", "0.3"]


@pytest.mark.parametrize(
    "row",
    [
        {"options": ["A)red", "B)blue"], "correct": "B"},
        {"choices": ["red", "blue"], "answer": "blue"},
        {"A": "red", "B": "blue", "answer": "B"},
    ],
)
def test_choices_join_the_question(data, row):
    (item,) = data("q.jsonl", json.dumps({"question": "Sky?", **row}))
    assert item["question"].startswith("Sky?\n\nA. red\nB. blue\n")
    assert item["answer"] == "B"


def test_columns_can_be_named(data):
    text = "Nr,Frage,Lösung,answer\n7,Wie viel?,3,wrong\n"
    flags = ("--id-column", "nr", "--question-column", "Frage", "--answer-column", "lösung")
    assert data("q.csv", text, *flags) == [{"id": "7", "question": "Wie viel?", "answer": "3"}]


BROKEN = [
    ("q.csv", "", "it has no rows"),
    ("q.csv", "question,answer\n", "it has no rows"),
    ("q.csv", "question,answer\na,1\nb,2,3\n", "line 3: 3 cells, but the header has 2"),
    ("q.csv", "question,answer\na\n", "line 2: 1 cells"),
    ("q.csv", 'question,answer\n"a,1\nb,2\n', "line 2: a quotation mark is unclosed"),
    ("q.csv", "question,answer\na,1\nb, \n", "line 3: 'answer' holds no answer"),
    ("q.csv", "question,answer\n,1\n", "line 2: 'question' is empty"),
    ("q.csv", "id,question,answer\n1,a,1\n1,b,2\n", "line 3: the id '1' is also that of line 2"),
    ("q.csv", "question,answer,Answer\na,1,2\n", "line 1: two columns are called"),
    ("q.csv", "question,answer,target\na,1,2\n", "line 2: 'answer' and 'target' differ"),
    ("q.csv", "choice_a,choice_b,answer\nx,y,A\n", "among 'choice_a', 'choice_b', 'answer'"),
    ("q.csv", "frage,answer\na,1\n", "no question column among 'frage', 'answer'"),
    ("q.csv", bytes(range(256)), "the file is not text"),
    ("q.jsonl", JSONL + '{"question": "a", "answer": ', "line 7: not JSON"),
    ("q.jsonl", '{"question": "a", "answer": "\\frac12"}', "LaTeX needs a double backslash"),
    ("q.jsonl", '{"question": "a", "answer": null}', "line 1: 'answer' holds no answer"),
    ("q.jsonl", '{"question": "a", "answer": [1, 2]}', "holds several values"),
    ("q.jsonl", '{"question": "a", "answer": 1, "answer": 2}', "has two values"),
    ("q.jsonl", '{"question": "a", "choices": [5, 1], "answer": 1}', "give its letter"),
    ("q.jsonl", JSONL + "3\n", "line 7: expected an object"),
    ("q.json", "[" * 100_000, "limit of 32 levels"),
    ("q.json", json.dumps({"train": RECORDS, "test": RECORDS}), "several lists of rows"),
    ("q.gz", gzip.compress(JSONL.encode())[:-20], "cannot be read"),
    ("q.parquet", parquet(RECORDS)[:-20], "not a readable Parquet file"),
    ("q.xlsx", SAME_QUESTIONS["book.xlsx"][:-20], "not a readable xlsx"),
    ("q.xlsx", workbook(*[[["question", "answer"], ["a", 1]]] * 2), "all hold questions"),
    ("q.xlsx", workbook([["question", "answer"], ["a", "=1+1"]]), "row 2: 'answer' holds no"),
]


@pytest.mark.parametrize(("name", "content", "message"), BROKEN, ids=[row[2] for row in BROKEN])
def test_a_broken_file_names_its_line_and_cause(data, name, content, message):
    error = data(name, content, code=2)
    assert error.startswith(f"error: {name}: ")
    assert message in error


@pytest.mark.parametrize(
    ("encoding", "question"),
    [
        ("cp1252", "Wie groß ist die Fläche in m², wenn 3 € genügen?"),
        ("cp1250", "Ile jabłek zostało, jeśli Paweł zjadł dwa z pięciu?"),
        ("cp1250", "Kolik čtverců má šachovnice, když počítáme jen černé?"),
        ("cp1251", "Сколько яблок осталось на столе?"),
        ("cp932", "りんごが五個あります。二個食べると残りは何個ですか。"),
        ("gbk", "小明有五个苹果。他吃了两个。还剩几个苹果。"),
        ("cp949", "사과가 다섯 개 있습니다. 두 개를 먹으면 몇 개가 남습니까?"),
    ],
)
def test_excels_csv_reads_in_its_own_encoding_which_is_named(cli, encoding, question):
    Path("q.csv").write_bytes(f'question,answer\r\n"{question}",3\r\n'.encode(encoding))
    result = cli("data", "q.csv")
    assert json.loads(result.stdout)["question"] == question
    assert "it is not UTF-8, and is read as" in result.stderr


@given(st.text(st.characters(codec="utf-8", exclude_characters="\0\ufeff")))
def test_valid_utf_8_is_never_garbled(text):
    assert decode(text.encode()) == decode(text.encode("utf-8-sig")) == (text, None)


ROW_WRITERS = {
    "q.jsonl": json.dumps,
    "q.json": lambda row: json.dumps({"data": [row]}),
    "q.csv": lambda row: ",".join(row) + "\n" + ",".join(row.values()),
    "q.xlsx": lambda row: workbook([[*row], [*row.values()]]),
    "q.parquet": lambda row: parquet([row]),
}


@pytest.mark.parametrize("name", ROW_WRITERS)
def test_every_format_refuses_a_long_row_by_name(data, monkeypatch, name):
    monkeypatch.setattr(rows, "MAX_ROW_LENGTH", 1000)
    content = ROW_WRITERS[name]({"question": "q", "answer": "1", "notes": "x" * 1000})
    assert re.search(r"\w \d is longer than the limit of 1,000", data(name, content, code=2))


@pytest.mark.parametrize(
    "rest",
    [
        {"answer": "1"},
        {"golden_answers": ["a"]},
        {"rubric": ["Is kind."]},
        {"entry_point": "f", "test": "assert f()"},
        {"tools": [{"name": "f"}], "ground_truth": [{"f": {}}]},
    ],
)
def test_every_kind_refuses_a_question_too_long_to_tokenize(data, rest):
    error = data("q.jsonl", json.dumps({"question": "why " * 250_001, **rest}), code=2)
    assert re.search("line 1: its question and answer have .* the limit is 1,000,000", error)


def test_output_is_utf_8_in_any_locale():
    Path("q.jsonl").write_text(JSONL)
    assert (
        "café"
        in shell("coevo", "data", "q.jsonl", cwd=".", env={"PYTHONIOENCODING": "ascii"}).stdout
    )


def test_what_is_passed_over_is_said(cli):
    Path("q.csv").write_text("My quiz\nquestion;answer\na;1,5\nquestion;answer\n")
    warnings = cli("data", "q.csv").stderr
    for said in ("line 1 is above the header", "a decimal comma", "line 4 repeats the header"):
        assert said in warnings


def test_limits_hold_for_what_a_file_unpacks_to(data, monkeypatch):
    monkeypatch.setattr(rows, "MAX_ROWS", 5)
    assert "limit of 5 rows" in data("q.jsonl", JSONL, code=2)
    monkeypatch.setattr(rows, "MAX_BYTES", 2**20)
    assert "limit of 1 MB" in data("q.gz", gzip.compress(b" " * 2**21), code=2)


def test_a_missing_file_and_an_unknown_name(cli):
    assert "none.csv: cannot be read" in cli("data", "none.csv", code=2).stderr
    assert "Did you mean 'gsm8k'?" in cli("data", "gsm8", code=2).stderr


def test_a_hub_name_takes_its_test_split_or_the_one_named(cli, monkeypatch):
    """The hub is not reachable from the tests, so this stands in for its download."""
    asked = []

    def load_dataset(*arguments):
        asked.append(arguments)
        parts = {"train": RECORDS[:1], "test": RECORDS[1:]}
        return datasets.DatasetDict({k: datasets.Dataset.from_list(v) for k, v in parts.items()})

    monkeypatch.setattr(datasets, "load_dataset", load_dataset)
    sizes = [len(load_items(name, {})) for name in ("some/set", "some/set:easy:train", "gsm8k")]
    assert sizes == [5, 1, 5]
    assert asked == [("some/set", None), ("some/set", "easy"), ("openai/gsm8k", "main")]
    assert "splits (train, test)" in cli("data", "some/set::dev", code=2).stderr


PIECES = [*',;\t"\n\r{}[]:1 \0é', "question", "answer", "id", "options", '"question"', '"answer"']


@given(
    st.sampled_from(["", "question,answer\n", '{"question": "q", "answer":']),
    st.lists(st.sampled_from(PIECES)),
)
def test_any_file_is_questions_or_one_clear_error(start, pieces):
    Path("any.txt").write_text(start + "".join(pieces))
    try:
        items = load_items("any.txt", {})
    except InputError as error:
        assert str(error).startswith("any.txt: ")
    else:
        assert items and all(item.question and item.answer for item in items)


@needs_shared
@pytest.mark.parametrize(
    ("name", "size", "first_answer"),
    [
        ("aime24", 30, "204"),
        ("amc23", 40, "27.0"),
        ("aqua", 254, "A"),
        ("gsm8k", 1319, "18"),
        ("math500", 500, "\\left( 3, \\frac{\\pi}{2} \\right)"),
        ("mawps", 2065, "43.0"),
    ],
)
def test_public_sets_read_as_they_are(name, size, first_answer):
    items = load_items(str(SHARED / f"math/{name}.jsonl"), {})
    assert (len(items), items[0].answer) == (size, first_answer)
