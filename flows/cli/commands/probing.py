"""`coevo probe` measures, before a run, whether a model can teach itself, or judge."""

from pathlib import Path
from typing import Any, cast

from coevo_core.config.validation import Values, merge
from coevo_core.data.held_out import VALIDATION, load_held_out
from coevo_core.errors import InputError
from coevo_core.evaluation import probe as probing
from coevo_core.evaluation.eval_sets import eval_sets
from coevo_core.evaluation.intervals import Estimate, share
from coevo_core.evaluation.judge_probe import advice
from coevo_core.evaluation.replay import Saving, savings
from coevo_core.models.weights import base_weights
from coevo_core.progress import clock, log
from coevo_core.recipe.traits import loader_of
from coevo_core.recipes.catalog import configure
from coevo_core.recipes.questions.r_zero import RZero
from flows import workspace
from flows.cli.probing_judges import on_pairs, on_samples, on_steps
from flows.process.console import print_rows
from flows.run import subject
from flows.run.forecast import estimate_seconds
from flows.workspace import preflight

QUESTIONS = 32


def probe(
    model: str | None,
    questions: int | None,
    stopping: bool,
    judge: bool,
    pairs: str | None,
    steps: str | None,
    preset: str | None,
    assignments: list[str],
    format: str,
) -> None:
    origin = subject.enter_if_any()
    if not (preset or workspace.find_root(origin)):
        raise InputError("outside a workspace, name the run to probe, as in --preset demo")
    values = subject.settings_here(preset, assignments, origin)
    if pairs:
        measures = on_pairs(values, model, origin, pairs, questions)
    elif steps:
        measures = on_steps(values, model, origin, steps, questions)
    elif judge:
        measures = on_samples(values, model, origin, questions or QUESTIONS)
    else:
        return _probe_votes(values, model, origin, questions or QUESTIONS, stopping, format)
    rows = _as_rows(measures)
    print_rows([*map(_as_percent, rows)] if format == "table" else rows, format)
    log.info(advice(measures))


def _probe_votes(
    values: Values, model: str | None, origin: Path, questions: int, stopping: bool, format: str
) -> None:
    planned = configure(values)
    if not isinstance(planned, RZero):
        raise InputError(
            "the probe measures R-Zero's vote and band, so it needs that recipe. "
            "To measure a judge, add --judge, --pairs FILE or --steps FILE."
        )
    settings = planned.settings
    # A band chosen on test questions would be tuned on them.
    labelled = {
        "validation": settings.eval.validation or ["word_problems_validation"],
        "limit": questions,
    }
    own = {"generate": {"questions": questions}, "solve": {"stopping": "none"}, "eval": labelled}
    recipe = cast(RZero, configure(merge(values, own)))
    eval_set = next(
        e
        for e in eval_sets(recipe, load_held_out(recipe.settings.eval, load=loader_of(recipe)))
        if e.set.split == VALIDATION
    )
    found = subject.find_subject(model, recipe, origin)
    preflight.check(recipe, found.base)
    weights = {"challenger": base_weights(found.base), "solver": found.weights}
    with subject.policies(
        recipe, found.base, weights, [item.question for item in eval_set.items]
    ) as policies:
        result = probing.probe(recipe, eval_set, policies)
        saved = list(savings(result.evals, policies["solver"], recipe.fate)) if stopping else []
    seconds = estimate_seconds(planned, result.seconds_per_reply)
    band = probing.suggest_band(result.outcomes, settings.vote.samples)
    rows = _probe_rows(result, saved, settings.vote.samples)
    if format == "table":
        print_rows([_as_percent(row) for row in rows], format)
    else:
        plan = {"band_low": band and band[0], "band_high": band and band[1], "run_seconds": seconds}
        rows += [
            {"measure": key, "value": value, "low": None, "high": None}
            for key, value in plan.items()
        ]
        print_rows(rows, format)
    log.info(
        f"\nFrom {len(eval_set.items)} questions of {eval_set.set.name}, and {questions} new ones."
    )
    log.info(probing.outlook(result))
    log.info(_band_advice(band, result, questions))
    expected = round(result.kept.value * settings.generate.questions)
    if settings.rounds and expected < (needed := settings.train_solver.prompts):
        log.warning(f"a round would keep about {expected} questions, and a batch needs {needed}")
    log.info(f"The run would take roughly {clock(seconds)} on this machine.")


def _probe_rows(result: probing.Probe, saved: list[Saving], samples: int) -> list[dict[str, Any]]:
    measures: dict[str, Estimate] = {
        "greedy accuracy": result.greedy,
        "accuracy of one sample": result.single,
        f"accuracy of the majority of {samples}": result.majority,
        "majority less one sample": result.over_single,
        "majority less greedy": result.over_greedy,
        "well-formed questions": result.well_formed,
        "usable questions": result.kept,
    }
    for agreement, outcomes in result.outcomes.items():
        level = f"{round(agreement * samples)} of {samples} agree"
        measures[f"vote is right when {level} ({len(outcomes)} votes)"] = share(outcomes)
    for rule, drawn, change in saved:
        measures[f"replies drawn with solve.stopping={rule}"] = drawn
        measures[f"its accuracy less the full vote's ({rule})"] = change
    return _as_rows(measures)


def _as_rows(measures: dict[str, Estimate]) -> list[dict[str, Any]]:
    return [{"measure": name, **estimate._asdict()} for name, estimate in measures.items()]


def _as_percent(row: dict[str, Any]) -> dict[str, str]:
    interval = f"{row['low']:.0%} to {row['high']:.0%}"
    return {"measure": row["measure"], "value": f"{row['value']:.0%}", "95% interval": interval}


def _band_advice(band: tuple[float, float] | None, result: probing.Probe, questions: int) -> str:
    if not band:
        return (
            f"No band has votes that are {probing.GOOD_LABELS:.0%} right, so labels would mislead."
        )
    low, high = band
    inside = sum(low <= agreement <= high for agreement in result.agreements)
    return (
        f"Suggested band: --set filter.low={low} --set filter.high={high}. It holds "
        f"{inside / questions:.0%} of the challenger's questions, and its validation votes are at "
        f"least {probing.GOOD_LABELS:.0%} right, which is only a proxy for the challenger's."
    )
