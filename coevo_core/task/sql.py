"""Questions about the user's database, each answered by a query and checked by running it."""

import random
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property, lru_cache
from pathlib import Path

from coevo_core.config import fields
from coevo_core.config.fields import Count, Section, setting
from coevo_core.config.params_file import parse_assignment
from coevo_core.corpus.indexes import BM25, best
from coevo_core.data.cells import Cells, as_text
from coevo_core.data.columns import Names
from coevo_core.data.given import Needs, given_items
from coevo_core.data.values import chat_text
from coevo_core.english import name_in_words
from coevo_core.errors import InputError, blaming
from coevo_core.grading.thinking import after_thinking
from coevo_core.hashing import digest
from coevo_core.progress import log
from coevo_core.prompting import Prompt
from coevo_core.records import HeldOut, Item, PoolEntry
from coevo_core.sampling.policy import Policy
from coevo_core.sampling.reply import Reply
from coevo_core.scheduler import Turn, batched
from coevo_core.sql.catalogs import read_schema
from coevo_core.sql.composing import Draft
from coevo_core.sql.copies import engine_of, logs_of, state_of
from coevo_core.sql.drafts import draw_drafts
from coevo_core.sql.hints import missing_join
from coevo_core.sql.prompts import solver_prompt
from coevo_core.sql.runner import Result, Runner, runner_of
from coevo_core.sql.schema import Schema
from coevo_core.sql.selections import shortlist
from coevo_core.sql.text import LONGEST_QUERY, find_query, query_key
from coevo_core.task.base import Grade, Labelled, Text
from coevo_core.task.named import NamedTask
from coevo_core.training.rollouts import Reward

LONGEST_SCHEMA = 50_000  # characters; the model's context may allow fewer
LARGE_SCHEMA = 10_000  # characters, which are about half of a small model's context
MOST_MATCHES = 50  # tables, from which a shortlist is made
EXAMPLES = 3


class Database(Section):
    path: fields.Text | None = setting(None, "a SQLite or DuckDB file", shown=True)
    tables: list[fields.Text] = setting([], "and views to use; empty is all", shown=True)
    exclude: list[fields.Text] = setting([], "columns to hide, as TABLE.COLUMN", shown=True)
    shortlist: Count | None = setting(
        None, "most characters of the schema in a prompt; null is all"
    )
    max_rows: Count = setting(100_000, "a query that returns more fails")


class Sql(NamedTask):
    name = kind = "sql"
    offers = ("votes", "checker", "replies", "database")
    recipe = "text_to_sql"
    right_if = "its query returns the same rows as the expected query"
    shorten = ", or name fewer tables in sql.tables, or set a smaller sql.shortlist"
    schema, section, flags = Database, "sql", {"data": "sql.path"}
    columns = {
        "question": ("question", "prompt", "instruction", "utterance", "text", "input"),
        "answer": ("query", "sql", "gold_sql", "sql_query", "answer", "completion", "output"),
    }

    @classmethod
    def best_recipe(cls, flags: Mapping[str, str]) -> str:
        """A large schema needs a recipe that selects from it."""
        with suppress(InputError, KeyError):  # reading the database says what is wrong with it
            engine_of(path := Path(flags["data"]).resolve())
            named = parse_assignment(f"tables={flags.get('sql.tables', '[]')}", Database())
            schema = _schema_of(path, state_of(path)).only([*map(str, named["tables"])])
            if len(schema.text(with_types=False)) > LARGE_SCHEMA:
                return "ace_sql"
        return cls.recipe

    @property
    def files(self) -> list[Path]:
        return [file for path in super().files for file in (path, *logs_of(path))]

    @cached_property
    def database(self) -> Schema:
        """Describes as much of the database as a model may see."""
        path, own = self._path, self.settings.sql
        with blaming("sql.path"):
            whole = _schema_of(path, state_of(path))
            if not whole.tables:
                raise InputError(f"{path} has no tables")
        with blaming("sql.tables"):
            named = {table.name for table in whole.only(own.tables).tables}
        with blaming("sql.exclude"):
            if not (
                kept := [one for one in whole.without(own.exclude).tables if one.name in named]
            ):
                raise InputError("it leaves no column to ask about")
        schema = Schema(whole.engine, tuple(kept))
        if not own.shortlist and (length := len(schema.text(with_types=True))) > LONGEST_SCHEMA:
            raise InputError(
                f"the {len(kept):,} tables of {path} take {length:,} characters of the prompt, and "
                f"the limit is {LONGEST_SCHEMA:,}; name fewer in sql.tables, or set sql.shortlist"
            )
        return schema

    def shown_for(self, question: str) -> Schema:
        """Returns the database, or with `sql.shortlist` the tables that best match the question."""
        schema, most, typed = self.database, self.settings.sql.shortlist, self.style == "paper"
        if not most or self._length <= most:
            return schema
        found = best(self._index.scores(question), MOST_MATCHES)
        return shortlist(schema, [schema.tables[one] for one in found], most, typed)

    def validate(self) -> None:
        settings = self.settings
        self.prompt("")
        self.run([])  # it starts the sandbox
        self.examples()
        for source in settings.eval.of_task:
            self._check_queries(source, self.load(source, settings.eval.names, quiet=True))
        for key in ("given", "labelled"):
            if (own := getattr(settings, key, None)) and own.source:
                items = given_items(own, Needs(kinds=(self.kind,), load=self.load), True, key)
                self._check_queries(own.source, items)

    def examples(self) -> list[str]:
        """Returns a few questions of the kind that it will practise, each with its query."""
        if hasattr(self.settings, "given"):
            return []
        drafts = self.drafts(EXAMPLES, random.Random(0))
        return [f"{draft.question}\n-> {draft.query}" for draft in drafts]

    def drafts(self, count: int, rng: random.Random) -> list[Draft]:
        """Draws queries that are filled with real values, each with a faithful wording."""
        return draw_drafts(self.database, self._runner, count, rng)

    def load(self, source: str, names: Names, *, quiet: bool = False) -> list[Item]:
        items = super().load(source, names, quiet=quiet)
        # The stage that stores the questions has no sandbox, and `validate` has come before it.
        if not quiet and hasattr(self.settings, "sandbox"):
            empty = sum(not one.rows for one in self._check_queries(source, items))
            if empty:
                log.warning(
                    f"{source}: {empty:,} of {len(items):,} queries return no rows, so many wrong "
                    "ones match them. They are also scored apart."
                )
        return items

    def item(self, cells: Cells, needs_answer: bool) -> Item:
        """Questions with one query share a `document`, and so a cluster in the intervals."""
        value, column = cells.by_role("answer")
        query = as_text(chat_text(value) or "", column).strip()
        query = (query.startswith("```") and find_query(query)) or query.rstrip("; \t\n")
        if needs_answer and not query:
            raise InputError(f"'{column}' is empty")
        if len(query) > LONGEST_QUERY:
            raise InputError(f"'{column}' has over {LONGEST_QUERY:,} characters")
        cluster = digest(query_key(query)) if query else None
        return Item(cells.id, cells.question, query, kind=self.kind, document=cluster)

    def prompt(self, question: str) -> Prompt:
        return solver_prompt(self.shown_for(question), self.style, question)

    def ideal_reply(self, label: str) -> str:
        """Returns the whole text of a perfect reply. Only a query of several lines is fenced."""
        return f"```sql\n{label}\n```" if "\n" in label else f"{label};"

    def spelled(self, label: str) -> str:
        return " ".join(line.strip() for line in label.splitlines())

    def read(self, reply: Text) -> str | None:
        return find_query(after_thinking(reply.text))

    def run(self, queries: Sequence[str]) -> list[Result]:
        return self._runner.run(queries, self.settings.sql.max_rows)

    def same(self, one: str, other: str) -> bool:
        """Two queries are the same if they give the same rows, in any order that `other` sets."""
        found, reference = self.run([one, other])
        return found.matches(reference, other)

    def match(self, answer: str | None, label: str | None) -> Reward:
        """It adds the part `runs`. If the label's own query fails, nothing can be scored."""
        found = self.run([answer])[0] if answer else Result(problem="no_answer")
        expected = self.run([label])[0] if label else Result(problem="no_label")
        is_right, error = found.matches(expected, label or ""), found.problem
        if self._may_quote(found):
            error = f"{error}: {found.message}"
        parts = {"match": is_right, "format": answer is not None, "runs": not error}
        said = f"The rows are {'right' if is_right else 'wrong'}."
        reward = Reward(
            float(is_right),
            {name: float(value) for name, value in parts.items()},
            label=label,
            problem=error,
            feedback=f"The query gave no rows to compare ({error})." if error else said,
        )
        return reward.unless("label_fails" if label and expected.problem else None)

    async def check(self, question: Labelled, reply: Text) -> Reward:
        answer = self.read(reply)
        for query in filter(None, (answer, question.label)):
            await batched(self.run, query, Turn.EARLY)  # beside those of the other episodes
        return self.match(answer, question.label)

    async def inspect(self, question: str, reply: Text) -> str:
        if not (query := self.read(reply)):
            return "It has no query."
        if not (found := await batched(self.run, query, Turn.EARLY)).problem:
            return "It returns nothing." * found.is_blank
        fault = f"It fails: {found.message}." if self._may_quote(found) else "It fails."
        return f"{fault} {missing_join(query, self.database)}".strip()

    async def grade(self, item: HeldOut, reply: Reply, judge: Callable[[], Policy]) -> Grade:
        check = await self.check(PoolEntry(0, item.item_id, item.question, item.answer), reply)
        (gold,) = self._check_queries(item.dataset, [Item(item.item_id, "", item.answer)])
        credit = {"runs": check.parts["runs"], "with_rows" if gold.rows else "no_rows": check.value}
        answer = self.read(reply)
        return Grade(answer, answer, check.value == 1, check.problem, credit)

    def _may_quote(self, result: Result) -> bool:
        """An engine's message may hold any value that the query has read."""
        return bool(result.message) and not self.settings.sql.exclude

    def _check_queries(self, source: str, items: Sequence[Item]) -> list[Result]:
        labelled = [item for item in items if item.answer]
        results = self.run([item.answer for item in labelled])
        failed = [pair for pair in zip(labelled, results, strict=True) if pair[1].problem]
        if failed:
            (item, result), more = failed[0], f" So do {len(failed) - 1:,} more." * bool(failed[1:])
            raise InputError(
                f"{source}: the query of the row with the id {item.id} fails on "
                f"{self._path.name}: {result.message}.{more}"
            )
        return results

    @cached_property
    def _length(self) -> int:
        return len(self.database.text(with_types=self.style == "paper"))

    @cached_property
    def _index(self) -> BM25:
        """A table's own name counts twice."""
        names = ([t.name, t.name, *(one.name for one in t.columns)] for t in self.database.tables)
        return BM25([" ".join(map(name_in_words, own)) for own in names])

    @cached_property
    def _path(self) -> Path:
        if not self.settings.sql.path:
            raise InputError("the task sql needs a database; add --data FILE, or set sql.path")
        with blaming("sql.path"):
            engine_of(path := Path(self.settings.sql.path))
        return path.resolve()

    @cached_property
    def _runner(self) -> Runner:
        return runner_of(self._path, self.settings.sandbox)


@lru_cache(maxsize=1)
def _schema_of(path: Path, state: object) -> Schema:
    return read_schema(path)
