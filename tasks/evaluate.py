"""Scores the solver on held-out questions. In round 0 the solver is the base model."""

from dataclasses import replace
from functools import partial

from coevo_core.data.held_out import planned_replies
from coevo_core.evaluation.contamination import trained_on, unseen
from coevo_core.evaluation.exam import Exam, exams, judge_of, marks
from coevo_core.judging.ratings import UNREADABLE
from coevo_core.progress import log
from coevo_core.records import Eval
from tasks.files import (
    BASE_MODEL,
    CURRICULUM,
    EVALS,
    HELD_OUT,
    INDEX,
    MARKS,
    PASSAGES,
    POOL,
    PROTOCOLS,
    SCORES,
    WEIGHTS,
)
from tasks.on_demand import judge_on_demand, policy_on_demand
from tasks.stage import Job, Shard, Stage


def evaluate(job: Job) -> None:
    from coevo_core.evaluation.scores import Scorecard, score
    from coevo_core.evaluation.verdicts import range_warnings, sentence

    papers = exams(job.recipe, held_out := job.read(HELD_OUT))
    trained = trained_on(held_out, job.stream(CURRICULUM.so_far), job.stream(POOL.so_far))
    evals = unseen(job.sharded_rows(), papers, trained)
    protocols, marked = [exam.protocol for exam in papers], list(marks(evals))
    base = [Scorecard("round 0", job.read(PROTOCOLS.base), job.read(MARKS.base))]
    scores = score([Scorecard(f"round {job.round}", protocols, marked)], base if job.round else [])
    job.write(EVALS, evals)
    job.write(MARKS, marked)
    job.write(PROTOCOLS, protocols)
    job.write(SCORES, scores)
    for row in scores:
        if row.headline:
            log.info(sentence(row))
    for warning in range_warnings(scores):
        log.warning(warning)
    if timeouts := sum(row.timed_out for row in evals):
        log.warning(f"grading timed out on {timeouts} replies, which count as wrong")
    if unread := sum(row.error == UNREADABLE for row in evals):
        log.warning(f"{unread} replies got an unreadable verdict, which counts as not met")


def _shards(job: Job) -> list[Shard[Eval]]:
    papers = exams(job.recipe, job.read(HELD_OUT), judge_on_demand(job.recipe, lambda: job.base))
    asked = [text for exam in papers for text in exam.asked]
    solver = policy_on_demand(job, asked, judge_of(papers))

    def sit(exam: Exam, span: range) -> list[Eval]:
        return replace(exam, items=exam.items[span.start : span.stop]).sit(solver())

    return [
        Shard(EVALS, f"{number}-{span.start}-{span.stop}", partial(sit, exam, span))
        for number, exam in enumerate(papers)
        for span in job.spans(len(exam.items), 1 + exam.set.samples)
    ]


EVALUATE = Stage(
    name="evaluate",
    version=6,
    run=evaluate,
    params=("recipe", "prompts", "solver", "eval", "sandbox"),
    inputs=(
        *(BASE_MODEL, WEIGHTS["solver"], HELD_OUT, PASSAGES, INDEX, MARKS.base, PROTOCOLS.base),
        *(CURRICULUM.so_far, POOL.so_far),
    ),
    outputs=(EVALS, MARKS, PROTOCOLS, SCORES),
    accelerator=True,
    samples=lambda recipe: (
        planned_replies(recipe.settings.eval) * (2 if recipe.tools() or recipe.has_corpus else 1)
    ),
    shards=_shards,
)
