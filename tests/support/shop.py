"""Makes a small database with all that a real one may have, and the `sql` task on it."""

import sqlite3
from contextlib import closing
from pathlib import Path

import duckdb

from coevo_core.config.validation import merge
from coevo_core.recipes.catalog import configure, preset_values

ENGINES = ("sqlite", "duckdb")
SECRET = "hush"
SHOP = """
    CREATE TABLE people (id INTEGER PRIMARY KEY, name TEXT, city TEXT, age INTEGER, email TEXT,
        photo BLOB, shouted TEXT GENERATED ALWAYS AS (upper(email)));
    INSERT INTO people (id, name, city, age, email, photo) VALUES
        (1, 'Ann', 'Oslo', 31, 'hush1', 'a'), (2, 'O''Hara', 'Oslo', 45, 'hush2', NULL),
        (3, 'Bo "B" Li', 'Lima', 22, 'hush3', 'b'), (4, 'Cy', NULL, 45, 'hush4', NULL),
        (5, 'Di', 'Oslo', 58, 'hush5', NULL);
    CREATE TABLE "order" ("order id" INTEGER PRIMARY KEY, buyer INTEGER REFERENCES people (id),
        "group" TEXT, "the ""net"" price" DOUBLE);
    INSERT INTO "order" VALUES (1, 1, 'tea', 2.5), (2, 1, 'jam', 4), (3, 2, 'tea', 7.25),
        (4, 3, 'tea', 1.1);
    CREATE TABLE returns (reason TEXT);
    CREATE VIEW contacts AS SELECT name, email AS address FROM people;
    CREATE VIEW letters AS SELECT address AS sent_to FROM contacts;
    CREATE VIEW teas AS SELECT * FROM "order" WHERE "group" = 'tea';
"""


def make_database(folder=".", engine="sqlite", script=SHOP):
    path = Path(folder, f"it's a #shop.{engine}")
    if engine == "sqlite":
        with closing(sqlite3.connect(path)) as connection:
            connection.executescript(script)
    else:
        with duckdb.connect(path) as connection:
            connection.execute(script)
    return path


def recipe_on(path, preset="smoke", **changes):
    values = merge(preset_values("text_to_sql", preset), {"sql": {"path": str(path)}})
    return configure(merge(values, changes))


def task_on(path, **sql):
    return recipe_on(path, sql=sql).task
