"""With `sandbox.isolation: sqlite`, queries need no bubblewrap, and nothing else runs at all."""

import random
from pathlib import Path

import pytest
from paths import ROOT
from shop import make_database, recipe_on

from coevo_core.config.sandbox import SandboxSettings
from coevo_core.errors import InputError
from coevo_core.sandbox.runner import Program, run_programs
from coevo_core.sql.runner import _result
from coevo_core.sql.templates import FORMS

SQLITE = {"isolation": "sqlite"}


def test_queries_run_without_bubblewrap_and_can_only_read(monkeypatch, caplog):
    monkeypatch.setenv("PATH", "")
    task = recipe_on(make_database(), sandbox=SQLITE | {"seconds": 0.5, "megabytes": 256}).task
    before = sorted(Path().iterdir())
    count, *refused = task.run(
        [
            "SELECT count(*) FROM people",
            "DELETE FROM people",
            f"ATTACH '{Path('other.db').resolve()}' AS other",
            f"VACUUM INTO '{Path('out.db').resolve()}'",
            "SELECT load_extension('x')",
            "SELECT length(printf('%.*c', 900000000, 'x') || 'y') WHERE zeroblob(9e8) || 'a'",
            "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i FROM n) SELECT max(i) FROM n",
        ]
    )
    assert count.rows == 1 and all(one.problem for one in refused)
    assert sorted(Path().iterdir()) == before and not caplog.text


def test_programs_and_duckdb_are_refused():
    with pytest.raises(InputError, match="only queries on a SQLite file"):
        run_programs(SandboxSettings(**SQLITE), [Program("print(1)")])
    with pytest.raises(InputError, match="only queries on a SQLite file"):
        recipe_on(make_database(engine="duckdb"), sandbox=SQLITE).task.run(["SELECT 1"])


def test_every_template_runs_on_the_demos_database_and_writes_none_of_its_test_questions():
    test = ROOT / "examples/garden_test.jsonl"
    task = recipe_on(test.with_name("garden.sqlite"), sandbox=SQLITE).task
    drafts, items = task.drafts(250, random.Random(0)), task.load(str(test), {})
    assert {one.form for one in drafts} == {*FORMS}
    assert all(value in one.question for one in drafts for value in one.values)
    results = map(_result, task._runner._known.values())
    assert all("over 50 rows" in r.message for r in results if r.problem)
    assert not {one.question for one in drafts} & {one.question for one in items}
