"""Looks for signs of collapse in the round that has just been scored."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from coevo_core.progress import log
from coevo_core.records import Verdict
from tasks.files import (
    ALARMS,
    ATTEMPTS,
    CURRICULUM,
    GIVEN,
    HEALTH,
    MARKS,
    QUESTIONS,
    SCORES,
    STEPS,
    VERDICTS,
    VOTES,
    File,
    Table,
)
from tasks.parquet import stage_of
from tasks.stage import Job, Stage

WATCH = "watch"
ALL_QUESTIONS: tuple[Table[Any], ...] = (QUESTIONS.earlier, QUESTIONS)


def watching(phases: Sequence[Stage]) -> Stage:
    """Returns the stage that reads what these have written."""
    made = [(one, table) for one in phases for table in one.outputs if isinstance(table, Table)]
    steps, verdicts = ([t for _, t in made if t.view == kind.view] for kind in (STEPS, VERDICTS))
    steps = [*(table.earlier for table in steps), *steps]
    # What an update samples is in its steps, even where it writes the other tables too.
    sampled = (QUESTIONS.view, ATTEMPTS.view, VERDICTS.view)
    spent = {t: one.name for one, t in made if t.view in ((STEPS.view,) if one.trains else sampled)}
    inputs: tuple[File, ...] = (
        *ALL_QUESTIONS,
        ATTEMPTS,
        VOTES,
        CURRICULUM,
        *verdicts,
        GIVEN,
        *steps,
    )
    return Stage(
        name=WATCH,
        version=6,
        run=partial(_watch, steps, verdicts, spent),
        params=(),
        inputs=(*inputs, MARKS.previous, SCORES, HEALTH.earlier),
        outputs=(HEALTH, ALARMS),
    )


def _watch(
    all_steps: Sequence[Table[Any]],
    verdicts: Sequence[Table[Any]],
    spent: Mapping[Table[Any], str],
    job: Job,
) -> None:
    from coevo_core.evaluation.alarms import raise_alarms
    from coevo_core.evaluation.health import measure_health, with_judge

    steps = job.read(*all_steps)
    health = measure_health(
        job.round,
        job.read(*ALL_QUESTIONS),
        job.stream(ATTEMPTS),
        job.read(VOTES),
        job.read(CURRICULUM),
        steps,
        job.read(MARKS.previous),  # the previous round's solver cast this round's votes
    )
    # In a migrated round an update may have written a table whose tokens its steps count.
    own = (t for t in spent if t.view == STEPS.view or stage_of(*job.paths(t)) == spent[t])
    tokens = sum(_tokens(row) for table in own for row in job.stream(table))
    health = with_judge(replace(health, tokens=tokens), job.read(*verdicts), job.stream(GIVEN))
    first, *_ = *job.read(HEALTH.earlier), health
    alarms = raise_alarms(health, first, steps, job.read(SCORES))
    job.write(HEALTH, [health])
    job.write(ALARMS, alarms)
    for alarm in alarms:
        log.warning(f"{alarm.name}: {alarm.message}")


def _tokens(row: Any) -> int:
    return row.judge_tokens if isinstance(row, Verdict) else row.tokens
