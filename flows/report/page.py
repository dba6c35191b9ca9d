"""Gathers a run's results for the template, which escapes all text."""

from collections import defaultdict
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from coevo_core.config.validation import leaves
from coevo_core.datasets.held_out import TEST, VALIDATION
from coevo_core.evaluation.health import vote_outcomes
from coevo_core.evaluation.intervals import share
from coevo_core.evaluation.scores import headline
from coevo_core.evaluation.verdicts import in_points
from coevo_core.records import Score
from flows import summary
from flows.report import charts
from flows.results import Results
from flows.verdict import Conclusion
from tasks.files import BASE_MODEL, HEALTH, MARKS, PROTOCOLS
from tasks.stage import read_base

# These keep the page small enough to send, whatever the size of the run.
MOST_QUESTIONS, MOST_ATTEMPTS, MOST_CHARACTERS = 300, 10, 1200

AGREEMENT = """
    select round, agreement, count(*) filter (kept) as kept, count(*) filter (not kept) as dropped
    from votes join curriculum using (round, question_id) group by all order by all
"""
VOTERS = "select max(samples) as most from votes"
STEPS = """
    select role, reward, entropy,
        round - 1 + step / max(step) over (partition by round, role) as time
    from steps order by time
"""
# Every reason of every round gets its turn, so that rare ones are seen too.
QUESTIONS = """
    select * from (
        select round, question_id, kept, reason, curriculum.text, votes.label, agreement,
            passages.source, passages.text as passage
        from curriculum left join votes using (round, question_id)
            left join (select question_id, passage_id from questions) using (question_id)
            left join (select passage_id, source, text from passages) passages using (passage_id)
        order by row_number() over (partition by round, reason order by md5(question_id)),
            question_id
        limit ?
    ) order by round, not kept, question_id
"""
CORPUS = """
    select count(*) filter (passages > 0) as documents, count(*) filter (held_out) as "held out",
        sum(passages) as passages, sum(duplicates) as "duplicates dropped",
        count(problem) as "not read, or not in full"
    from documents having count(*) > 0
"""
UNREAD = "select source, problem from documents where problem is not null order by all limit ?"
ATTEMPTS = """
    select question_id, text, answer, truncated from attempts
    where question_id in (select unnest(?)) and sample < ? order by question_id, sample
"""


def render(results: Results, conclusion: Conclusion) -> str:
    environment = Environment(
        loader=PackageLoader("flows.report", "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"percent": _percent, "points": in_points, "clipped": _clipped}
    tables, settings = results.tables, results.settings
    counts, steps = tables.rows(AGREEMENT), tables.rows(STEPS)
    return environment.get_template("page.html").render(
        name=Path.cwd().name,
        settings=settings,
        every_setting=[(key, value) for key, _, value in leaves(settings)],
        base=read_base(BASE_MODEL.path(0)),
        supervision=results.pipeline.recipe.supervision,
        roles=tables.rows(summary.ROLES),
        last=results.last,
        verdict=conclusion.verdict,
        reasons=conclusion.reasons,
        cautions=conclusion.cautions,
        comparisons=conclusion.comparisons,
        curves=_curves(results) if results.last else [],
        metrics=summary.every_metric([row for row in results.scores if row.round == results.last]),
        by_round=summary.by_round(results),
        funnel=[
            row | {"reasons": tables.rows(summary.REASONS, row["round"])}
            for row in tables.rows(summary.FUNNEL)
        ],
        alarms=results.alarms,
        health=results.read(HEALTH),
        agreement=counts and charts.agreement(counts, tables.rows(VOTERS)[0]["most"]),
        training=steps and charts.training(steps),
        calibration=[
            (round, agreement, len(outcomes), share(outcomes))
            for round in range(results.last + 1)
            for agreement, outcomes in vote_outcomes(results.read(MARKS, round)).items()
        ],
        corpus=tables.rows(CORPUS),
        unread=tables.rows(UNREAD, MOST_QUESTIONS),
        audits=summary.audits(results),
        questions=_questions(results),
        protocols=results.read(PROTOCOLS, 0),
    )


def _curves(results: Results) -> list[tuple[Score, str]]:
    curves = []
    for split in (TEST, VALIDATION):
        for top in headline(results.scores, split)[:1]:
            rows = [row for row in results.scores if row.dataset == top.dataset]
            metrics = list(dict.fromkeys(row.metric for row in summary.distinct_metrics(rows)))
            between = [metric for metric in metrics if metric.startswith("pass@")][1:-1]
            shown = [metric for metric in metrics if metric == top.metric or metric not in between]
            curves.append((top, charts.changes(rows, shown)))
    return curves


def _questions(results: Results) -> list[dict[str, Any]]:
    questions = results.tables.rows(QUESTIONS, MOST_QUESTIONS)
    attempts = defaultdict(list)
    ids = [question["question_id"] for question in questions]
    for attempt in results.tables.rows(ATTEMPTS, ids, MOST_ATTEMPTS) if ids else ():
        attempts[attempt["question_id"]].append(attempt)
    return [question | {"attempts": attempts[question["question_id"]]} for question in questions]


def _percent(value: float | None, places: int = 0) -> str:
    return "" if value is None else f"{value:.{places}%}"


def _clipped(text: str) -> str:
    """The middle goes, because the answer is at the end."""
    half = MOST_CHARACTERS // 2
    return text if len(text) <= MOST_CHARACTERS else f"{text[:half]} […] {text[-half:]}"
