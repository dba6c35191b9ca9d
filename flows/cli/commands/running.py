"""These commands plan a workspace's run, do it, and read its tables."""

import sys
from contextlib import ExitStack
from functools import cache
from typing import Any

from coevo_core.config.validation import leaves
from coevo_core.errors import InputError
from coevo_core.progress import log
from coevo_core.recipe.base import tasks_for
from coevo_core.recipes.catalog import RECIPES, preset_names
from coevo_core.sampling.server_account import spent
from flows import workspace
from flows.pipeline import Pipeline
from flows.process.console import print_rows
from flows.workspace import Params, is_busy, only_writer, preflight


def plan(prompts: bool, settings: bool, format: str) -> None:
    from flows.run.preparation import pending_work, save_plan

    workspace.enter()
    pipeline = Pipeline(Params.read())
    preflight.check_if_reachable(pipeline.recipe)
    if not (pipeline.is_saved and is_busy()):
        with only_writer():
            save_plan(pipeline)
    if prompts:
        _print_prompts(preflight.rendered_prompts(pipeline.recipe), format)
    elif settings:
        rows = [
            {"key": key, "value": value, "meaning": field.description}
            for key, field, value in leaves(pipeline.settings)
        ]
        print_rows(rows, format)
    else:
        from flows.cli.plan import COLUMNS, plan_rows

        print_rows(plan_rows(pipeline.recipe, pending_work(pipeline)), format, COLUMNS)


def run(assignments: list[str], retrain: bool, format: str) -> None:
    from flows.prefect.server import prefect_api
    from flows.results import summary
    from flows.results.rounds import Results
    from flows.results.verdict import conclude
    from flows.run.launcher import launcher
    from flows.run.preparation import prepare
    from flows.run.reporting import leave_report

    def check_pool(pool: str) -> None:
        with_prefect()
        from flows.pool import dispatch

        dispatch.check_pool(pool)

    origin = workspace.enter()
    with only_writer(), ExitStack() as stack:
        with_prefect = cache(lambda: stack.enter_context(prefect_api()))  # it takes seconds
        pipeline, nodes = prepare(assignments, origin, retrain, check_pool)
        if nodes:
            launch = stack.enter_context(launcher(pipeline.settings, nodes))
            with_prefect()
            from flows.evolve import evolve

            conclusion = evolve(pipeline, nodes, launch)
        results = Results(pipeline)
        if not nodes:
            leave_report(results, conclusion := conclude(results))
    print_rows(summary.by_round(results, format), format)
    sys.stdout.flush()
    if nodes:
        from flows.report.glimpse import glimpse

        if changed := glimpse(results):
            log.info(changed)
    if bill := spent(pipeline.settings.spending):
        log.info(bill)
    log.info(summary.closing_words(results, conclusion))


def query(sql: str, format: str) -> None:
    from flows.results.rounds import Results

    workspace.enter()
    tables = Results(Pipeline(Params.read())).tables_so_far()
    if format != "parquet":
        columns, rows = tables.select(sql)
        print_rows(rows, format, columns)
    elif sys.stdout.isatty():
        raise InputError("Parquet is not for a terminal; add > FILE")
    else:
        sys.stdout.buffer.write(tables.parquet(sql))


def recipes(format: str) -> None:
    rows = [
        {
            "name": name,
            "idea": recipe.summary,
            "source": recipe.source,
            "evidence": recipe.evidence,
            "tasks": " ".join(task.name for task in tasks_for(recipe(recipe.schema()).needs)),
            "presets": " ".join(preset_names(recipe)),
        }
        for name, recipe in RECIPES.items()
    ]
    print_rows(rows, format)


def _print_prompts(rows: list[dict[str, Any]], format: str) -> None:
    if format != "table":
        print_rows(rows, format)
        return
    for row in rows:
        print(f"--- {row['role']}, until one of {row['stop']} ---\n{row['prompt']}{row['reply']}\n")
