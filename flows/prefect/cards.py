"""Words the cards: a run's summary, what a stopped run has finished, and a round's detail."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from coevo_core.config.changes import Change
from coevo_core.data.held_out import TEST
from coevo_core.evaluation.verdicts import in_points, metric_in_words, percent
from coevo_core.records import Score
from flows.process.console import Row
from flows.results.markdown import as_prose, as_text, bullets, sections, table
from flows.results.rounds import Results
from flows.results.summary import every_metric
from flows.results.verdict import Conclusion, before, judged_test
from flows.results.words import reason_in_words

REASONS = """
    select reason as outcome, count(*) as questions from curriculum
    where round = ? group by reason order by questions desc, reason
"""
TRAINING = """
    select role, count(*) as steps, round(avg(reward), 3) as "mean reward"
    from steps where round = ? group by role order by role
"""
SAMPLE_QUESTIONS = """
    select reason as outcome, left(text, 600) as question,
        left(votes.label, 80) as "voted answer", round(agreement, 2) as agreement
    from curriculum left join votes using (round, question_id) where round = ?
    qualify row_number() over (partition by kept order by md5(question_id)) <= 5
    order by not kept, question_id
"""
CHANGE = (
    "Round 0 is the model before training. A change is in points, with its 95% interval. On a "
    "test set it is from the best that this model does for free, and on any other from round 0."
)


class Card(NamedTuple):
    """The list of cards shows the description, and a click opens the body under it."""

    description: str
    body: str


def summary(
    results: Results, conclusion: Conclusion, changes: Sequence[Change], links: Mapping[str, str]
) -> Card:
    lead = " · ".join(f"[{title}]({address})" for title, address in links.items())
    parts = {
        "Why": bullets(conclusion.reasons),
        "Scores by round": _scores(results.scores),
        "Alarms": bullets(f"Round {one.round}: {one.message}" for one in results.alarms),
        "Keep in mind": bullets(conclusion.cautions),
        "Settings that this run changed": bullets(map(str, changes)),
    }
    description = f"**Verdict: {conclusion.verdict}.** {_course(results)}"
    return Card(description, f"{lead}\n\n{sections(parts)}")


def stopped(cause: str, results: Results | None, changes: Sequence[Change]) -> Card:
    """Describes a stopped run, which has no `results` if params.yaml cannot be read."""
    saved = f"This run changed these, and they are saved:\n\n{bullets(map(str, changes))}"
    parts = {"Settings": saved if changes else "This run changed none."}
    if results:
        parts["What is finished"] = _finished(results)
        parts["Scores so far"] = _scores(results.scores)
    lead, *details = cause.strip().splitlines()
    return Card(as_prose(lead), f"{bullets(details)}\n\n{sections(parts)}")


def one_round(results: Results) -> Card:
    """Describes the last round of the results."""
    round, rows = results.last, results.tables.rows
    parts = {
        "Scores": _scores([row for row in results.scores if row.round == round]),
        "Alarms": bullets(alarm.message for alarm in results.alarms if alarm.round == round),
        "What became of the questions": _outcomes(rows(REASONS, round)),
        "Training (reward is not accuracy)": table(rows(TRAINING, round)),
        "Sample questions": _outcomes(rows(SAMPLE_QUESTIONS, round)),
    }
    held = "scores, questions and training" if round else "scores of the model before training"
    return Card(f"Round {round}: the {held}.", sections(parts))


def evaluation(model: str, scores: Sequence[Score]) -> tuple[str, list[dict[str, str]]]:
    """Gives the description and the rows of `evaluate`'s table."""
    found = [f"{percent(row.score)} on {row.dataset}" for row in scores if row.headline]
    return as_text(f"The model {model} scores {', '.join(found)}."), every_metric(scores)


def _outcomes(rows: Sequence[Row]) -> str:
    return table([{**row, "outcome": reason_in_words(row["outcome"])} for row in rows])


def _course(results: Results) -> str:
    if not results.settings.eval.datasets:
        return "The run has no test set."
    last = judged_test(results)
    if not results.last:
        return f"Before any training, the test score is {percent(last.score)}."
    start = f"its best free baseline of {percent(before(last))}"
    return (
        f"In {last.round} round{'s' * (last.round > 1)}, the test score went from "
        f"{start if last.baseline else percent(before(last))} to {percent(last.score)}, a change "
        f"in points of {in_points(last)}."
    )


def _scores(scores: Sequence[Score]) -> str:
    """Gives each set a narrow table, so that no column is off the edge."""
    sets: dict[str, list[Score]] = {}
    for row in sorted(scores, key=lambda row: row.split != TEST):
        if row.headline:
            title = f"The {metric_in_words(row)} on {row.dataset}"
            title += f" ({row.items:,} {row.split} questions):"
            sets.setdefault(as_text(title), []).append(row)
    tables = [f"{title}\n\n{table([*map(_score, rows)])}" for title, rows in sets.items()]
    return "\n\n".join([CHANGE, *tables] if tables else [])


def _score(row: Score) -> dict[str, object]:
    change = f"{in_points(row)}, {row.verdict}" if row.verdict else "base model"
    return {"round": row.round, "score": percent(row.score), "change": change}


def _finished(results: Results) -> str:
    last = results.last
    rounds = {-1: "No whole round is", 0: "Round 0 is"}.get(last, f"Rounds 0 to {last} are")
    lines = [f"{rounds} finished under the present settings."]
    if stages := [node.stage.name for node in results.finished if node.round == last + 1]:
        lines.append(f"Round {last + 1} has finished these stages: {as_text(', '.join(stages))}.")
    if last < results.settings.rounds:
        lines.append("The next run, or a retry of this one, goes on from there.")
    return " ".join(lines)
