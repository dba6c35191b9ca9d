"""`coevo compare` and `coevo report` look back at finished rounds."""

from dataclasses import asdict
from pathlib import Path

from coevo_core.evaluation.verdicts import in_points, percent
from coevo_core.progress import log
from flows import workspace
from flows.process.console import print_rows
from flows.results import comparison
from flows.results.companions import names_of, remember
from flows.results.rounds import finished_here
from flows.results.verdict import conclude
from flows.workspace import REPORT


def compare(folders: list[Path], round: str, all_metrics: bool, format: str) -> None:
    runs = [comparison.load_run(folder, round, str(folder)) for folder in folders]
    comparisons = comparison.compare(runs)
    rows = []
    for one in comparisons:
        for row in one.scores:
            sides = {"arm": one.arm, "against": one.against, "seeds": one.seeds}
            figures = {
                "data set": f"{row.dataset} ({row.items:,})",
                "metric": f"{row.grading} {row.metric}",
                "score": percent(row.score),
                "change (95% interval)": in_points(row),
                "verdict": row.verdict,
            }
            if row.headline or all_metrics:
                rows.append(sides | (figures if format == "table" else asdict(row)))
    print_rows(rows, format)
    for one in comparisons:
        if one.against == comparison.BASE:
            log.info(f"{one.arm}: {one.runs}")
    if any(one.seeds == 1 for one in comparisons):
        log.info("A verdict from one seed holds for those runs only.")


def report(against: list[Path] | None) -> None:
    from flows.mlflow.mirror import mirror
    from flows.report.page import render

    others = [comparison.load_run(folder, "latest", str(folder)) for folder in against or ()]
    origin, results = Path.cwd(), finished_here()
    names = None if against is None else names_of(against, origin)
    conclusion = conclude(results, others, names)  # or refuses, before they are remembered
    if names is not None:
        remember(names)
    workspace.write_if_changed(REPORT, render(results, conclusion))
    mirror(results, conclusion)
    print(REPORT.resolve())
