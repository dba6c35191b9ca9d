"""Scores the solver on held-out questions. In round 0 the solver is the base model."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from coevo_core.data.held_out import planned_replies
from coevo_core.evaluation.contamination import trained_on, unseen
from coevo_core.evaluation.eval_sets import EvalSet, eval_sets, judge_of, marks
from coevo_core.hashing import digest
from coevo_core.judging.ratings import UNREADABLE
from coevo_core.progress import log
from coevo_core.recipe.traits import has_corpus, has_images, loader_of
from coevo_core.records import Eval
from tasks.files import (
    BASELINE_EVALS,
    BASELINE_MARKS,
    BASELINES,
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

if TYPE_CHECKING:
    from coevo_core.evaluation.scores import Scorecard

OF_BASE = (BASELINES, BASELINE_EVALS, BASELINE_MARKS)  # only round 0 writes these


class _Evaluation:
    """Holds a job's sets, and loads the solver once for all of them."""

    def __init__(self, job: Job) -> None:
        from coevo_core.evaluation.baselines import Baselines

        judge = judge_on_demand(job.whole_recipe, lambda: job.base, in_run=True)
        self._job, self.held_out = job, job.read(HELD_OUT)
        self.sets = eval_sets(job.recipe, self.held_out, judge)
        self.baselines = Baselines([] if job.round else self.sets)
        asked = [*(text for one in self.sets for text in one.asked), *self.baselines.asked]
        self._roles = policies_on_demand(job, asked, judge_of(self.sets))

    def shards(self, way: str, sets: Sequence[EvalSet]) -> list[Shard]:
        def evaluate(one: EvalSet, span: range) -> list[list[Eval]]:
            return [replace(one, items=one.items[span.start : span.stop]).evaluate(self._roles())]

        def spans(one: EvalSet) -> list[range]:
            size = self._job.settings.compute.shard_size // (1 + one.set.samples)
            return spans_of(len(one.items), size if one.is_divisible else len(one.items))

        def name(one: EvalSet, span: range) -> str:
            return f"{digest(way, one.set.name, one.set.samples)}-{span.start}-{span.stop}"

        return [
            Shard([EVALS], name(one, span), partial(evaluate, one, span))
            for one in sets
            for span in spans(one)
        ]

    def answer(self, way: str, sets: Sequence[EvalSet]) -> list[Eval]:
        return [*self._job.finish_shards(self.shards(way, sets))(EVALS)]


def evaluate(job: Job) -> None:
    from coevo_core.evaluation.scores import Scorecard, score
    from coevo_core.evaluation.verdicts import range_warnings, sentence

    own = _Evaluation(job)
    curriculum, pool = job.stream(CURRICULUM.so_far), job.read(POOL.so_far, LABELLED)
    trained = trained_on(own.held_out, curriculum, pool)
    evals = unseen(own.answer("", own.sets), own.sets, trained)
    protocols, marked = [one.protocol for one in own.sets], list(marks(evals))
    card = Scorecard(f"round {job.round}", protocols, marked)
    scores = score([card], [_best_free(job)] if job.round else [])
    job.write(EVALS, evals)
    job.write(MARKS, marked)
    job.write(PROTOCOLS, protocols)
    job.write(SCORES, scores)
    for row in scores:
        if row.headline:
            log.info(sentence(row))
    for warning in range_warnings(scores):
        log.warning(warning)
    _warn_of_unscored(evals)
    if not job.round:
        _write_baselines(job, own, card)


def _write_baselines(job: Job, own: _Evaluation, base: "Scorecard") -> None:
    from coevo_core.evaluation.verdicts import percent

    ways, evals = own.baselines.find_best(base, own.answer)
    job.write(BASELINES, ways := ways + own.baselines.with_source(base, own.answer))
    job.write(BASELINE_EVALS, evals)
    job.write(BASELINE_MARKS, marks(evals))
    for one in ways:
        if one.chosen:
            log.info(f"For free it does best with {one.way}: {percent(one.score)} on {one.split}.")
        if one.with_source:
            log.info(f"With {one.way}, it scores {percent(one.score)} on the test.")


def _best_free(job: Job) -> "Scorecard":
    from coevo_core.evaluation.scores import Scorecard
    from coevo_core.evaluation.selection import chosen_way

    base = Scorecard("round 0", job.read(PROTOCOLS.base), job.read(MARKS.base))
    return base.with_baseline(chosen_way(job.read(BASELINES.base)), job.read(BASELINE_MARKS.base))


def _warn_of_unscored(evals: Sequence[Eval]) -> None:
    if causes := Counter(row.error or "grading timed out" for row in evals if row.timed_out):
        log.warning(
            f"{causes.total()} replies could not be scored, and count as wrong. The commonest "
            f"cause: {causes.most_common(1)[0][0]}"
        )
    if unread := sum(row.error == UNREADABLE for row in evals):
        log.warning(f"{unread} replies got an unreadable verdict, which counts as not met")


def _shards(job: Job) -> list[Shard]:
    return (own := _Evaluation(job)).shards("", own.sets)


# The catalog adds the weights, the state and the passages that the recipe answers with.
EVALUATE = Stage(
    name="evaluate",
    version=10,
    run=evaluate,
    params=("recipe", "task", "prompts", "solver", "eval", "sandbox"),
    inputs=(
        *(HELD_OUT, CURRICULUM.so_far, POOL.so_far, LABELLED),
        *(MARKS.base, PROTOCOLS.base, BASELINES.base, BASELINE_MARKS.base),
    ),
    outputs=(EVALS, MARKS, PROTOCOLS, SCORES),
    accelerator=True,
    samples=lambda recipe: (
        planned_replies(recipe.settings.eval, loader_of(recipe))
        * (2 if recipe.tools() or has_corpus(recipe) or has_images(recipe) else 1)
    ),
    shards=_shards,
)
