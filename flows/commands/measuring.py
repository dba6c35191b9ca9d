"""The commands that load a model to measure it, outside any run."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Any, cast

from coevo_core.config.validation import Values, merge
from coevo_core.datasets.held_out import TEST, VALIDATION, load_held_out
from coevo_core.errors import InputError
from coevo_core.evaluation import probe as probing
from coevo_core.evaluation.exam import exams, marks
from coevo_core.evaluation.intervals import Estimate, share
from coevo_core.evaluation.scores import Scorecard, headline, score
from coevo_core.evaluation.verdicts import kind_of_change, sentence
from coevo_core.models.weights import base_weights
from coevo_core.polling.replay import Saving, savings
from coevo_core.progress import clock, log
from coevo_core.recipes.r_zero import RZero
from flows import preflight, subject, summary, workspace
from flows.console import print_rows
from flows.forecast import estimate_seconds
from tasks.on_demand import judge_on_demand

NO_EARLY_STOP: Values = {"patience": None, "alarms": []}


def eval(
    model: str,
    data: list[str],
    limit: int | None,
    replies: Path | None,
    server: str | None,
    preset: str | None,
    assignments: list[str],
    format: str,
    **columns: list[str],
) -> None:
    if replies and ((replies := replies.resolve()).exists() or not replies.parent.is_dir()):
        raise InputError(f"--replies {replies}: name a new file in a folder that exists")
    origin = subject.enter_if_any()
    own: Values = {"columns": {role: names for role, names in columns.items() if names}}
    if data:
        datasets = [workspace.rebased(source, origin) for source in data]
        own |= {"datasets": datasets, "validation": [], "seen": []}
    if limit or (data and not any(text.startswith("eval.limit=") for text in assignments)):
        own["limit"] = limit
    values = subject.settings_here(preset, assignments, origin)
    recipe = workspace.configure(merge(values, {"eval": own, "early_stop": NO_EARLY_STOP}))
    held_out = load_held_out(
        recipe.settings.eval, recipe.library.passages if recipe.has_corpus else ()
    )
    found = subject.find_subject(model, recipe, origin)
    recipe.round = found.round
    papers = exams(recipe, held_out, judge_on_demand(recipe, lambda: found.base))
    log.info(
        f"{recipe.settings.prompts.style} prompts, and replies of up to "
        f"{recipe.settings.solver.max_tokens:,} tokens; --preset or --set changes that"
    )
    weights = {"solver": found.weights}
    if found.weights.kind != "base":
        weights["base_solver"] = base_weights(found.base)
    asked = [text for exam in papers for text in exam.asked]
    with subject.players(recipe, found.base, weights, asked, server) as players:
        sat = [[row for exam in papers for row in exam.sit(p)] for p in players.values()]
    if replies:
        replies.write_text("".join(json.dumps(vars(row)) + "\n" for rows in sat for row in rows))
    protocols = [exam.protocol for exam in papers]
    card, *before = (Scorecard(model, protocols, marks(rows)) for rows in sat)
    scores = score([card], before)
    print_rows(
        summary.every_metric(scores) if format == "table" else [*map(asdict, scores)], format
    )
    if before:
        (last,) = headline(scores, TEST)
        lines = (f"Verdict: {last.verdict}.", sentence(last), kind_of_change(last, scores))
        log.info("\n".join(filter(None, (*lines, summary.ONE_SEED))))


def probe(
    model: str | None,
    questions: int,
    stopping: bool,
    preset: str | None,
    assignments: list[str],
    format: str,
) -> None:
    origin = subject.enter_if_any()
    if not (preset or workspace.find_root(origin)):
        raise InputError("outside a workspace, name the run to probe, as in --preset demo")
    values = subject.settings_here(preset, assignments, origin)
    planned = workspace.configure(values)
    if not isinstance(planned, RZero):
        raise InputError("the probe measures R-Zero's vote and band, so it needs that recipe")
    settings = planned.settings
    # A band chosen on test questions would be tuned on them.
    labelled = {
        "validation": settings.eval.validation or ["word_problems_validation"],
        "limit": questions,
    }
    recipe = cast(RZero, workspace.configure(merge(values, {"eval": labelled})))
    exam = next(
        e for e in exams(recipe, load_held_out(recipe.settings.eval)) if e.set.split == VALIDATION
    )
    found = subject.find_subject(model, recipe, origin)
    preflight.check(recipe, found.base)
    weights = {"challenger": base_weights(found.base), "solver": found.weights}
    with subject.players(
        recipe, found.base, weights, [item.question for item in exam.items]
    ) as players:
        result = probing.probe(recipe, exam, players["challenger"], players["solver"], questions)
        saved = list(savings(recipe, players["solver"], result.evals)) if stopping else []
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
    log.info(f"\nFrom {len(exam.items)} questions of {exam.set.name}, and {questions} new ones.")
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
