"""Compares the best free baseline's and the trained solver's replies to the test questions."""

from collections import Counter
from typing import Any

from coevo_core.config.evaluation import CREDITS
from coevo_core.data.held_out import TEST
from coevo_core.recipe.traits import task_of
from flows.report.expected import expected, request_in
from flows.results.rounds import Results
from flows.results.words import reason_in_words
from tasks.files import PROTOCOLS

MOST_EXAMPLES = {"won": 5, "lost": 5, "right": 3, "wrong": 3}

# In the sets that the best free baseline has answered, its rows stand for round 0's.
MARKS = """
    from baseline_marks where $1 > 0 union all
    from marks where $1 = 0 or round > 0 or dataset not in (select dataset from baseline_marks)
"""
# A question that training has seen has no mark in the last round, and so drops out of the join.
PAIRS = f"""
    with own as (from ({MARKS}) where split = '{TEST}' and grading = $2)
    select dataset, item_id,
        case when old.greedy_correct = new.greedy_correct
            then if(new.greedy_correct, 'right', 'wrong')
            else if(new.greedy_correct, 'won', 'lost') end as outcome,
        not old.greedy_readable and old.no_answer > 0 as was_unreadable,
        sign(new.samples_correct - old.samples_correct) as by_samples,
        sign(new.credit[$3] - old.credit[$3]) as by_credit
    from (from own where round = 0) old join (from own where round = $1) new
        using (dataset, item_id)
"""
COUNTS = f"""
    select dataset, outcome, by_samples, by_credit, count(*) as questions
    from ({PAIRS}) group by all order by dataset
"""
# The sets take turns, and within each the order is a hash that knows nothing of the replies.
CHOSEN = f"""
    select dataset, item_id from ({PAIRS}) where outcome = $4
    order by row_number() over (partition by dataset order by md5(item_id)), dataset limit $5
"""
WON_FROM_NOTHING = f"""
    select count(*) as questions from ({PAIRS}) where outcome = 'won' and was_unreadable
"""
REPLIES = f"""
    select round, dataset, item_id, question, kind, text, picked.truncated, timed_out, error,
        if($2 = 'strict', answer, lenient_answer) as answer,
        greedy_correct as is_right, samples, samples_correct, marks.credit[$3] as credit
    from picked join ({MARKS}) marks using (round, dataset, item_id)
    where greedy and grading = $2 and round in (0, $1)
    order by round
"""
TRUTHS = "select item_id, question, answer, passage from picked"


class Answers:
    """Each question counts once, by its greedy reply, under the grading of the headline."""

    def __init__(self, results: Results) -> None:
        self._tables, settings = results.tables, results.settings.eval
        self._values = results.judged, settings.grading, settings.metric
        self._counts = self._tables.rows(COUNTS, *self._values)
        self.by_set = {row["dataset"]: Counter[str]() for row in self._counts}
        for row in self._counts:
            self.by_set[row["dataset"]][row["outcome"]] += row["questions"]
        self.counts = sum(self.by_set.values(), Counter[str]())
        self._recipe = results.recipe
        self.has_credit = any(row["by_credit"] is not None for row in self._counts)
        by_samples = any(one.by_samples for one in results.read(PROTOCOLS, 0) if one.split == TEST)
        self.is_sampled = settings.metric != "greedy" and (
            by_samples or settings.metric not in ("accuracy", *CREDITS)
        )

    def moved(self, measure: str, direction: int) -> int:
        """Counts the questions that rose or fell `by_samples` or `by_credit`."""
        return sum(row["questions"] for row in self._counts if row[measure] == direction)

    @property
    def won_from_nothing(self) -> int:
        """Counts the won questions to which the base model gave no answer that could be read."""
        return self._tables.rows(WON_FROM_NOTHING, *self._values)[0]["questions"]

    @property
    def examples(self) -> dict[str, list[dict[str, Any]]]:
        chosen = {
            outcome: self._tables.rows(CHOSEN, *self._values, outcome, most)
            for outcome, most in MOST_EXAMPLES.items()
            if self.counts[outcome]
        }
        ids = [row["item_id"] for rows in chosen.values() for row in rows]
        replies = {}
        for view in ("evals", "baseline_evals") if self._values[0] else ("evals",):
            self._tables.pick(view, "item_id", ids)
            for row in self._tables.rows(REPLIES, *self._values):
                replies[row["dataset"], row["item_id"], row["round"]] = row
        self._tables.pick("held_out", "item_id", ids)
        truths = {(row["item_id"], row["question"]): row for row in self._tables.rows(TRUTHS)}

        def example(dataset: str, item_id: str) -> dict[str, Any]:
            own = [row for key, row in replies.items() if key[:2] == (dataset, item_id)]
            kind, question = own[0]["kind"], own[0]["question"]
            truth = truths[item_id, question]
            return truth | {
                "dataset": dataset,
                "kind": kind,
                "request": request_in(question),
                "expected": expected(kind, task_of(self._recipe, kind).spelled(truth["answer"])),
                "replies": [row | {"error": _worded(row["error"])} for row in own],
            }

        return {outcome: [example(**row) for row in rows] for outcome, rows in chosen.items()}


def _worded(error: str | None) -> str | None:
    """Puts an error's code into words, and keeps the message that may follow it."""
    code, _, message = (error or "").partition(": ")
    return ": ".join(filter(None, (reason_in_words(code), message))) or None
