"""`coevo eval` scores a model, outside any run."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from coevo_core.config.validation import Values, merge
from coevo_core.data.held_out import TEST, load_held_out
from coevo_core.errors import InputError
from coevo_core.evaluation.baselines import Baselines
from coevo_core.evaluation.contamination import trained_on, unseen
from coevo_core.evaluation.edits import edited
from coevo_core.evaluation.eval_sets import EvalSet, eval_sets, judge_of, marks
from coevo_core.evaluation.gains import gain_of
from coevo_core.evaluation.scores import Scorecard, headline, score
from coevo_core.evaluation.selection import chosen_way
from coevo_core.evaluation.verdicts import in_points, percent, sentence
from coevo_core.models.weights import base_weights
from coevo_core.progress import log
from coevo_core.recipe.base import Recipe
from coevo_core.recipe.traits import has_corpus, loader_of
from coevo_core.recipes.catalog import configure
from coevo_core.records import Eval, HeldOut
from coevo_core.sampling.policy import Policy
from coevo_core.sampling.server_account import telling_what_is_spent
from flows import workspace
from flows.pipeline import Pipeline
from flows.process.console import print_rows
from flows.results import summary
from flows.results.rounds import Results
from flows.results.verdict import ONE_SEED
from flows.run import subject
from flows.workspace import Params
from tasks.files import CURRICULUM, POOL
from tasks.on_demand import judge_on_demand

BASE = "base model"  # the name of its weights, which no role can have
NO_EARLY_STOP: Values = {"patience": None, "alarms": []}


def eval(
    model: str,
    data: list[str],
    limit: int | None,
    replies: Path | None,
    edits: list[str],
    server: str | None,
    preset: str | None,
    assignments: list[str],
    format: str,
    **columns: list[str],
) -> None:
    if replies and ((replies := replies.resolve()).exists() or not replies.parent.is_dir()):
        raise InputError(f"--replies {replies}: name a new file in a folder that exists")
    origin = subject.enter_if_any()
    recipe = _recipe(data, limit, columns, preset, assignments, origin)
    passages = recipe.tables.library.passages if has_corpus(recipe) else ()
    held_out = load_held_out(recipe.settings.eval, passages, loader_of(recipe))
    found = subject.find_subject(model, recipe, origin)
    evolved = type(recipe)(recipe.settings, found.round, found.tables or recipe.tables)
    judge = judge_on_demand(recipe, lambda: found.base)
    sets = eval_sets(evolved, held_out, judge)
    log.info(
        f"{recipe.settings.prompts.style} prompts, and replies of up to "
        f"{recipe.settings.solver.max_tokens:,} tokens; --preset or --set changes that"
    )
    weights, plain = {"solver": found.weights, **found.others}, base_weights(found.base)
    weights |= {BASE: plain} if found.weights != plain and not edits else {}
    recipe.task, recipe.round = evolved.task, found.round
    # A round may have changed the store or the encoder, and left the solver's weights alone.
    is_compared = BASE in weights or (found.round and not edits)
    untrained = eval_sets(recipe, held_out, judge) if is_compared else []
    changed = _edited(sets, edits) if edits else []
    baselines, protocols = Baselines(untrained), [one.protocol for one in sets]
    asked = [*(text for one in (*sets, *changed) for text in one.asked), *baselines.asked]
    with (
        subject.policies(recipe, found.base, weights, asked, server, judge_of(sets)) as roles,
        telling_what_is_spent(recipe.settings.spending),
    ):
        evals, before = [_answers(roles, sets)], []
        evals += [_answers(roles, changed)] if changed else []
        if untrained:
            if BASE in weights:
                roles = {r: replace(p, borrowed=BASE, weights=plain.hash) for r, p in roles.items()}
            evals.append(_answers(roles, untrained))
            base = Scorecard(model, protocols, marks(evals[1]))
            ways, free = baselines.find_best(base, lambda _, own: _answers(roles, own))
            before.append(base.with_baseline(chosen_way(ways), [*marks(free)]))
    if found.round:
        evals[0] = _without_trained(evals[0], sets, held_out, found.round)
    if replies:
        replies.write_text("".join(json.dumps(vars(row)) + "\n" for rows in evals for row in rows))
    card = Scorecard(model, protocols, marks(evals[0]))
    if changed:
        card, before = Scorecard(model, protocols, marks(evals[1])).on(card.questions), [card]
    scores = score([card], before)
    print_rows(
        summary.every_metric(scores) if format == "table" else [*map(asdict, scores)], format
    )
    if changed:
        (last,) = headline(scores, TEST)
        log.info(f"With the edits it scores {percent(last.score)}: {in_points(last)} points.")
    elif before:
        (last,) = headline(scores, TEST)
        lines = (f"Verdict: {last.verdict}.", sentence(last), gain_of(last, scores).reason)
        log.info("\n".join((*lines, ONE_SEED)))


def _recipe(
    data: Sequence[str],
    limit: int | None,
    columns: Mapping[str, list[str]],
    preset: str | None,
    assignments: list[str],
    origin: Path,
) -> Recipe[Any]:
    """Sets that the command names replace all those of the settings, and are scored whole."""
    own: Values = {"columns": {role: names for role, names in columns.items() if names}}
    if data:
        datasets = [workspace.rebased(source, origin) for source in data]
        own |= {"datasets": datasets, "validation": [], "seen": [], "keep": []}
    if limit or (data and not any(text.startswith("eval.limit=") for text in assignments)):
        own["limit"] = limit
    values = subject.settings_here(preset, assignments, origin)
    recipe = configure(merge(values, {"eval": own, "early_stop": NO_EARLY_STOP}))
    if not recipe.settings.eval.datasets:
        raise InputError("eval.datasets is empty; name a set with --data")
    return recipe


def _without_trained(
    evals: list[Eval], sets: Sequence[EvalSet], held_out: Sequence[HeldOut], last: int
) -> list[Eval]:
    results, rounds = Results(Pipeline(Params.read()), last), range(1, last + 1)
    trained = trained_on(held_out, results.read(CURRICULUM, *rounds), results.read(POOL, *rounds))
    return unseen(evals, sets, trained)


def _edited(sets: Sequence[EvalSet], edits: Sequence[str]) -> list[EvalSet]:
    changed = [replace(one, items=[edited(item, edits) for item in one.items]) for one in sets]
    pairs = zip(
        *([item for one in own for item in one.items] for own in (sets, changed)), strict=True
    )
    if all(are_same := [old == new for old, new in pairs]):
        raise InputError(f"--edit {edits[0]} changes none of these questions")
    log.info(f"{sum(are_same):,} of the {len(are_same):,} questions are left unedited")
    return changed


def _answers(roles: Mapping[str, Policy], sets: Sequence[EvalSet]) -> list[Eval]:
    return [row for one in sets for row in one.evaluate(roles)]
