"""Reads the held-out and the given questions once, so that every round sees the same ones."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from coevo_core.data.given import Needs, load_given
from coevo_core.data.held_out import kept_from_training, load_held_out
from coevo_core.images import store
from coevo_core.progress import log
from coevo_core.recipe.traits import given_needs, given_of, loader_of
from tasks.files import CHECKED, COUNTS, GIVEN, HELD_OUT, IMAGES, LABELLED, PASSAGES, POOL, Table
from tasks.stage import Job, Stage

_READ_BY = ("datasets", "validation", "seen", "keep", "columns", "answers", "context")


def load_data(job: Job) -> None:
    items = load_held_out(job.settings.eval, job.read(PASSAGES), loader_of(job.recipe))
    job.write(HELD_OUT, items)
    _save_images(job, HELD_OUT, (item.question for item in items))
    for (dataset, split), count in Counter((item.dataset, item.split) for item in items).items():
        log.info(f"{dataset}: {count:,} {split} questions")


def start_pool(job: Job) -> None:
    """Only `watch` reads `given`, so a recipe that needs no answers cannot see them."""
    needs, held_out = given_needs(job.recipe), [*kept_from_training(job.stream(HELD_OUT))]
    tasks = load_given(given_of(job.recipe), needs, held_out)
    job.write(GIVEN, tasks)
    _save_images(job, GIVEN, (task.text for task in tasks))
    job.write(
        POOL, tasks if needs.answers else [replace(t, label=None, solution=None) for t in tasks]
    )
    job.write(COUNTS, [])
    log.info(f"{len(tasks):,} given questions, {'with' if needs.answers else 'without'} answers")
    if ":" in job.settings.recipe and not needs.answers and any(one.label for one in tasks):
        log.warning('their answers are removed; a recipe sees them only with "labels" in `needs`')


def load_labelled(job: Job) -> None:
    needs = Needs(True, (job.recipe.task.kind,), load=loader_of(job.recipe))
    held_out = [*kept_from_training(job.stream(HELD_OUT))]
    job.write(LABELLED, rows := load_given(job.settings.labelled, needs, held_out, "labelled"))
    log.info(f"{len(rows):,} labelled questions")
    _save_images(job, LABELLED, (row.text for row in rows))


def _save_images(job: Job, table: Table[Any], texts: Iterable[str]) -> None:
    if IMAGES[table] in job.stage.outputs:
        store.save(texts, job.output(IMAGES[table]))


LOAD_DATA = Stage(
    name="load_data",
    version=4,
    run=load_data,
    params=("task", *(f"eval.{key}" for key in _READ_BY)),
    inputs=(CHECKED, PASSAGES),
    outputs=(HELD_OUT,),
)

START_POOL = Stage(
    name="start_pool",
    version=3,
    run=start_pool,
    params=("recipe", "task", "given"),
    inputs=(HELD_OUT,),
    outputs=(GIVEN, POOL, COUNTS),
)

LOAD_LABELLED = Stage(
    name="load_labelled",
    version=1,
    run=load_labelled,
    params=("recipe", "task", *(f"labelled.{key}" for key in ("source", "limit", "columns"))),
    inputs=(HELD_OUT, POOL),
    outputs=(LABELLED,),
)
