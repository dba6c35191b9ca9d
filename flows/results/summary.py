"""Sums up each round's figures for the terminal, Prefect and MLflow."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from coevo_core.data.held_out import KEEP, SEEN
from coevo_core.evaluation.intervals import share
from coevo_core.evaluation.verdicts import in_points, percent
from coevo_core.records import Score
from flows.results.rounds import Results
from flows.results.verdict import Conclusion, before

FUNNEL = """
    select round, count(*) as written,
        count(*) filter (problem is null) as well_formed,
        count(*) filter (kept) as kept
    from questions join curriculum using (round, question_id)
    where source != 'given' group by round order by round
"""
TRAINING = """
    select role, count(*) as steps, avg(reward) as reward, avg(signal) as signal
    from steps where round = ? group by role order by role
"""
AUDITS = """
    select auditor, round, count(*) filter (answer is null) as "found no answer",
        list(agrees) as outcomes
    from audits join curriculum using (round, question_id, text, label)
    where kept group by auditor, round order by auditor, round
"""


def by_round(results: Results, format: str = "table") -> list[dict[str, Any]]:
    """Lists the headline metric on each set in each round, with the round's funnel."""
    funnel = {row["round"]: row for row in results.tables.rows(FUNNEL)}
    order = list(dict.fromkeys(row.dataset for row in results.scores))
    rows, own = [], results.settings.eval
    for row in sorted(results.scores, key=lambda row: order.index(row.dataset)):
        counts = funnel.get(row.round, dict.fromkeys(("written", "well_formed", "kept")))
        if row.headline and format == "table":
            lead = {"round": row.round, "written": counts["written"], "kept": counts["kept"]}
            lead["data set"] = _named(row)
            other = f" {row.metric}" * (row.metric != own.metric)  # as a keep set may have
            lead[f"{own.grading} {own.metric}"] = percent(row.score) + other
            rows.append(lead | _rates(row) | _change(row))
        elif row.headline:
            rows.append(asdict(row) | counts)
    return rows


def every_metric(scores: Sequence[Score]) -> list[dict[str, Any]]:
    return [
        {
            "data set": _named(row),
            "metric": f"{row.grading} {row.metric}",
            "score (95% interval)": "{} ({} to {})".format(
                *map(percent, (row.score, row.low, row.high))
            ),
        }
        | _rates(row)
        | (_change(row) if row.verdict else {})
        for row in distinct_metrics(scores)
    ]


def distinct_metrics(scores: Sequence[Score]) -> list[Score]:
    """Leaves out `accuracy` wherever it is just the greedy figure again."""
    greedy = {(r.round, r.dataset, r.grading): r.score for r in scores if r.metric == "greedy"}
    return [
        row
        for row in scores
        if row.metric != "accuracy" or row.score != greedy[row.round, row.dataset, row.grading]
    ]


def audits(results: Results) -> list[dict[str, Any]]:
    rows = []
    for row in results.tables.rows(AUDITS):
        agreed = share(outcomes := row.pop("outcomes"))
        interval = f"{agreed.low:.0%} to {agreed.high:.0%}"
        rows.append(
            row | {"audited": len(outcomes), "agreed": sum(outcomes), "95% interval": interval}
        )
    return rows


def _named(row: Score) -> str:
    notes = {SEEN: ", seen in training", KEEP: ", to keep"}.get(row.split, "")
    notes += ", model-judged" * row.model_judged
    return f"{row.dataset} ({row.items:,}{notes})"


def _rates(row: Score) -> dict[str, str]:
    return {"no answer": percent(row.no_answer), "truncated": percent(row.truncated)}


def _change(row: Score) -> dict[str, str]:
    verdict = (
        f"{row.verdict} (free baseline {percent(before(row))})" if row.baseline else row.verdict
    )
    return {"change (95% interval)": in_points(row), "verdict": verdict or "base model"}


def closing_words(results: Results, conclusion: Conclusion) -> str:
    lines = [f"\nVerdict: {conclusion.verdict}.", *conclusion.reasons, *conclusion.cautions]
    lines += [f"Alarm in round {alarm.round}: {alarm.message}" for alarm in results.alarms]
    lines.append("\nTo try next:")
    for idea, command in _ideas(results).items():
        lines.append(f"  {idea:<26}coevo {command}")
    return "\n".join(lines)


def _ideas(results: Results) -> dict[str, str]:
    settings = results.settings
    ideas = {
        "read it all on one page": "report",
        "see why questions fell": 'query "select reason, count(*) from curriculum group by all"',
        "open Prefect and MLflow": "ui",
        "run one more round": f"run --set rounds={settings.rounds + 1}",
    }
    if not results.tables.rows("select 1 from curriculum limit 1"):
        del ideas["see why questions fell"]
    if any(row.items == settings.eval.limit for row in results.scores):
        ideas["narrow the intervals"] = "run --set eval.limit=null"
    return ideas
