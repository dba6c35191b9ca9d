"""The questions that a recipe starts from."""

from collections.abc import Sequence
from typing import NamedTuple

from coevo_core.checking.programs import checks_in
from coevo_core.config.parts import Given
from coevo_core.datasets.columns import ANSWERS_OPTIONAL
from coevo_core.datasets.overlap import overlapping, quoting
from coevo_core.datasets.sources import load_items, sample
from coevo_core.errors import InputError, blaming
from coevo_core.progress import log
from coevo_core.records import ANSWER, CALLS, CODE, INSTRUCTIONS, RUBRIC, TEXT, Item, Task

KINDS = {
    ANSWER: "questions with short answers",
    CODE: "code problems",
    CALLS: "tool requests",
    TEXT: "questions on a text",
    INSTRUCTIONS: "instructions with rules",
    RUBRIC: "tasks with rubrics",
}


class Needs(NamedTuple):
    """What a recipe asks of its given questions. Unless it asks, their answers are removed."""

    answers: bool = False
    kinds: tuple[str, ...] = (ANSWER,)
    reference_functions: bool = False


def given_items(settings: Given, needs: Needs, quiet: bool = False) -> list[Item]:
    if settings.source is None:
        return []
    names = {**settings.columns.model_dump(), **({} if needs.answers else ANSWERS_OPTIONAL)}
    with blaming("given.source"):
        try:
            items = load_items(settings.source, names, quiet=quiet)
        except InputError as error:
            raise InputError(str(error).replace("eval.columns", "given.columns")) from None
        if items[0].kind not in needs.kinds:
            raise InputError(
                f"{settings.source} holds {KINDS[items[0].kind]}, and this recipe needs "
                f"{' or '.join(KINDS[kind] for kind in needs.kinds)}"
            )
        for item in items if needs.reference_functions else ():
            if not (item.solution and checks_in(item.answer)[0].function):
                raise InputError(f"'{item.id}' needs an entry_point and a solution in this recipe")
    return items


def load_given(settings: Given, needs: Needs, held_out: Sequence[str]) -> list[Task]:
    """With their answers, and without those that copy a held-out question or quote one."""
    items = given_items(settings, needs)
    leaked = overlapping((item.question for item in items), held_out)
    if needs.answers and (solutions := [item.solution for item in items if item.solution]):
        quoted = quoting(solutions, (), exactly=held_out)
        leaked |= {item.question for item in items if item.solution in quoted}
    clean = [item for item in items if item.question not in leaked]
    if items and not clean:
        raise InputError(
            f"given.source: every question of {settings.source} is held out. To train on a set "
            "and score it too, list it in eval.seen and not in eval.datasets or eval.validation."
        )
    if leaked:
        log.warning(
            f"{len(items) - len(clean)} given questions copy a held-out one, and are left out"
        )
    return [
        Task(0, f"given-{i.id}", i.question, i.answer or None, i.solution or None, kind=i.kind)
        for i in sample(clean, settings.limit)
    ]
