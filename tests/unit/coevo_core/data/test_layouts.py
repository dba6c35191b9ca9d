"""What the columns and cells of a question file mean, however they are laid out."""

import json
import logging
from datetime import date, time
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from openpyxl.cell.rich_text import CellRichText, TextBlock
from openpyxl.cell.text import InlineFont

from coevo_core.data.items import with_choices
from coevo_core.data.sources import load_items
from coevo_core.errors import InputError


def read(*rows, **names):
    Path("q.jsonl").write_text("\n".join(map(json.dumps, rows)))
    return load_items("q.jsonl", names)


def typed(text):
    Path("q.csv").write_text(text)
    return load_items("q.csv", {})


def answers(items):
    return [item.answer for item in items]


def saved(book):
    book.save("q.xlsx")
    return load_items("q.xlsx", {})


def sheet_with(value, number_format="General"):
    book = openpyxl.Workbook()
    book.active.append(["question", "answer"])
    book.active.append(["q", value])
    book.active["B2"].number_format = number_format
    return book


METALS = ["Iron", "Neon", "Zinc"]
CHOICES = [
    {"options": METALS},
    {"options": {"B": "Neon", "C": "Zinc", "A": "Iron"}},
    {"options": {"(c)": "Zinc", "(a)": "Iron", "(b)": "Neon", "(d)": None}},
    {"options": {"2": "Neon", "1": "Iron", "3": "Zinc"}},
    {"options": ["B) Neon", "A) Iron", "C) Zinc"]},
    {"choices": {"text": ["Zinc", "Neon", "Iron"], "label": ["C", "B", "A"]}},
    {"choices": [{"label": c, "text": METALS["ABC".index(c)]} for c in "BCA"]},
    {"choices": "['Iron' 'Neon' 'Zinc']"},
    {"choices": "{'text': array(['Iron', 'Neon', 'Zinc'], dtype=object)}"},
    {"mc_b": "Neon", "mc_a": "Iron", "mc_c": "Zinc"},
    {"C": "Zinc", "B": "Neon", "A": "Iron"},
    *(
        {form.format(label): text for label, text in zip(labels, METALS, strict=True)}
        for form in ("choice_{}", "Option {}", "op{}", "answer-{}", "Choice ({})")
        for labels in ("abc", "123", "012")
    ),
]


@pytest.mark.parametrize("choices", CHOICES, ids=str)
def test_choices_keep_their_letters_in_any_layout(choices):
    for answer in ("B", "b", "(B)", "Option B", "B. Neon", "\\text{B}", "Neon", "neon"):
        (item,) = read({"question": "Gas?", **choices, "answer": answer})
        assert (item.question, item.answer) == (with_choices("Gas?", METALS), "B")


@given(st.permutations("ABCD"), st.sampled_from("ABCD"))
def test_the_order_of_a_files_keys_never_moves_the_answer(order, key):
    (item,) = read({"question": "q", "options": {c: f"is {c}" for c in order}, "answer": key})
    assert item.answer == key and f"{key}. is {key}" in item.question


GERMS, LANGUAGES = ["E. coli", "B. cereus", "Yeast", "Mould", "Algae"], ["Go", "C", "Java"]


@pytest.mark.parametrize(
    ("rows", "letters"),
    [
        ([(GERMS, "E. coli"), (GERMS, "B. cereus"), (GERMS, "E")], "ABE"),
        ([(["C", "Go"], "C")], "A"),
        ([(["[2]", "[1]"], "[1]"), (["#N/A", "0"], "#N/A")], "BA"),
        ([(LANGUAGES, "C"), (METALS, "Zinc")], "BC"),
        ([(LANGUAGES, "C"), (METALS, "A")], "CA"),
        ([(["1.50", "2.50"], 2.5), ([10, 20], 10.0)], "BA"),
        ([(METALS, 0), (METALS, 2)], "AC"),
        ([(METALS, 3), (METALS, 2)], "CB"),
        ([([2, 1, 7], 1), ([10, 20], 20)], "BB"),
        ([([-1, 1.5, 15], -1), ([-1, 1.5, 15], 1.5)], "AB"),
        ([({"1": "x", "2": "y", "3": "z"}, 2)], "B"),
        ([({"A": "x", "B": "", "D": "z"}, "D")], "D"),
        ([({"T": "True", "F": "False"}, "F")], "B"),
    ],
)
def test_the_other_rows_tell_how_an_answer_points_at_its_choice(rows, letters):
    items = read(*({"question": "q", "options": own, "answer": key} for own, key in rows))
    assert answers(items) == [*letters]


@pytest.mark.parametrize(
    ("choices", "answer", "cause"),
    [
        (LANGUAGES, "C", "could mean choice C by its label, or B by its text"),
        (METALS, 1, "B by a count from 0, or A by a count from 1"),
        (METALS, "D", "not clearly one"),
        (METALS, "B. Zinc", "not clearly one"),
        (METALS, "A, B", "not clearly one"),
        (["x", "x"], "x", "not clearly one"),
        ({"A": "x", "B": "", "C": "z"}, "B", "not clearly one"),
        ("x|y", "A", "should be a JSON list"),
        ([*"abcdefghijk"], "A", "more than 10 choices"),
    ],
)
def test_an_answer_that_points_at_no_one_choice_is_refused(choices, answer, cause):
    with pytest.raises(InputError, match=f"line 1: .*{cause}"):
        read({"question": "q", "options": choices, "answer": answer})


def test_an_answer_that_is_in_no_lettered_column_is_refused():
    with pytest.raises(InputError, match="'Gold' is not clearly one of the choices"):
        typed("question,A,B,answer\nGas?,Iron,Neon,Gold")


def test_the_terms_of_a_sum_are_not_choices(caplog):
    items = typed("question,a,b,answer\n3+4?,3,4,7\n1+1?,1,1,2\n5+0?,5,0,5\n")
    assert answers(items) == ["7", "2", "5"] and "'a', 'b'" in caplog.text


@pytest.mark.parametrize(
    ("row", "question"),
    [
        ({"instruction": "Add.", "input": "2 3"}, "Add.\n2 3"),
        ({"instruction": "Add 2 and 3.", "input": ""}, "Add 2 and 3."),
        ({"question": "Sum?", "input": [2, 3]}, "Sum?\n[2, 3]"),
        ({"question": "Sum?", "input": "Sum?"}, "Sum?"),
        ({"Story": "Al has 5.", "question": "Sum?"}, "Al has 5.\nSum?"),
        ({"query": "Q", "instruction": "I", "background": ["B", "C"]}, "I\nB\nC\nQ"),
        ({"prompt": [{"role": "user", "content": "Sum?"}]}, "Sum?"),
        ({"prompt": [{"role": "user", "content": [{"type": "text", "text": "Sum?"}]}]}, "Sum?"),
        (
            {"prompt": [{"role": "system", "content": "S"}, {"role": "user", "content": "U"}]},
            "␞system: S\n␞user: U",
        ),
    ],
)
@pytest.mark.parametrize("kind", ["maths", "text", "rubric"])
def test_every_part_of_a_question_is_shown(row, question, kind, caplog):
    truth = {"rubric": ["Says 5."]} if kind == "rubric" else {"output": "5"}
    assert read(row | truth, answers=[kind])[0].question == question
    assert not caplog.text


def test_every_column_that_is_not_used_is_named_once(caplog):
    rows = [
        {"question": "q", "answer": 1, "blank": ""},
        {"question": "r", "answer": 1, "hint": "h"},
    ]
    read(*rows)
    typed("question,,answer,Level\nq,stray,1,easy\n")
    warned = [record.message for record in caplog.records if record.levelno == logging.WARNING]
    assert [text.split(": ")[2].partition(".")[0] for text in warned] == [
        "'hint'",
        "'column 2', 'Level'",
    ]


ASKED, SAID = {"role": "user", "content": "2+2?"}, {"role": "assistant", "content": "\\boxed{4}"}


@pytest.mark.parametrize("suffix", ["jsonl", "parquet", "csv", "xlsx"])
@pytest.mark.parametrize(
    "row",
    [
        {"prompt": [ASKED], "reward_model": {"style": "rule", "ground_truth": "4"}},
        {"prompt": [ASKED], "solution": "4"},
        {"prompt": [ASKED], "completion": [SAID]},
        {"messages": [ASKED, SAID]},
        {"messages": [ASKED, SAID], "answer": 4},
        {"question": "2+2?", "answer": ["4"]},
        {"question": "2+2?", "answer": [4]},
    ],
)
def test_trainers_layouts_read_as_pandas_saves_them(row, suffix):
    frame, name = pd.DataFrame([row]), f"q.{suffix}"
    frame.to_json("q.jsonl", orient="records", lines=True)
    frame.to_parquet("q.parquet")
    pd.read_parquet("q.parquet").to_csv("q.csv")
    frame.to_excel("q.xlsx")
    assert [(item.question, item.answer) for item in load_items(name, {})] == [("2+2?", "4")]


def test_tools_and_calls_may_be_in_openais_wrapper():
    tool, call = {"name": "pay"}, {"name": "pay", "arguments": '{"sum": 5}'}
    bare = {"question": "Pay 5.", "tools": [tool], "ground_truth": [{"pay": {"sum": [5]}}]}
    tools, calls = ([{"type": "function", "function": one}] for one in (tool, call))
    assert read(bare) == read(bare | {"tools": tools})
    assert read(bare) == read(bare | {"tools": tools, "ground_truth": calls})


@pytest.mark.parametrize(
    ("cells", "accepted"),
    [
        ({"answer": ["1/2", "0.5", "half"]}, "1/2\n0.5\nhalf"),
        ({"answers": [{"text": "4"}, {"text": "four"}]}, "4\nfour"),
        ({"answers": [2, 3]}, "2\n3"),
        ({"accepted_answers": ["2", "3"]}, "2\n3"),
        ({"answer": "x = 1,\ny = 2"}, "x = 1, y = 2"),
        ({"solution": "So $x = \\boxed{2}$ or $x = \\boxed{3}$."}, "2 and 3"),
    ],
)
def test_several_accepted_answers_are_told_from_the_parts_of_one(cells, accepted):
    assert answers(read({"question": "q", **cells})) == [accepted]
    pd.DataFrame([{"question": "q", **cells}]).to_csv("q.csv")
    assert answers(load_items("q.csv", {})) == [accepted]


def test_a_typed_interval_is_no_list_and_numpys_list_is_one():
    text = f'question,answer\nq,"[1, 2]"\nr,"[0, 1)"\ns,{np.array(["NYC", "New York"])}\n'
    assert answers(typed(f"question,answer\nq,{[np.int64(4)]}")) == ["4"]
    assert answers(typed(text)) == ["[1, 2]", "[0, 1)", "NYC\nNew York"]


def test_rows_with_no_id_get_one_that_no_other_has():
    items = typed("id,question,answer\n2,a,1\n,b,1\n,c,1\nx,d,1\n")
    assert [item.id for item in items] == ["2", "row 2", "3", "x"]


@pytest.mark.parametrize("separator", ";\t")
@pytest.mark.parametrize(
    ("written", "meant"),
    [
        (["12,5%", "3,50 €", "1.500", "1,500"], ["12.5%", "3.50 €", "1500", "1.500"]),
        (
            ["-0,25", "1\xa0234,5", "1,5E+10", "2,5 km/h"],
            ["-0.25", "1234.5", "1.5E+10", "2.5 km/h"],
        ),
        (["EUR 3,50", "2,5 Mio. €", "So \\boxed{1,5}."], ["EUR 3.50", "2.5 Mio. €", "1.5"]),
        (["1.234.567", "€ 1.200", "12.03.2024"], ["1234567", "€ 1200", "12.03.2024"]),
        (["0.5", "1.500", "1,500", "1,2,3"], None),
        (["(1,2)", "2, 3", "1,5 or 2", "192.168.100.200", "100 200", "7"], None),
    ],
)
def test_a_files_plain_numbers_tell_its_decimal_mark(separator, written, meant):
    lines = [f"question{separator}answer", *(f"q{separator}{one}" for one in written)]
    assert answers(typed("\n".join(lines))) == (meant or written)


def test_between_commas_only_a_clear_decimal_comma_is_one():
    assert answers(typed('question,answer\nq,"1,500"\nq,"2,3"\nq,1.500')) == [
        "1,500",
        "2,3",
        "1.500",
    ]
    assert answers(typed('question,answer\nq,"12,5%"\nq,"2,3"')) == ["12.5%", "2.3"]


@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        ("q;1.500", "write 1500 or 1.5000"),
        ("q;2,3\nq;0.5", "write 2.3 or 2, 3"),
        *((f"q;{one}", "failed formula") for one in ("#N/A", "#DIV/0!", "#WERT!", "#¿NOMBRE?")),
        *((f"q;{one}", "failed formula") for one in ("########", "Err:502", "#NAME?")),
        *((f"q;{one}", "failed sum") for one in ("Infinity", "-inf", "NaN")),
        ("#REF!;1", "'question' holds #REF!"),
    ],
)
def test_a_cell_that_is_broken_or_could_be_two_numbers_is_refused(lines, cause):
    with pytest.raises(InputError, match=f"line 2: .*{cause}"):
        typed(f"question;answer\n{lines}")


def test_what_only_looks_like_a_failure_is_kept():
    written = ["#FF0000", "#1", "C#", "N/A", "None", "\\infty"]
    assert answers(typed("question,answer\n" + "".join(f"q,{one}\n" for one in written))) == written
    with pytest.raises(InputError, match="'answer' is Infinity"):
        read({"question": "q", "answer": float("inf")})


RAISED = InlineFont(vertAlign="superscript")


@pytest.mark.parametrize(
    ("value", "number_format", "answer"),
    [
        (25, '0"%"', "25%"),
        (25, "0\\%", "25%"),
        (25, '0.0" %"', "25%"),
        (0.125, "0.0%", "12.5%"),
        (0.25, "[Red]0%;-0%", "25%"),
        (1.125, "#,##0.00 [$€-407]", "1.125"),
        (date(2021, 3, 4), "dd/mm/yyyy", "2021-03-04"),
        (time(9, 5), "h:mm", "9:05"),
        (True, "General", "true"),
        (CellRichText("10", TextBlock(RAISED, "6")), "General", "10^6"),
        (CellRichText("10", TextBlock(RAISED, "-3"), " m"), "General", "10^{-3} m"),
        (CellRichText(TextBlock(InlineFont(strike=True), "20"), "25"), "General", "25"),
    ],
)
def test_a_sheets_cell_reads_as_it_is_meant(value, number_format, answer):
    assert answers(saved(sheet_with(value, number_format))) == [answer]


@pytest.mark.parametrize(
    ("value", "number_format", "cause"),
    [(date(2024, 1, 2), "d-mmm", "typed as a fraction"), ("#DIV/0!", "General", "holds #DIV/0!")],
)
def test_a_sheets_broken_cell_is_named(value, number_format, cause):
    with pytest.raises(InputError, match=f"row 2: .*{cause}"):
        saved(sheet_with(value, number_format))


def test_a_story_merged_beside_its_questions_belongs_to_each():
    book = openpyxl.Workbook()
    for line in (["story", "question", "answer"], ["S", "a", 1], [None, "b", 2], [None, "c", 3]):
        book.active.append(line)
    book.active.merge_cells("A2:A3")
    book.active["XFD1048576"].number_format = "0"
    assert [item.question for item in saved(book)] == ["S\na", "S\nb", "c"]


@pytest.mark.parametrize(
    "latex",
    [
        *(r"\tan x", r"What is \tan(45)?", r"$x \neq 0$", r"\rho", r"$2\theta$", r"$x \to 0$"),
        *(r"$a \ne b$", r"if x \ne 0", r"$h\nu$", r"\nu", r"$\nabla f$", r"x \notin A"),
        *(r"5\text{ cm}", r"$\beta$", r"\forall x", r"a\rangle", r"\tau", r"$\neg p$", r"\sqrt2"),
    ],
)
@pytest.mark.parametrize(
    "row", ['"question": "{}", "answer": 1', '"q": "q", "golden_answers": ["{}"]']
)
def test_latex_with_one_backslash_is_refused(latex, row):
    Path("q.jsonl").write_text("{" + row.format(latex) + "}")
    with pytest.raises(InputError, match=r"line 1: .*LaTeX needs a double backslash"):
        load_items("q.jsonl", {})


@pytest.mark.parametrize(
    "text",
    [
        *("a) 1\ne) 5 for $x$", "One\nequal part", "Name\tanswer\ttotal", "$$\nu = x$$"),
        *("if a:\n\top = 1\n\text = 2", "x = 1\neq = 2", "See\ne.g. this", "Pay $5\ne poi $6"),
        *("for x in y\ni = 0", "Fruit\tan apple", "Sums\nother things"),
    ],
)
def test_real_tabs_and_line_breaks_stay(text):
    assert read({"question": text, "answer": 1})[0].question == text
