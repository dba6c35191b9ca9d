"""Scores the solver on held-out questions. In round 0 the solver is the base model."""

from collections import Counter
from dataclasses import replace
from functools import partial

from coevo_core.data.held_out import planned_replies
from coevo_core.evaluation.contamination import trained_on, unseen
from coevo_core.evaluation.eval_sets import EvalSet, eval_sets, judge_of, marks
from coevo_core.judging.ratings import UNREADABLE
from coevo_core.progress import log
from coevo_core.recipe.traits import has_corpus, loader_of
from coevo_core.records import Eval
from tasks.files import (
    CURRICULUM,
    EVALS,
    HELD_OUT,
    LABELLED,
    MARKS,
    POOL,
    PROTOCOLS,
    SCORES,
)
from tasks.on_demand import judge_on_demand, policies_on_demand
from tasks.stage import Job, Shard, Stage, spans_of


def evaluate(job: Job) -> None:
    from coevo_core.evaluation.scores import Scorecard, score
    from coevo_core.evaluation.verdicts import range_warnings, sentence

    sets = eval_sets(job.recipe, held_out := job.read(HELD_OUT))
    trained = trained_on(held_out, job.stream(CURRICULUM.so_far), job.read(POOL.so_far, LABELLED))
    evals = unseen(job.finish_shards()(EVALS), sets, trained)
    protocols, marked = [one.protocol for one in sets], list(marks(evals))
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
    if causes := Counter(row.error or "grading timed out" for row in evals if row.timed_out):
        log.warning(
            f"{causes.total()} replies could not be scored, and count as wrong. The commonest "
            f"cause: {causes.most_common(1)[0][0]}"
        )
    if unread := sum(row.error == UNREADABLE for row in evals):
        log.warning(f"{unread} replies got an unreadable verdict, which counts as not met")


def _shards(job: Job) -> list[Shard]:
    judge = judge_on_demand(job.whole_recipe, lambda: job.base, in_run=True)
    sets = eval_sets(job.recipe, job.read(HELD_OUT), judge)
    roles = policies_on_demand(job, [text for one in sets for text in one.asked], judge_of(sets))

    def evaluate(one: EvalSet, span: range) -> list[list[Eval]]:
        return [replace(one, items=one.items[span.start : span.stop]).evaluate(roles())]

    return [
        Shard([EVALS], f"{number}-{span.start}-{span.stop}", partial(evaluate, one, span))
        for number, one in enumerate(sets)
        for span in spans_of(
            len(one.items), job.settings.compute.shard_size // (1 + one.set.samples)
        )
    ]


# The catalog adds the weights, the state and the passages that the recipe answers with.
EVALUATE = Stage(
    name="evaluate",
    version=7,
    run=evaluate,
    params=("recipe", "task", "prompts", "solver", "eval", "sandbox"),
    inputs=(HELD_OUT, MARKS.base, PROTOCOLS.base, CURRICULUM.so_far, POOL.so_far, LABELLED),
    outputs=(EVALS, MARKS, PROTOCOLS, SCORES),
    accelerator=True,
    samples=lambda recipe: (
        planned_replies(recipe.settings.eval, loader_of(recipe))
        * (2 if recipe.tools() or has_corpus(recipe) else 1)
    ),
    shards=_shards,
)
