"""The tasks `classify` and `extract` read the user's files, and grade replies."""

import json
from pathlib import Path
from types import SimpleNamespace

import pytest

from coevo_core import scheduler
from coevo_core.data.columns import ANSWERS_OPTIONAL
from coevo_core.data.labels import Label
from coevo_core.data.sources import load_items
from coevo_core.errors import InputError
from coevo_core.recipes.catalog import configure
from coevo_core.records import HeldOut, PoolEntry

SCHEMA = {
    "properties": {
        "city": {"type": "string", "description": "where to"},
        "seats": {"anyOf": [{"$ref": "#/$defs/count"}, {"type": "null"}]},
        "extras": {"type": "array", "items": {"type": "string"}},
    },
    "$defs": {"count": {"type": "integer", "minimum": 1}},
    "additionalProperties": False,
}


def classify(*labels, path=None, **more):
    own = {"labels": [*labels], "path": path}
    return configure({"recipe": "calibrated_labels", "classify": own, **more}).task


def extract(schema=SCHEMA):
    path = written("schema.json", schema if isinstance(schema, str) else json.dumps(schema))
    values = {"extract": {"path": path}, "prompts": {"style": "examples"}}
    return configure({"recipe": "field_votes", **values}).task


def written(name, text, encoding="utf-8"):
    Path(name).write_bytes(text.encode(encoding))
    return name


def graded(task, truth, text):
    item = HeldOut(0, "test", "set", "1", "a text", truth, task.kind)
    return scheduler.run(task.grade(item, SimpleNamespace(text=text), None))


@pytest.mark.parametrize(
    ("name", "content", "encoding"),
    [
        ("t.txt", 'well, a "café"\r\n\r\nno; thanks\r\n', "utf-16"),
        ("t.txt", 'text\nwell, a "café"\nno; thanks', "utf-8-sig"),
        ("t.txt", 'id\ttext\n1\twell, a "café"\n2\tno; thanks', "utf-8"),
        ("t.csv", 'text\n"well, a ""café"""\nno; thanks\n', "utf-8"),
        ("t.csv", 'Customer feedback\n"well, a ""café"""\nno; thanks\n', "utf-8"),
        ("t.csv", 'My tickets\ntext,label\n"well, a ""café""",a\nno; thanks,odd\n', "utf-8"),
        ("t.csv", 'text\nwell, a "café"\ntext\nno; thanks\n', "utf-8"),
        ("t.tsv", 'text\n"well, a ""café"""\nno; thanks\n', "utf-8"),
        ("t.txt", 'Quiz\ntext\tfinal answer\nwell, a "café"\t1\nno; thanks\t2', "utf-8"),
        ("t.jsonl", '{"text": "well, a \\"café\\""}\n{"text": "no; thanks"}', "utf-8"),
    ],
)
def test_texts_are_read_with_or_without_a_header(name, content, encoding):
    for load in (classify("a", "b").load, load_items):
        items = load(written(name, content, encoding), ANSWERS_OPTIONAL)
        assert [item.question for item in items] == ['well, a "café"', "no; thanks"]


def test_a_text_that_mentions_a_column_is_no_header():
    texts = ["Where is it?", "Hi, question", "Thanks"]
    items = load_items(written("t.txt", "\n".join(texts)), ANSWERS_OPTIONAL)
    assert [item.question for item in items] == texts


def test_one_column_of_messages_keeps_the_last_reply_out_of_the_question():
    chat = json.dumps(
        [{"role": "user", "content": "2 + 2?"}, {"role": "assistant", "content": "4"}]
    )
    cell = chat.replace('"', '""')
    (item,) = load_items(written("t.csv", f'messages\n"{cell}"'), ANSWERS_OPTIONAL)
    assert (item.question, item.answer) == ("2 + 2?", "4")


def test_one_column_keeps_a_comma_that_has_no_quotation_marks():
    (item,) = classify("a", "b").load(written("t.csv", "text\nyes, please"), ANSWERS_OPTIONAL)
    assert item.question == "yes, please"


def test_a_test_label_is_matched_to_the_list_or_refused():
    task, rows = classify("lost_card", "-1", "1"), "text,intent\nx,Lost Card\ny,-1\n"
    assert [item.answer for item in task.load(written("t.csv", rows), {})] == ["lost_card", "-1"]
    with pytest.raises(InputError, match=r"line 4: 'lost_car' is not one of.*'lost_card'"):
        task.load(written("t.csv", rows + "z,lost_car\n"), {})


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("l.txt", "bill: about money, mostly\nship\n"),
        ("l.csv", 'label,description\nbill,"about money, mostly"\nship,\n'),
        ("l.json", '{"bill": "about money, mostly", "ship": ""}'),
        ("l.json", '[{"name": "bill", "description": "about money, mostly"}, {"name": "ship"}]'),
    ],
)
def test_a_file_of_labels_may_describe_them(name, content):
    task = classify(path=written(name, content))
    assert task.labels == [Label("bill", "about money, mostly"), Label("ship")]
    assert task.prompt("x").system.endswith("\n- bill: about money, mostly\n- ship")


def test_examples_stand_in_the_prompt_count_as_labels_and_may_not_copy_a_test_row():
    path = written("l.csv", "label,example\nbill,pay me\nbill,a refund\nship,where is my box\n")
    recipe = configure({"recipe": "calibrated_labels", "classify": {"path": path}})
    assert [label for _, label in recipe.task.prompt("x").examples] == ["bill", "ship", "bill"]
    assert recipe.supervision == "3 labelled examples in its prompt"
    test = written("t.csv", "text,label\nWhere is my box?,ship\n")
    with pytest.raises(InputError, match=r"'where is my box' copies a row of t\.csv"):
        classify(path=path, eval={"datasets": [test]}).validate()


@pytest.mark.parametrize(
    ("labels", "cause"),
    [
        ((), "needs its labels"),
        (("one",), "2 to 500 labels"),
        (("Lost card", "lost_card"), "count as the same"),
        (("a", "b" * 81), "1 to 80 characters"),
        (("a", "\x1b[2J"), "1 to 80 characters"),
    ],
)
def test_labels_that_cannot_work_are_refused(labels, cause):
    with pytest.raises(InputError, match=cause):
        classify(*labels).validate()


@pytest.mark.parametrize(
    ("reply", "strict", "lenient"),
    [
        (" Card lost\n", "card_lost", "card_lost"),
        ("<think>card?</think>C++", "C++", "C++"),
        ("It is card_lost.", None, "card_lost"),
        ("Either card or C++", None, None),
        ("cardboard", None, None),
    ],
)
def test_a_reply_is_one_whole_label(reply, strict, lenient):
    grade = graded(classify("card", "card_lost", "C++", "C"), "card_lost", reply)
    assert (grade.strictly.answer, grade.lenient) == (strict, lenient)
    assert grade.strictly.is_right == (strict == "card_lost")
    assert ("missed:card_lost" in grade.credit) == (lenient != "card_lost")
    assert ("missed:card_lost" in grade.strictly.credit) == (strict != "card_lost")


@pytest.mark.parametrize(
    ("reply", "strict", "lenient"),
    [
        ('{"seats": 2.0, "extras": [], "city": " oslo"}', 1, 1),
        ('{"city": "Oslo", "seats": null}', 2 / 3, 2 / 3),
        ('{"city": "Oslo", "seats": 3, "extras": ["tea"]}', 2 / 5, 2 / 5),
        ('{"city": "Oslo", "seats": "2"}', 0, 1 / 2),
        ('```json\n{"city": "Oslo", "other": 1, "seats": 2, "extras": ["t', 0, 1),
        ('{"city": "\\ud83d"}', 0, 0),
        ('{"city": ' + "[" * 5000, 0, 0),
    ],
)
def test_a_reply_is_scored_by_field(reply, strict, lenient):
    task, truth = extract(), '{"city": "Oslo", "seats": 2}'
    grade = graded(task, truth, reply)
    assert (grade.strictly.credit["field_f1"], grade.credit["field_f1"]) == (strict, lenient)
    assert (grade.strictly.is_right, grade.is_right) == (strict == 1, lenient == 1)
    assert "\ud83d" not in (grade.lenient or "")  # which no table could store
    check = task.check(PoolEntry(0, "", "", truth), SimpleNamespace(text=reply))
    assert scheduler.run(check).value == strict


def test_true_objects_are_read_from_json_or_a_cell_and_their_ideal_replies_are_right():
    task = extract(SCHEMA | {"required": ["seats"]})
    rows = '{"text": "x", "answer": {"seats": 2, "city": null}}\n{"text": "y", "answer": {}}'
    cells = 'text,answer\nx,"{""seats"": 2}"\ny,{}\n'
    for source in (written("t.jsonl", rows), written("t.csv", cells)):
        answers = [item.answer for item in task.load(source, {})]
        assert answers == ['{"seats": 2}', '{"seats": null}']
    assert all(graded(task, one, task.ideal_reply(one)).strictly.is_right for one in answers)
    assert "city (where to), seats (integer), extras (array" in task.prompt("x").system


@pytest.mark.parametrize(
    ("answer", "cause"),
    [({"cty": "x"}, "Did you mean 'city'"), ({"seats": 0}, r"at \$\.seats"), ("x", "JSON object")],
)
def test_a_true_object_must_fit_the_schema(answer, cause):
    with pytest.raises(InputError, match=f"line 1: .*{cause}"):
        extract().load(written("t.jsonl", json.dumps({"text": "x", "answer": answer})), {})


@pytest.mark.parametrize(
    ("schema", "cause"),
    [
        ("{'a': 1}", "not JSON"),
        ("[" * 100_000, "nested past"),
        ({"city": "string"}, 'under "properties"'),
        ({"properties": {"a": {"type": "text"}}}, r"properties\.a\.type is not valid"),
        ({"properties": {"a": {"$ref": "other.json#/a"}}}, "none is fetched"),
        ({"properties": {"a": {"$ref": "#/$defs/b"}}}, "leads nowhere"),
        ({"properties": {"a": {"$ref": "#/properties/a"}}}, "in a circle"),
    ],
    ids=range(7),
)
def test_a_schema_that_cannot_work_is_refused(schema, cause):
    with pytest.raises(InputError, match=f"schema.json: .*{cause}"):
        extract(schema).validate()
