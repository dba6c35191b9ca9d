"""The questions that a recipe starts from."""

from collections.abc import Sequence
from typing import NamedTuple

from coevo_core.config.parts import Rows
from coevo_core.config.sets import BENCHMARKS
from coevo_core.data.columns import ANSWERS_OPTIONAL
from coevo_core.data.overlap import overlapping, quoting
from coevo_core.data.sources import Loader, load_items, sample
from coevo_core.errors import InputError, blaming
from coevo_core.grading.programs import checks_in
from coevo_core.progress import log
from coevo_core.records import (
    ANSWER,
    CALLS,
    CODE,
    GAME,
    IMAGES,
    INSTRUCTIONS,
    RUBRIC,
    TEXT,
    Item,
    PoolEntry,
)

KINDS = {
    ANSWER: "questions with short answers",
    CODE: "code problems",
    CALLS: "tool requests",
    TEXT: "questions on a text",
    INSTRUCTIONS: "instructions with rules",
    RUBRIC: "tasks with rubrics",
    GAME: "games",
    IMAGES: "questions on an image",
    "classify": "texts to label",
    "extract": "texts to take fields from",
    "search": "requests for an entry",
    "library": "tasks for a library",
}


class Needs(NamedTuple):
    """A recipe asks this of its given questions. Unless it asks, their answers are removed."""

    answers: bool = False
    kinds: tuple[str, ...] = (ANSWER,)
    reference_functions: bool = False
    load: Loader = load_items


def given_items(
    settings: Rows, needs: Needs, quiet: bool = False, section: str = "given"
) -> list[Item]:
    if settings.source is None:
        return []
    names = {**settings.columns.model_dump(), **({} if needs.answers else ANSWERS_OPTIONAL)}
    if needs.kinds == (TEXT,):
        names["answers"] = ["text"]
    with blaming(f"{section}.source"):
        try:
            items = needs.load(settings.source, names, quiet=quiet)
        except InputError as error:
            raise InputError(str(error).replace("eval.columns", f"{section}.columns")) from None
        if items[0].kind not in needs.kinds:
            raise InputError(
                f"{settings.source} holds {KINDS[items[0].kind]}, and this recipe needs "
                f"{' or '.join(KINDS.get(kind, 'rows of your own') for kind in needs.kinds)}. "
                f"Set {section}.source to a file of those, laid out as in docs/data.md."
            )
        for item in items if needs.reference_functions else ():
            if not (item.solution and checks_in(item.answer)[0].function):
                raise InputError(f"'{item.id}' needs an entry_point and a solution in this recipe")
    return items


def held_back(settings: Rows, items: Sequence[Item]) -> list[Item]:
    """Picks the rows that never train, so that the user can label them as a test."""
    return sample(items, getattr(settings, "held_back", 0))


def given_count(settings: Rows, needs: Needs) -> int:
    """Counts them for a forecast, without downloading a benchmark."""
    known = BENCHMARKS.get(settings.source or "")
    size = known.size if known else len(given_items(settings, needs, quiet=True))
    return min(size, settings.limit or size)


def load_given(
    settings: Rows, needs: Needs, held_out: Sequence[str], section: str = "given"
) -> list[PoolEntry]:
    """Reads them with their answers, and without those that copy or quote a held-out question."""
    items = given_items(settings, needs, section=section)
    held_out = [*held_out, *(item.question for item in held_back(settings, items))]
    tasks = {
        i.id: PoolEntry(
            0, f"{section}-{i.id}", i.question, i.answer or None, i.solution or None, kind=i.kind
        )
        for i in items
    }
    with blaming(f"{section}.source: {settings.source}"):
        clean = {*without_copies([*tasks.values()], held_out, needs.answers)}
    return [tasks[i.id] for i in sample([i for i in items if tasks[i.id] in clean], settings.limit)]


def without_copies(
    tasks: Sequence[PoolEntry], held_out: Sequence[str], solutions: bool
) -> list[PoolEntry]:
    """With `solutions`, a task also goes if its solution quotes a held-out question."""
    copies = overlapping((task.text for task in tasks), held_out)
    worked = [task.solution for task in tasks if solutions and task.solution]
    quoted = quoting(worked, (), exactly=held_out) if worked else set()
    clean = [task for task in tasks if task.text not in copies and task.solution not in quoted]
    if tasks and not clean:
        raise InputError(
            "every question of the pool is held out. To train on a set and score it too, list it "
            "in eval.seen and not in eval.datasets or eval.validation."
        )
    if left_out := len(tasks) - len(clean):
        log.warning(f"{left_out} given questions copy a held-out one, and are left out")
    return clean
