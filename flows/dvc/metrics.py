"""The two files behind `dvc metrics` and `dvc plots`."""

import csv
import json
from collections.abc import Sequence
from typing import Any

from coevo_core.config.schema import Settings
from coevo_core.data.held_out import TEST, VALIDATION
from coevo_core.records import Score
from tasks.files import File
from tasks.stage import Job

METRICS, CURVE = File("metrics.json"), File("curve.csv")
FIGURES = ("score", "change", "change_low", "change_high")


def write_metrics(job: Job, scores: Sequence[Score]) -> None:
    """The round's headline figures, and the headline of all rounds so far."""
    from coevo_core.evaluation.scores import headline

    metrics = {
        row.dataset: {name: getattr(row, name) or 0.0 for name in FIGURES}
        for row in scores
        if row.headline and row.round == job.round
    }
    job.output(METRICS).write_text(json.dumps(metrics, indent=2) + "\n")
    curves = {split: headline(scores, split) for split in (TEST, VALIDATION)}
    with job.output(CURVE).open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["round", *(split for split in curves if curves[split])])
        for rows in zip(*filter(None, curves.values()), strict=True):
            writer.writerow([rows[0].round, *(row.score for row in rows)])


def sections(settings: Settings) -> dict[str, Any]:
    """Of dvc.yaml. They name no metric, so that `dvc exp run -S` can change it."""
    splits = [TEST, VALIDATION] if settings.eval.validation else [TEST]
    lines = {CURVE.path(settings.rounds).as_posix(): splits}
    curve = {"x": "round", "y": lines, "y_label": "score"}
    return {
        "metrics": [METRICS.path(round).as_posix() for round in range(settings.rounds + 1)],
        "plots": [{"headline": curve}],
    }
