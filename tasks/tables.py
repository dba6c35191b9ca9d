"""Gives a stage's recipe the tables among the stage's inputs, and writes back the state."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from coevo_core.corpus.indexes import BM25, Dense
from coevo_core.corpus.library import Library
from coevo_core.data.given import without_copies
from coevo_core.data.held_out import KEEP, SEEN, kept_from_training, leaking
from coevo_core.errors import InputError
from coevo_core.progress import log
from coevo_core.recipe.tables import Tables
from coevo_core.records import Count
from tasks.files import (
    COUNTS,
    EVALS,
    GIVEN,
    HELD_OUT,
    INDEX,
    LABELLED,
    PASSAGES,
    POOL,
    VECTORS,
    Table,
)

if TYPE_CHECKING:
    from tasks.stage import Job


def tables_of(job: "Job") -> Tables:
    def kind() -> str | None:
        return next((entry.kind for entry in job.stream(GIVEN)), None)

    has_given = GIVEN in job.stage.inputs
    return Tables(partial(_stream, job), partial(_library, job), kind if has_given else None)


def state_rows(job: "Job", kept: Iterable[Table[Any]]) -> Iterator[list[Any]]:
    """Yields the rows that each of these tables of the state has now."""
    tables = job.recipe.tables
    for table in kept:
        rows: Any = getattr(tables, table.view)
        if table == COUNTS:
            rows = (Count(0, *pair) for pair in rows.items())
        elif table == POOL and (drawn := tables.ledger.drawn.get(POOL.view)) is not None:
            rows = (replace(entry, drawn=number in drawn) for number, entry in enumerate(rows))
        yield [replace(row, round=job.round) for row in rows]


def require_recorded(job: "Job", kept: Collection[str]) -> None:
    """Refuses to lose rows that an episode has recorded in a table of another stage."""
    for name, rows in job.recipe.tables.ledger.recorded.items():
        if rows and name not in kept:
            raise InputError(
                f"the recipe adds to the table '{name}' in {job.stage.name}, which does not write "
                "it. Use `reply` there, or move that step to the phase that makes the table."
            )


def index_of(job: "Job") -> Path | None:
    """Finds the folder with the newest encoder and its vectors, if the search is dense."""
    trained = (
        path for one in job.stage.inputs if one.name == VECTORS.name for path in job.paths(one)
    )
    return next(iter([*(path.parent for path in trained), *job.paths(INDEX)]), None)


def _stream(job: "Job", name: str) -> Iterable[Any]:
    if name == "held_out_answers":  # so that a recipe can keep them out of training
        return (row.answer for row in job.stream(HELD_OUT) if row.split not in (SEEN, KEEP))
    tables = (file for file in job.stage.inputs if isinstance(file, Table) and file != GIVEN)
    found = [t for t in tables if t.name == f"{name}.parquet" and t.span in ("this", "previous")]
    if not found and name in (POOL.view, COUNTS.view):
        return ()
    if not found:
        raise InputError(
            f"the recipe reads the table '{name}' in {job.stage.name}, which does not use it. "
            "Declare it in `state`, or name it in the phase's `uses`."
        )
    if name == HELD_OUT.view:
        return kept_from_training(job.stream(HELD_OUT))
    if name in (POOL.view, LABELLED.view):  # a test file may have grown since
        return without_copies(job.read(*found), [*_stream(job, HELD_OUT.view)], solutions=True)
    return job.stream(*found)


def _library(job: "Job") -> Library:
    """Only an evaluation may read a passage that holds a held-out question."""
    saved = index_of(job)
    library = Library(job.read(PASSAGES), (lambda _: Dense.load(saved)) if saved else BM25)
    if EVALS in job.stage.outputs:
        return library
    if leaks := leaking((passage.text for passage in library.trained), job.read(HELD_OUT)):
        library.withhold(leaks)
        log.warning(f"{len(leaks):,} passages hold a held-out question, and are left out")
    if not library.trained:
        raise InputError(
            "corpus.path: every passage that would train holds a held-out question. To train on a "
            "set and score it too, list it in eval.seen alone."
        )
    return library
