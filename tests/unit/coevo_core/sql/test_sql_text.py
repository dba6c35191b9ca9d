"""Queries are found in replies, and rewordings are checked, by their text alone."""

import pytest

from coevo_core.english import plural, singular
from coevo_core.sql.schema import Column
from coevo_core.sql.text import find_query, is_ordered, query_key
from coevo_core.sql.wording import fault_of, scale_of, short_names


@pytest.mark.parametrize(
    ("reply", "query"),
    [
        ("SELECT a FROM t;", "SELECT a FROM t"),
        ("select ';' from t; DROP TABLE t", "select ';' from t"),
        ("We select it so:\n```sql\nSELECT a\n\nfrom t;\n```\nDone.", "SELECT a\n\nfrom t"),
        ("```\nSELECT `a;b` FROM t```", "SELECT `a;b` FROM t"),
        ("With pleasure: SELECT 1\n\nFROM t\n\nIt's done.", "SELECT 1\n\nFROM t"),
        ("with x(a) as (select 1) select a from x", "with x(a) as (select 1) select a from x"),
        ("SELECT 1 -- it's; one\n+ 1;", "SELECT 1 -- it's; one\n+ 1"),
        ("I cannot select that.", None),
        ("", None),
    ],
)
def test_the_first_query_is_read_from_a_reply(reply, query):
    assert find_query(reply) == query


@pytest.mark.parametrize(
    ("query", "ordered"),
    [
        ("SELECT a FROM t order /* x */ by a", True),
        ("SELECT a FROM t UNION SELECT ')' ORDER BY 1", True),
        ("SELECT a FROM (SELECT a FROM t ORDER BY a)", False),
        ("SELECT rank() OVER (ORDER BY a), 'ORDER BY' FROM t -- ORDER BY a", False),
    ],
)
def test_only_the_outer_query_sets_an_order(query, ordered):
    assert is_ordered(query) == ordered


def test_a_key_ignores_layout_but_not_values():
    assert query_key("SELECT a ,b\nFROM T;") == query_key("select A, B from t")
    assert query_key("SELECT 'A'") != query_key("SELECT 'a'")


@pytest.mark.parametrize(
    ("variation", "fault"),
    [
        ("Who in Oslo is older than 30?", None),
        ("Who in oslo is older than 30?", "lacks_a_value"),
        ("Who in Oslo is older than 300?", "lacks_a_value"),
        ("Who in Oslo is older than 30.5?", "lacks_a_value"),
        ("SELECT name WHERE Oslo and 30", "has_sql"),
        ("show people in Oslo above 30", "unchanged"),
        ("Oslo 30", "too_short"),
    ],
)
def test_a_rewording_keeps_every_value_and_has_no_sql(variation, fault):
    assert fault_of(variation, "Show people in Oslo above 30.", ("Oslo", "30")) == fault


def test_a_column_goes_by_a_shorter_name_or_an_adjective_only_if_no_other_could():
    names = ("pet_age", "NetWorthMillions", "owner_id", "birth_year", "death_year")
    age, worth, owner, birth, _ = columns = [Column(name, name, "") for name in names]
    assert short_names(worth, columns) == ["worth millions", "net worth"]
    assert short_names(birth, columns) == ["birth"] and not short_names(owner, columns)
    assert scale_of(age, columns).most == "oldest" and scale_of(birth, columns) is None


@pytest.mark.parametrize("one", ["nursery", "box", "class", "plant", "status"])
def test_a_plural_turns_back(one):
    assert singular(plural(one)) == singular(one) == one
