"""`coevo sweep` compares recipes at an equal cost."""

import os
import sys
from contextlib import redirect_stdout
from dataclasses import asdict
from pathlib import Path

from coevo_core.errors import InputError
from coevo_core.evaluation.verdicts import in_points, percent
from coevo_core.progress import log
from flows.prefect.server import prefect_api
from flows.process.console import print_rows
from flows.sweep.arms import read_arms
from flows.workspace import SWEEP, only_writer, scaffold
from flows.workspace.servers import tracking_uri

TABLE, CHART = Path("gains.csv"), Path("gains.png")
FAIR_MISS = 0.2  # of the budget


def sweep(
    folder: Path,
    arms: list[str],
    tokens: int,
    seeds: list[int],
    preset: str,
    assignments: list[str],
    format: str,
) -> None:
    if min(seeds) < 0 or len(set(seeds)) < len(seeds):
        raise InputError("--seeds takes distinct whole numbers from 0")
    if not (folder / SWEEP).exists():
        scaffold.check_unused(folder, "sweep")
    sys.path.append(str(Path.cwd()))
    chosen = read_arms(arms, preset, assignments, folder)
    folder.mkdir(parents=True, exist_ok=True)
    os.chdir(folder)
    SWEEP.touch()
    os.environ["MLFLOW_TRACKING_URI"] = tracking_uri()  # all runs share the sweep's two services
    with only_writer(), prefect_api():
        from flows.sweep.chart import draw_gains
        from flows.sweep.gains import curve, mirror_gains
        from flows.sweep.running import run_all

        curves = {name: curve(runs) for name, runs in run_all(chosen, seeds, tokens).items()}
    whole, brief = [], []
    for arm in chosen:
        spent, row = curves[arm.name][-1]
        about = {"arm": arm.name, "data": arm.recipe.supervision, "tokens": spent}
        whole.append(about | {"seeds": len(seeds)} | asdict(row))
        figures = {"score": percent(row.score), "change (95% interval)": in_points(row)}
        brief.append(about | figures | {"verdict": row.verdict})
        if abs(spent - tokens) > FAIR_MISS * tokens:
            log.warning(
                f"{arm.name} sampled {spent / tokens:.0%} of the budget, because only whole rounds "
                "count; make its rounds smaller, or raise --tokens"
            )
    with TABLE.open("w", encoding="utf-8", newline="") as file, redirect_stdout(file):
        print_rows(whole, "csv")
    draw_gains(curves, tokens, CHART)
    mirror_gains(curves, tokens, [TABLE, CHART])
    print_rows(brief if format == "table" else whole, format)
    log.info(f"{row.grading} {row.metric} on {row.dataset}; the chart is {folder / CHART}")
