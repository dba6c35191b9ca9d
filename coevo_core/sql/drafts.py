"""Draws queries from the templates, and keeps those whose rows can tell right from wrong."""

import random
from collections.abc import Sequence

from coevo_core.errors import InputError
from coevo_core.sql.composing import Draft
from coevo_core.sql.runner import Runner
from coevo_core.sql.samples import samples_of
from coevo_core.sql.schema import Schema
from coevo_core.sql.scopes import reach_of
from coevo_core.sql.templates import FORMS, Writer

MOST_ROWS = 50
LONGEST = 400  # characters of a question or of its query
WAVES, SMALLEST_WAVE = 12, 8
TRIES = 20  # for each draft, since a table may not suit its form


def draw_drafts(schema: Schema, runner: Runner, count: int, rng: random.Random) -> list[Draft]:
    """Returns that many, or fewer if the database has no more. No question repeats."""
    if not (samples := samples_of(schema, runner)):
        raise InputError("sql.path: none of the tables has rows that can be read")
    reach, kept, asked = reach_of(schema, samples), list[Draft](), set[str]()

    def new(form: str) -> Draft | None:
        for _ in range(TRIES):
            draft = Writer(reach, rng).write(form)
            if (
                draft
                and draft.question not in asked
                and max(len(draft.query), len(draft.question)) <= LONGEST
            ):
                asked.add(draft.question)
                return draft
        return None

    for _ in range(WAVES):
        if len(kept) >= count:
            break
        forms = rng.choices([*FORMS], [*FORMS.values()], k=max(count - len(kept), SMALLEST_WAVE))
        kept += sound([*filter(None, map(new, forms))], runner)
    if not kept:
        raise InputError("sql.path: the tables have too few values to write queries from")
    return kept[:count]


def sound(drafts: Sequence[Draft], runner: Runner) -> list[Draft]:
    """Keeps those with a few telling rows, which each filter changes and no tie could."""
    results = runner.run([draft.query for draft in drafts], MOST_ROWS)
    telling = [pair for pair in zip(drafts, results, strict=True) if not pair[1].is_blank]
    # One call lets them run side by side, and the runner remembers their results.
    runner.run([query for one, _ in telling for query in (*one.looser, *one.tiebreaks)], MOST_ROWS)
    return [
        draft
        for draft, result in telling
        if all(one.bag != result.bag for one in runner.run(draft.looser, MOST_ROWS))
        if all(one.sequence == result.sequence for one in runner.run(draft.tiebreaks, MOST_ROWS))
    ]
