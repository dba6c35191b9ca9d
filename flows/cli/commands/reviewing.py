"""`coevo compare` and `coevo report` look back at finished rounds."""

from dataclasses import asdict, replace
from pathlib import Path

from coevo_core.data.held_out import TEST
from coevo_core.evaluation.gains import gain_of
from coevo_core.evaluation.scores import headline
from coevo_core.evaluation.selection import AS_TESTED
from coevo_core.evaluation.verdicts import in_points, percent
from coevo_core.progress import log
from coevo_core.recipe.base import UNLABELLED
from flows import workspace
from flows.process.console import print_rows
from flows.results import comparison
from flows.results.companions import names_of, remember
from flows.results.rounds import finished_here
from flows.results.verdict import before, conclude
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
                is_gain = row.headline and row.verdict and one.against == comparison.BASE
                kind = {"gain": gain_of(row, one.scores).kind if is_gain else None}
                rows.append(sides | (figures if format == "table" else asdict(row)) | kind)
    print_rows(rows, format)
    for one in comparisons:
        if one.against == comparison.BASE:
            way = next((row.baseline for row in one.scores if row.baseline), AS_TESTED)
            log.info(f"{one.arm}: {one.runs}, against the untrained model with {way}")
        elif one.supervision.count(UNLABELLED) == 1 and headline(one.scores, TEST):
            log.info(_what_labels_bought(one))
    if any(one.seeds == 1 for one in comparisons):
        log.info("A verdict from one seed holds for those runs only.")


def _what_labels_bought(one: comparison.Comparison) -> str:
    (gap,), (ours, theirs) = headline(one.scores, TEST), one.supervision
    arms, scores = [one.arm, one.against], [gap.score, before(gap)]
    if ours == UNLABELLED:
        arms, scores, ours = arms[::-1], scores[::-1], theirs
        change, low, high = (-(end or 0) for end in (gap.change, gap.change_high, gap.change_low))
        gap = replace(gap, change=change, change_low=low, change_high=high)
    return (
        f"What labels bought: {arms[0]} ({ours}) scores {percent(scores[0])}, and {arms[1]} "
        f"({UNLABELLED}) {percent(scores[1])}. The difference in points is {in_points(gap)}."
    )


def report(against: list[Path] | None) -> None:
    from flows.report.page import render

    others = [comparison.load_run(folder, "latest", str(folder)) for folder in against or ()]
    origin, results = Path.cwd(), finished_here()
    names = None if against is None else names_of(against, origin)
    conclusion = conclude(results, others, names)  # or refuses, before they are remembered
    if names is not None:
        remember(names)
    workspace.write_if_changed(REPORT, render(results, conclusion))
    from flows.mlflow.mirror import mirror  # only now, so that it reuses the queries' memory

    mirror(results, conclusion)
    print(REPORT.resolve())
