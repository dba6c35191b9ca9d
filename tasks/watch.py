"""Looks for signs of collapse in the round that has just been scored, and may roll it back."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from coevo_core.evaluation.gaming import Comparison
from coevo_core.progress import log
from coevo_core.records import Alarm, Gate, Mark, Score, Verdict
from tasks.files import (
    ALARMS,
    ATTEMPTS,
    CURRICULUM,
    GATES,
    GIVEN,
    HEALTH,
    MARKS,
    PROTOCOLS,
    QUESTIONS,
    SCORES,
    SPENT,
    STEPS,
    VERDICTS,
    VOTES,
    File,
    Table,
)
from tasks.parquet import read_rows, stage_of
from tasks.stage import Job, Stage

WATCH = "watch"
ALL_QUESTIONS: tuple[Table[Any], ...] = (QUESTIONS.earlier, QUESTIONS)
SO_FAR = (MARKS.base, MARKS.so_far, SCORES.base, SCORES.so_far)


def watching(phases: Sequence[Stage], is_branch_point: bool) -> Stage:
    """Returns the stage that reads what these have written. A branch point is always kept."""
    made = [(one, table) for one in phases for table in one.outputs if isinstance(table, Table)]
    steps, verdicts = ([t for _, t in made if t.view == kind.view] for kind in (STEPS, VERDICTS))
    steps = [*(table.earlier for table in steps), *steps]
    spent = {table: one.name for one in phases for table in _with_tokens(one)}
    compared = [table for _, table in made if table.record is Comparison]
    inputs: tuple[File, ...] = (
        *compared,
        *ALL_QUESTIONS,
        ATTEMPTS,
        VOTES,
        CURRICULUM,
        *verdicts,
        GIVEN,
        *steps,
        *(table for table in spent if table.view == SPENT.view),
    )
    return Stage(
        name=WATCH,
        version=8,
        run=partial(_watch, steps, verdicts, compared, spent, is_branch_point),
        params=("early_stop.retries",),
        inputs=(*inputs, *SO_FAR, PROTOCOLS, HEALTH.earlier, GATES.earlier),
        outputs=(HEALTH, ALARMS, GATES),
    )


def _with_tokens(stage: Stage) -> list[Table[Any]]:
    """An update's steps, or a map's own count, hold all that it sampled. Or else its rows do."""
    tables = [table for table in stage.outputs if isinstance(table, Table)]
    whole = [table for table in tables if table.view in (STEPS.view, SPENT.view)]
    return whole or [t for t in tables if t.view in (QUESTIONS.view, ATTEMPTS.view, VERDICTS.view)]


def _watch(
    all_steps: Sequence[Table[Any]],
    verdicts: Sequence[Table[Any]],
    compared: Sequence[Table[Comparison]],
    spent: Mapping[Table[Any], str],
    is_branch_point: bool,
    job: Job,
) -> None:
    from coevo_core.evaluation.alarms import anchor_alarms, raise_alarms
    from coevo_core.evaluation.health import measure_health, with_judge

    steps = job.read(*all_steps)
    health = measure_health(
        job.round,
        job.read(*ALL_QUESTIONS),
        job.stream(ATTEMPTS),
        job.read(VOTES),
        job.read(CURRICULUM),
        steps,
        _marks(job, job.parent),  # that round's solver cast this round's votes
    )
    # In a migrated round an update may have written a table whose tokens its steps count.
    own = (t for t in spent if t.view == STEPS.view or stage_of(*job.paths(t)) == spent[t])
    tokens = sum(_tokens(row) for table in own for row in job.stream(table))
    health = with_judge(replace(health, tokens=tokens), job.read(*verdicts), job.stream(GIVEN))
    first, *_ = *job.read(HEALTH.earlier), health
    scores = job.read(SCORES.base, SCORES.so_far)
    alarms = raise_alarms(health, first, steps, [row for row in scores if row.round == job.round])
    alarms += anchor_alarms(job.round, job.read(*compared))
    job.write(HEALTH, [health])
    job.write(ALARMS, alarms)
    for alarm in alarms:
        log.warning(f"{alarm.name}: {alarm.message}")
    is_gated = job.settings.early_stop.retries is not None and not is_branch_point
    job.write(GATES, [_gate(job, scores, alarms) if is_gated else Gate(job.round, job.round)])


def _gate(job: Job, scores: Sequence[Score], alarms: Sequence[Alarm]) -> Gate:
    from coevo_core.evaluation.scores import Scorecard
    from coevo_core.evaluation.selection import gate

    def card(round: int) -> Scorecard:
        return Scorecard(f"round {round}", job.read(PROTOCOLS), _marks(job, round))

    found = gate(job.round, scores, job.read(GATES.earlier), card, alarms)
    if found.reason:
        log.warning(f"round {job.round} is rolled back, because {found.reason}")
    return found


def _marks(job: Job, round: int) -> list[Mark]:
    paths = [*job.paths(MARKS.base), *job.paths(MARKS.so_far)]
    return [*read_rows(paths[round], Mark)]


def _tokens(row: Any) -> int:
    return row.judge_tokens if isinstance(row, Verdict) else row.tokens
