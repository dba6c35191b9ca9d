"""Writes the two files behind `dvc metrics` and `dvc plots`."""

import csv
import json
from collections.abc import Sequence

from coevo_core.data.held_out import TEST, VALIDATION
from coevo_core.evaluation.scores import headline
from coevo_core.records import Score
from flows.pipeline import CURVE, METRICS
from tasks.stage import Job

FIGURES = ("score", "change", "change_low", "change_high")


def write_metrics(job: Job, scores: Sequence[Score]) -> None:
    """Writes the round's headline figures, and the headline's curve over the rounds so far."""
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
