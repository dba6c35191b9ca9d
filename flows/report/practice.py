"""Gathers each round's questions, what became of them, and the documents behind them."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import Any

from flows.report.expected import request_in
from flows.results.rounds import Results

# These keep the page small enough to send, whatever the size of the run.
MOST_QUESTIONS, MOST_ATTEMPTS, MOST_UNREAD, MOST_REASONS = 300, 10, 100, 20

# A question that is brought back from an earlier round has a decision, and no row of its own.
OUTCOMES = """
    select coalesce(source, 'earlier') as origin, round, kept, reason, count(*) as questions
    from curriculum left join questions using (round, question_id)
    group by origin, round, kept, reason
    order by origin = 'earlier', origin = 'given', origin, round, questions desc, reason
"""
# Every reason of every round gets its turn, so that rare ones are seen too.
QUESTIONS = """
    with chosen as (
        select round, question_id from curriculum
        order by row_number() over (partition by round, reason order by md5(question_id)),
            md5(question_id), round
        limit ?
    )
    select round, question_id, kept, reason, curriculum.text, curriculum.label,
        votes.label as commonest, agreement, passage_id
    from curriculum semi join chosen using (round, question_id)
        left join votes using (round, question_id)
        left join (select question_id, passage_id from questions) using (question_id)
    order by round, not kept, question_id
"""
ATTEMPTS = """
    select round, question_id, text, answer, truncated, answered_by as role,
        count(*) over (partition by round, question_id) as total
    from picked
    qualify row_number() over (partition by round, question_id order by sample) <= ?
    order by round, question_id, sample
"""
CORPUS = """
    select count(*) filter (passages > 0) as documents, count(*) filter (held_out) as held_out,
        sum(passages) as passages, sum(duplicates) as duplicates, count(problem) as unread
    from documents having count(*) > 0
"""
UNREAD = "select source, problem from documents where problem is not null order by all limit ?"


@dataclass
class Funnel:
    """Counts the questions that were kept, and those that were dropped for each reason."""

    kept: int = 0
    dropped: Counter[str] = field(default_factory=Counter)

    @property
    def total(self) -> int:
        return self.kept + self.dropped.total()

    @property
    def reasons(self) -> list[tuple[str, int]]:
        """Lists the commonest reasons, since a user's recipe may give each question its own."""
        commonest = self.dropped.most_common(MOST_REASONS)
        rest = self.dropped.total() - sum(count for _, count in commonest)
        return commonest + [("other reasons", rest)] * bool(rest)

    def add(self, kept: bool, reason: str, questions: int) -> None:
        if kept:
            self.kept += questions
        else:
            self.dropped[reason] += questions


class Practice:
    """Gathers the questions, also of the round that a run stopped in, which often tell why."""

    def __init__(self, results: Results) -> None:
        self._tables = results.tables if results.is_complete else results.tables_so_far()
        self.by_origin: dict[str, Funnel] = defaultdict(Funnel)
        self.by_round: dict[str, dict[int, Funnel]] = defaultdict(lambda: defaultdict(Funnel))
        for row in self._tables.rows(OUTCOMES):
            origin, round = row.pop("origin"), row.pop("round")
            self.by_origin[origin].add(**row)
            self.by_round[origin][round].add(**row)
        self.total = sum(funnel.total for funnel in self.by_origin.values())
        self.rounds = sorted({round for rounds in self.by_round.values() for round in rounds})
        self.corpus = next(iter(self._tables.rows(CORPUS)), None)
        self.unread = self._tables.rows(UNREAD, MOST_UNREAD)

    @property
    def questions(self) -> list[dict[str, Any]]:
        questions, attempts = self._tables.rows(QUESTIONS, MOST_QUESTIONS), defaultdict(list)
        self._tables.pick("passages", "passage_id", [row["passage_id"] or "" for row in questions])
        passages = {row["passage_id"]: row for row in self._tables.rows("from picked")}
        self._tables.pick("attempts", "question_id", [row["question_id"] for row in questions])
        for attempt in self._tables.rows(ATTEMPTS, MOST_ATTEMPTS):
            attempts[attempt["round"], attempt["question_id"]].append(attempt)
        for row in questions:
            row["request"] = request_in(row["text"])
            row["passage"] = passages.get(row["passage_id"])
            row["attempts"] = attempts[row["round"], row["question_id"]]
        return questions
