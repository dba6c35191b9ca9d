"""The task shows a schema, draws queries from it, reads test rows and grades by execution."""

import json
import random
from pathlib import Path

import pytest
from helpers import needs_bwrap
from shop import ENGINES, SECRET, SHOP, make_database, recipe_on, task_on

from coevo_core import scheduler
from coevo_core.config.schema import Prompts
from coevo_core.errors import InputError
from coevo_core.prompting import Prompter
from coevo_core.recipe.lengths import check_prompts
from coevo_core.records import HeldOut
from coevo_core.sampling.reply import Reply
from coevo_core.sql.composing import Draft, ordered
from coevo_core.sql.drafts import sound
from coevo_core.sql.runner import _result, runner_of
from coevo_core.sql.templates import FORMS

pytestmark = needs_bwrap


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    return make_database(tmp_path_factory.mktemp("shop"))


def write_rows(*rows):
    Path("test.jsonl").write_text("\n".join(map(json.dumps, rows)))
    return "test.jsonl"


@pytest.mark.parametrize("engine", ENGINES)
def test_the_prompt_spells_names_as_a_query_must_and_shows_no_value(engine):
    prompt = task_on(make_database(engine=engine)).prompt("Who?")
    lines = prompt.system.splitlines()
    assert '"order"("order id", buyer, "group", "the ""net"" price")' in lines
    assert {"returns(reason)", "contacts(name, address)", '"order".buyer = people.id'} <= {*lines}
    assert engine in lines[0].lower() and prompt.user == "Who?" and len(prompt.form) == 1
    assert "Oslo" not in str(prompt.turns())


@pytest.mark.parametrize("engine", ENGINES)
def test_an_excluded_column_takes_along_all_that_may_repeat_it(engine):
    schema = task_on(make_database(engine=engine), exclude=["People.Email", "buyer"]).database
    assert {table.name: len(table.columns) for table in schema.tables} == {
        "people": 5,
        "order": 3,
        "returns": 1,
    }
    assert not [*schema.links()]


@pytest.mark.slow
@pytest.mark.parametrize("engine", ENGINES)
def test_every_template_runs_and_quotes_its_values_but_no_excluded_one(engine):
    task = task_on(make_database(engine=engine), exclude=["email"])
    drafts = task.drafts(120 if engine == "sqlite" else 40, random.Random(1))
    assert drafts == task.drafts(len(drafts), random.Random(1))
    assert len({one.question for one in drafts}) == len(drafts)
    assert all(value in one.question for one in drafts for value in one.values)
    assert SECRET not in str(drafts).lower() and "returns" not in str(drafts)
    results = map(_result, task._runner._known.values())
    failures = {one.message for one in results if one.problem}
    assert not failures
    assert engine != "sqlite" or {one.form for one in drafts} >= {*FORMS} - {"both"}


def test_a_draft_is_dropped_if_a_wrong_query_could_match_it(shop):
    names, settings = "SELECT name FROM people", recipe_on(shop).settings.sandbox
    kept = [
        Draft(f"{names} WHERE age > 30", "", looser=(names,)),
        ordered(Draft(names, ""), "age", True, 1),
    ]
    dropped = [
        Draft(f"{names} WHERE age > 3", "", looser=(names,)),
        ordered(Draft(names, ""), "age", True, 2),  # two people are 45
        Draft(f"{names} WHERE age > 99", ""),
        Draft("SELECT count(*) FROM returns", ""),
        Draft("SELECT max(reason) FROM returns", ""),
        Draft("SELECT 1 FROM people a, people b, people c", ""),
    ]
    assert sound([*dropped, *kept], runner_of(shop, settings)) == kept


@pytest.mark.parametrize(
    ("sql", "cause"),
    [
        ({"tables": ["peple"]}, "sql.tables: the database has no table 'peple'. Did you mean"),
        ({"exclude": ["people.mail"]}, "sql.exclude: .* Did you mean 'people.email'"),
        ({"tables": ["returns"]}, "none of the tables has rows"),
        ({"tables": ["returns"], "exclude": ["reason"]}, "leaves no column"),
        ({"path": None}, "add --data FILE"),
    ],
)
def test_settings_that_leave_nothing_to_practise_are_refused(shop, sql, cause):
    with pytest.raises(InputError, match=cause):
        recipe_on(shop, sql=sql).task.validate()


def test_a_view_that_cannot_be_read_is_named_and_a_broken_one_is_left_out(caplog):
    path = make_database(
        script=SHOP
        + """CREATE VIEW bad AS SELECT json(name) AS j FROM people;
        CREATE VIEW broken AS SELECT * FROM returns; DROP TABLE returns;"""
    )
    task = task_on(path)
    assert task.examples() and "broken" not in task.prompt("?").system
    assert "practised on 'bad', which" in caplog.text


def test_a_schema_too_large_for_the_prompt_names_the_key_that_narrows_it(random_model):
    columns = ", ".join(f"a_rather_long_name_{number} TEXT" for number in range(50))
    path = make_database(script="".join(f"CREATE TABLE t{n} ({columns});" for n in range(40)))
    with pytest.raises(InputError, match=r"limit is 50,000; name fewer in sql\.tables"):
        task_on(path).validate()
    recipe = recipe_on(path, sql={"tables": [f"t{n}" for n in range(20)]})
    with pytest.raises(InputError, match=r"solver's prompt .* fewer tables in sql\.tables"):
        check_prompts(recipe, Prompter(str(random_model), None, Prompts()))


def test_rows_that_share_a_query_share_a_cluster(shop, caplog):
    source = write_rows(
        {"question": "How many?", "query": "SELECT count(*) FROM people;"},
        {"question": "Count them.", "query": "```sql\nselect COUNT(*)\nfrom people\n```"},
        {"question": "Why?", "query": "SELECT reason FROM returns"},
    )
    first, second, third = task_on(shop).load(source, {})
    assert first.document == second.document != third.document
    assert first.answer == "SELECT count(*) FROM people"
    assert "1 of 3 queries return no rows" in caplog.text


def test_a_test_row_whose_query_fails_is_refused(shop):
    rows = [{"question": "Who?", "SQL": f"SELECT {name} FROM people"} for name in ("age", "agee")]
    with pytest.raises(InputError, match=r"test.jsonl: .* id 2 fails on .*no such column: agee"):
        recipe_on(shop, eval={"datasets": [write_rows(*rows)]}).task.validate()


def test_a_grade_says_whether_the_query_ran_and_keeps_empty_results_apart(shop):
    task, ages = task_on(shop), "SELECT age\n\nfrom people"

    def grade(text, gold=ages):
        item = HeldOut(0, "test", "set", "1", "?", gold, "sql")
        return scheduler.run(task.grade(item, Reply((), text=text), None))

    assert grade(task.ideal_reply(ages)).credit == {"runs": 1, "with_rows": 1}
    assert grade("<think>SELECT age FROM people;</think>SELECT 1").credit["with_rows"] == 0
    assert grade("SELECT 1 WHERE 0", "SELECT * FROM returns").credit == {"runs": 1, "no_rows": 1}
    assert grade("SELECT agee").error == "query_failed: no such column: agee"
    assert (grade("No.").error, grade("No.").credit["runs"]) == ("no_answer", 0)
    assert task.match("SELECT 1", "SELECT agee").weight == 0


def test_an_engines_message_cannot_carry_an_excluded_value(shop):
    query = "SELECT json_extract('{}', email) FROM people"
    assert SECRET in task_on(shop).match(query, "SELECT 1").problem
    reward = task_on(shop, exclude=["email"]).match(query, "SELECT 1")
    assert reward.problem == "query_failed" and SECRET not in str(reward)


@pytest.mark.parametrize("engine", ENGINES)
def test_the_check_names_the_join_that_a_failing_query_lacks_and_no_hidden_column(engine):
    def found(task, query):
        return scheduler.run(task.inspect("?", Reply((), text=query)))

    task = task_on(path := make_database(engine=engine))
    join = ' JOIN {} ON "order".buyer = people.id.'
    assert found(task, 'SELECT city FROM "order"').endswith(
        "city is in people, so" + join.format("people")
    )
    assert found(task, "SELECT name FROM people WHERE buyer = 1").endswith(join.format('"order"'))
    assert found(task, "SELECT name FROM people") == ""
    assert found(task, "SELECT name FROM people WHERE age > 99") == "It returns nothing."
    for query in ("SELECT reason FROM people", 'SELECT city, size FROM people, "order"'):
        assert "It fails: " in (said := found(task, query)) and " so JOIN " not in said
    hiding = task_on(path, exclude=["people.email"])
    assert found(hiding, 'SELECT email FROM "order"') == "It fails."
