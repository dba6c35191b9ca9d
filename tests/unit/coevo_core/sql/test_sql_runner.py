"""Queries run on a copy, within limits, and are compared by their rows."""

import json
import sqlite3
from collections import Counter
from contextlib import closing
from itertools import combinations, groupby
from pathlib import Path

import duckdb
import pytest
from helpers import SHARED, needs_bwrap, needs_shared
from shop import ENGINES, make_database, recipe_on, task_on

from coevo_core.errors import InputError

pytestmark = needs_bwrap
ENDLESS = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n)"
QUICK_FIRST = ("sqlite", pytest.param("duckdb", marks=pytest.mark.slow))


def contents(folder):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir()}


@pytest.mark.parametrize("engine", QUICK_FIRST)
def test_rows_are_compared_as_multisets_and_in_order_only_if_it_is_asked_for(engine):
    same = task_on(make_database(engine=engine)).same
    ages = "SELECT age FROM people"
    assert same("SELECT age * 1.0 AS years FROM people ORDER BY 1 DESC", ages)
    assert not same("SELECT DISTINCT age FROM people", ages)
    assert not same(f"{ages} ORDER BY age DESC", f"{ages} ORDER BY age")
    assert same("SELECT 2.0000001, NULL, 0.1 + 0.2", "SELECT 2, NULL, 0.3")
    assert not same("SELECT 0.30001", "SELECT 0.3")
    assert not same("SELECT 9007199254740993", "SELECT 9007199254740992")
    assert not same("SELECT '2'", "SELECT 2")
    assert not same("SELECT 'None'", "SELECT NULL")
    assert same("SELECT photo FROM people", "SELECT p.photo FROM people p")
    assert same("SELECT random()", "SELECT random() AS again")
    assert not same("SELECT nope", "SELECT nope")


@pytest.mark.parametrize("engine", QUICK_FIRST)
def test_a_query_can_only_read(engine):
    task, before = task_on(make_database(engine=engine)), contents(".")
    Path("note.txt").write_text("mine")
    refused = [
        "DELETE FROM returns",
        "WITH x AS (SELECT 1) INSERT INTO returns SELECT 'a' FROM x",
        "SELECT 1; DROP TABLE returns",
        "CREATE TEMP TABLE t AS SELECT 1",
        f"ATTACH '{Path('other.db').resolve()}' AS other",
        f"VACUUM INTO '{Path('out.db').resolve()}'",
        f"COPY people TO '{Path('out.csv').resolve()}'",
        f"SELECT * FROM read_text('{Path('note.txt').resolve()}')",
        f"SELECT load_extension('{Path('note.txt').resolve()}')",
        "PRAGMA writable_schema = 1",
        "SET enable_external_access = true",
        "-- nothing",
    ]
    assert [one.problem for one in task.run(refused)] == ["query_failed"] * len(refused)
    assert task.run(["SELECT key FROM json_each('[5, 6]')"])[0].rows == 2
    assert contents(".") == before | {"note.txt": b"mine"}


@pytest.mark.slow
@pytest.mark.parametrize("engine", ENGINES)
def test_the_engine_refuses_files_and_writes_without_the_sandbox_too(engine):
    path, note = make_database(engine=engine), Path("note.txt").resolve()
    note.write_text("mine")
    task, before = recipe_on(path, sandbox={"isolation": "none"}).task, contents(".")
    refused = [f"SELECT * FROM read_text('{note}')", f"ATTACH '{note}.db' AS b", "DELETE FROM teas"]
    assert all(one.problem for one in task.run(refused))
    assert task.run(["SELECT * FROM people"])[0].rows == 5
    assert contents(".") == before


@pytest.mark.slow
@pytest.mark.parametrize("engine", ENGINES)
def test_time_rows_and_memory_are_limited(engine):
    limits = {"sandbox": {"seconds": 2.0, "megabytes": 512}, "sql": {"max_rows": 5}}
    task = recipe_on(make_database(engine=engine), **limits).task
    huge = "hex(zeroblob(400000000))" if engine == "sqlite" else "repeat('ab', 400000000)"
    slow, long, large, fine = task.run(
        [
            f"{ENDLESS} SELECT max(i) FROM n",
            "SELECT 1 FROM people, teas",
            f"SELECT {huge}",
            "SELECT 1 FROM people",
        ]
    )
    assert slow.problem == "timed_out" and "over 5 rows" in long.message
    assert large.problem == "query_failed" and not fine.problem


def test_a_database_in_wal_mode_is_read_whole_and_left_as_it_is():
    path = make_database()
    with closing(sqlite3.connect(path, isolation_level=None)) as writer:
        writer.executescript("PRAGMA journal_mode = WAL; INSERT INTO returns VALUES ('late');")
        writer.executescript("BEGIN; INSERT INTO returns VALUES ('uncommitted');")
        task, before = task_on(path), contents(".")
        assert task.same("SELECT reason FROM returns", "SELECT 'late'")
        assert [file.name for file in task.files] == [path.name, f"{path.name}-wal"]
        assert contents(".") == before
    path.chmod(0o400)
    task, before = task_on(path), contents(".")
    assert task.same("SELECT reason FROM returns", "SELECT 'late'") and task.prompt("?")
    assert contents(".") == before and [*before] == [path.name]


@pytest.mark.slow
def test_duckdb_is_read_beside_a_writer_with_its_schemas_and_types():
    path = make_database(engine="duckdb")
    with duckdb.connect(path) as writer:
        writer.execute("""
            CREATE SCHEMA "my logs";
            CREATE TABLE "my logs".visits AS SELECT DATE '2020-01-02' AS day, [1.5] AS list,
                TIMESTAMPTZ '2020-01-02 03:04:05+00' AS moment, {'a': 1} AS pair, 1.50 AS fee
        """)
        task, before = task_on(path, tables=["my logs.visits"]), contents(".")
        assert '"my logs".visits(' in task.prompt("?").system
        expected = "SELECT '2020-01-02', [1.5], '2020-01-02 03:04:05+00:00', {'a': 1.0}, 1.5"
        assert task.same('FROM "my logs".visits', expected) and task.examples()
        assert contents(".") == before and len(before) == 2


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"CREATE TABLE t (a);", "no SQLite or DuckDB database"),
        (b"", "no SQLite or DuckDB database"),
        (b"SQLite format 3\0" + b"\xff" * 500, "SQLite cannot read"),
        (b"\0" * 8 + b"DUCK" + b"\xff" * 500, "DuckDB cannot read"),
        (None, "is not a file"),
    ],
)
def test_a_file_that_is_no_database_is_one_clear_error(content, cause):
    if content is not None:
        Path("shop.db").write_bytes(content)
    with pytest.raises(InputError, match=f"^sql.path: .*{cause}"):
        task_on("shop.db").validate()


@pytest.mark.slow
@needs_shared
def test_spiders_queries_all_run_and_compare_as_their_plain_rows_do():
    rows = map(json.loads, (SHARED / "sql/spider_dev.jsonl").read_text().splitlines())
    counts = Counter()
    for name, own in groupby(rows, key=lambda row: row["db_id"]):
        path, queries = SHARED / f"sql/spider/{name}.sqlite", [row["query"] for row in own]
        task = task_on(path)
        results = task.run(queries)
        assert not any(one.problem for one in results)
        counts.update(queries=len(queries), empty=sum(not one.rows for one in results))
        with closing(sqlite3.connect(f"{path.as_uri()}?immutable=1", uri=True)) as plain:
            plain.text_factory = bytes
            bags = {query: Counter(plain.execute(query)) for query in queries}
        hashes = dict(zip(queries, (one.bag for one in results), strict=True))
        for one, other in combinations(bags, 2):
            assert (hashes[one] == hashes[other]) == (bags[one] == bags[other]), (one, other)
            counts.update(pairs=1, equal=bags[one] == bags[other])
        assert all(task.same(query, query) for query in queries)
    print(counts)
    assert (counts["queries"], counts["empty"]) == (972, 49) and counts["equal"]
