"""Looks for signs of collapse in the round that has just been scored."""

from dataclasses import replace
from typing import Any

from coevo_core.progress import log
from tasks.files import (
    ALARMS,
    ATTEMPTS,
    CHALLENGER_VERDICTS,
    CURRICULUM,
    GIVEN,
    HEALTH,
    MARKS,
    QUESTIONS,
    SCORES,
    STEPS,
    VERDICTS,
    VOTES,
)
from tasks.stage import Job, Stage

ALL_QUESTIONS = (QUESTIONS.earlier, QUESTIONS)
ALL_STEPS = (*(steps.earlier for steps in STEPS.values()), *STEPS.values())


def watch(job: Job) -> None:
    from coevo_core.evaluation.alarms import raise_alarms
    from coevo_core.evaluation.health import measure_health, with_judge

    steps = job.read(*ALL_STEPS)
    health = measure_health(
        job.round,
        job.read(*ALL_QUESTIONS),
        job.stream(ATTEMPTS),
        job.read(VOTES),
        job.read(CURRICULUM),
        steps,
        job.read(MARKS.previous),  # the previous round's solver cast this round's votes
    )
    verdicts = job.read(CHALLENGER_VERDICTS, VERDICTS)
    health = with_judge(replace(health, tokens=_tokens(job)), verdicts, job.stream(GIVEN))
    first, *_ = *job.read(HEALTH.earlier), health
    alarms = raise_alarms(health, first, steps, job.read(SCORES))
    job.write(HEALTH, [health])
    job.write(ALARMS, alarms)
    for alarm in alarms:
        log.warning(f"{alarm.name}: {alarm.message}")


def _tokens(job: Job) -> int:
    """What a training stage samples is in its steps, even where it writes the other tables too."""
    apart = {"generate": QUESTIONS, "solve": ATTEMPTS}
    tables: list[Any] = [*STEPS.values(), *(apart[s] for s in job.recipe.stages if s in apart)]
    return sum(row.tokens for table in tables for row in job.stream(table))


WATCH = Stage(
    name="watch",
    version=5,
    run=watch,
    params=(),
    inputs=(
        *ALL_QUESTIONS,
        ATTEMPTS,
        VOTES,
        CURRICULUM,
        VERDICTS,
        CHALLENGER_VERDICTS,
        GIVEN,
        *ALL_STEPS,
        MARKS.previous,
        SCORES,
        HEALTH.earlier,
    ),
    outputs=(HEALTH, ALARMS),
)
