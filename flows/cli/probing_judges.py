"""Finds the judge and the rows for `coevo probe` with `--pairs`, `--steps` or `--judge`."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from coevo_core.config.roles import Teacher
from coevo_core.config.training import Decoding
from coevo_core.config.validation import Values, merge
from coevo_core.data.held_out import VALIDATION, load_held_out
from coevo_core.errors import InputError
from coevo_core.evaluation.eval_sets import eval_sets
from coevo_core.evaluation.judge_probe import Measures, judge_pairs, judge_samples, judge_steps
from coevo_core.evaluation.labelled_pairs import load_pairs
from coevo_core.evaluation.labelled_steps import load_worked
from coevo_core.progress import log
from coevo_core.recipe.base import Recipe
from coevo_core.recipe.traits import apart, has_corpus, loader_of, trained_judge
from coevo_core.recipes.catalog import configure
from coevo_core.records import ANSWER, RUBRIC
from coevo_core.sampling.policy import Policy
from coevo_core.sampling.server_account import telling_what_is_spent
from flows import workspace
from flows.run import subject

SAMPLES, SAMPLING = 16, Decoding(0.7, 0.9)


def on_pairs(
    values: Values, model: str | None, origin: Path, source: str, limit: int | None
) -> Measures:
    recipe = configure(values)
    pairs = load_pairs(workspace.rebased(source, origin), recipe.settings, limit)
    log.info(f"From {len(pairs):,} pairs of {source}.")
    found = subject.find_subject(model, recipe, origin)
    with _judge(recipe, found, [*map("\n".join, pairs)]) as judge:
        return judge_pairs(judge, recipe.judge_style, pairs)


def on_steps(
    values: Values, model: str | None, origin: Path, source: str, limit: int | None
) -> Measures:
    recipe, solutions = configure(values), load_worked(workspace.rebased(source, origin), limit)
    log.info(f"From {len(solutions):,} solutions of {source}.")
    found = subject.find_subject(model, recipe, origin)
    with _judge(recipe, found, ["\n".join([q, *steps]) for q, steps, _ in solutions]) as judge:
        return judge_steps(judge, recipe.judge_style, solutions)


def on_samples(values: Values, model: str | None, origin: Path, questions: int) -> Measures:
    planned = configure(values)
    usual = ["word_problems_validation"] * (planned.task.kind == ANSWER)
    if not (sets := planned.settings.eval.validation or usual):
        raise InputError("--judge needs questions with answers; name a file in eval.validation")
    own = {"validation": sets, "limit": questions, "samples": SAMPLES}
    recipe = configure(merge(values, {"eval": own}))
    passages = recipe.tables.library.passages if has_corpus(recipe) else ()
    held_out = load_held_out(recipe.settings.eval, passages, loader_of(recipe))
    found = subject.find_subject(model, recipe, origin)
    evolved = type(recipe)(recipe.settings, found.round, found.tables or recipe.tables)
    eval_set = next(one for one in eval_sets(evolved, held_out) if one.set.split == VALIDATION)
    if eval_set.items[0].kind == RUBRIC:
        raise InputError(f"only a judge can grade {eval_set.set.name}; measure it with --pairs")
    eval_set = replace(eval_set, set=replace(eval_set.set, samples=SAMPLES))
    log.info(f"From {SAMPLES} samples on {len(eval_set.items)} questions of {eval_set.set.name}.")
    weights = {"solver": found.weights, **found.others}
    with subject.policies(recipe, found.base, weights, eval_set.asked) as policies:
        evals = eval_set.evaluate(policies, SAMPLING)
    del policies  # the judge may need its memory
    with _judge(recipe, found, [f"{row.question}\n{row.text}" for row in evals]) as judge:
        return judge_samples(judge, recipe.judge_style, evals)


@contextmanager
def _judge(recipe: Recipe[Any], found: subject.Subject, asked: Sequence[str]) -> Iterator[Policy]:
    """It is the recipe's own judge, or that of the tests, or with neither named the model."""
    own: Teacher = (
        "judge" in recipe.roles and apart(recipe, "judge")
    ) or recipe.settings.eval.judge
    weights, trained = found.weights, trained_judge(recipe) if found.round else None
    if trained:
        weights = subject.weights_of(trained, found.round, found.base)
    if (own.model or own.server) and not trained:
        from tasks.policies import load_frozen

        with telling_what_is_spent(recipe.settings.spending):
            yield load_frozen(recipe, found.base, "judge", own)
    else:
        with subject.policies(recipe, found.base, {"solver": weights}, asked) as policies:
            most = min(own.max_tokens, recipe.settings.solver.max_tokens)  # its memory is sized so
            yield replace(policies["solver"], settings=own.model_copy(update={"max_tokens": most}))
