"""The stage of a map: its items are split into shards, which separate workers may do."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import Any

from coevo_core.data.given import given_count
from coevo_core.errors import InputError
from coevo_core.progress import log
from coevo_core.recipe.base import Recipe
from coevo_core.recipe.curriculum import Generate
from coevo_core.recipe.phases import Map, with_decoding
from coevo_core.recipe.run import Run
from coevo_core.recipe.traits import given_needs, given_of
from coevo_core.records import Attempt, Decision, Question, Spent, Vote
from tasks.files import Table
from tasks.on_demand import policies_on_demand
from tasks.stage import Job, Shard, spans_of
from tasks.tables import require_recorded, state_rows
from tasks.wiring import Wiring

ITEMS_AT_ONCE = 512  # where no model is asked


def run(wiring: Wiring, phase: Map, job: Job) -> None:
    rows, (main, *others) = job.finish_shards(job.stage.shards(job)), _tables(wiring, phase)
    job.write(main, _counted(rows(main)))
    for table in others:
        job.write(table, rows(table))


def samples(wiring: Wiring, phase: Map, recipe: Recipe[Any]) -> int:
    """With no count of its own, a map has an item for each given question or each written one."""
    settings, written = recipe.settings, (one for one in wiring.phases if isinstance(one, Generate))
    if phase.over == "pool" and not phase.count:
        counted, items = phase, given_count(given_of(recipe), given_needs(recipe))
    else:
        counted = phase if phase.count else next(written, phase)
        items = counted.count(settings) if counted.count else 0
    return round(items * counted.samples(settings) * phase.replies(settings))


def shards(wiring: Wiring, phase: Map, job: Job) -> Sequence[Shard]:
    recipe, recorded, kept = job.recipe, wiring.recorded(phase), wiring.kept(phase)
    policies, ledger = policies_on_demand(job), recipe.tables.ledger
    label = "q" if isinstance(phase, Generate) else f"{phase.name}-"
    numbered = enumerate(phase.items(recipe, job.seed))

    def play(span: range) -> list[Iterable[Any]]:
        roles = with_decoding(policies(), phase.decoding(job.settings))
        ledger.recorded.clear()
        before = ledger.tokens
        # Shards are played in order, so one pass over the items serves all of this process's.
        items = [item for _, item in islice((p for p in numbered if p[0] >= span.start), len(span))]
        rows = phase.play(Run(recipe, roles, label=label), items, job.seed, span.start)
        require_recorded(job, recorded)
        record = recorded[phase.makes].record
        if odd := [row for row in rows if not isinstance(row, record)]:
            raise InputError(
                f"{phase.name} must return a {record.__name__}, and not {odd[0]!r:.60}"
            )
        others = (ledger.rows(name) for name in recorded if name != phase.makes)
        spent = [[Spent(job.round, phase.name, ledger.tokens - before)]] * (not phase.table)
        rows = [replace(row, round=job.round) for row in rows]
        return [rows, *others, *state_rows(job, kept), *spent]

    count = sum(1 for _ in phase.items(recipe, job.seed))
    replies = phase.samples(job.settings) * phase.replies(job.settings)
    size = int(job.settings.compute.shard_size / replies) if replies else ITEMS_AT_ONCE
    # Shards could not share a change of the state.
    spans = [range(count)] if kept else spans_of(count, size)
    tables = _tables(wiring, phase)
    return [Shard(tables, f"{span.start}-{span.stop}", partial(play, span)) for span in spans]


def _tables(wiring: Wiring, phase: Map) -> list[Table[Any]]:
    spent = (table for table in wiring.made(phase) if table.record is Spent)
    return [*wiring.recorded(phase).values(), *wiring.kept(phase), *spent]


def _counted(rows: Iterable[Any]) -> Iterator[Any]:
    """Passes the rows on, then logs how many had each outcome."""
    counts: Counter[str] = Counter()
    timeouts = 0
    for row in rows:
        counts[_outcome(row)] += 1
        timeouts += row.timeouts if isinstance(row, Vote) else 0
        yield row
    log.info(", ".join(f"{n:,} {name}" for name, n in counts.most_common()) or "nothing to do")
    if timeouts:
        log.warning(f"{timeouts} comparisons of answers timed out and count as unequal")


def _outcome(row: object) -> str:
    match row:
        case Question():
            return row.problem or "well_formed"
        case Attempt():
            return "abstained" if row.answer is None else "answered"
        case Vote():
            return "unlabelled" if row.label is None else "labelled"
        case Decision():
            return row.reason
    return "rows"
