"""Draws queries from the templates, and keeps those whose rows can tell right from wrong."""

import random
from collections import Counter
from collections.abc import Sequence

from coevo_core.errors import InputError
from coevo_core.sql.runner import Runner
from coevo_core.sql.samples import samples_of
from coevo_core.sql.schema import Schema
from coevo_core.sql.templates import Draft, Writer

MOST_ROWS = 50
LONGEST = 400  # characters of a question or of its query
WAVES, SMALLEST_WAVE = 12, 8
DRAWS = 20  # for each draft that a wave wants, since a small database has few different ones


def draw_drafts(schema: Schema, runner: Runner, count: int, rng: random.Random) -> list[Draft]:
    """Returns that many, or fewer if the database has no more. No query or question repeats."""
    if not (samples := samples_of(schema, runner)):
        raise InputError("sql.path: none of the tables has rows that can be read")
    # With two keys between the same tables, or one to its own, the wording would be ambiguous.
    ends = Counter((one.child.name, one.parent.name) for one in schema.links())
    links = [
        one
        for one in schema.links()
        if ends[one.child.name, one.parent.name] == 1
        and len({one.child.name, one.parent.name} & samples.keys()) == 2
    ]
    kept, seen = list[Draft](), set[str]()
    for _ in range(WAVES):
        if len(kept) >= count:
            break
        wave, wanted = list[Draft](), max(count - len(kept), SMALLEST_WAVE)
        for _ in range(DRAWS * wanted):
            draft = Writer(samples, links, rng).write()
            texts = {draft.query, draft.question} if draft else set()
            if draft and not texts & seen and max(map(len, texts)) <= LONGEST:
                seen |= texts
                wave.append(draft)
            if len(wave) == wanted:
                break
        kept += sound(wave, runner)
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
