"""Shows each role's rewards, and how far the solver's votes can be trusted."""

from collections import defaultdict
from typing import Any, NamedTuple

from coevo_core.data.held_out import VALIDATION
from flows.results.rounds import Results

MOST_POINTS = 200  # of a role's curve

# Both come from the rollouts, since a step's reward mixes the roles that share its weights.
ROUNDS = """
    select role, round, count(*) as replies, avg(reward) as reward,
        count(*) filter (advantage != 0) as taught
    from rollouts group by role, round order by role != 'solver', role, round
"""
CURVES = """
    with batches as (
        select role, round, count(*) as replies, sum(reward) as rewards,
            ntile(?) over (partition by role, round order by step) as part
        from rollouts group by role, round, step
    )
    select role, sum(rewards) / sum(replies) as reward,
        round - 1 + (part - 0.5) / max(part) over (partition by role, round) as time
    from batches group by role, round, part order by time
"""
QUARTER = "greatest(ceil(4 * agreement), 1)::int"
AGREEMENT = f"""
    select round, {QUARTER} as quarter, count(*) filter (kept) as part, count(*) as whole
    from votes join curriculum using (round, question_id) group by all order by all
"""
ORIGIN = "select bool_and(checked) as is_checked, max(samples) = 0 as is_weighed from votes"
CALIBRATION = f"""
    select round, {QUARTER} as quarter,
        count(*) filter (majority_correct) as part, count(*) as whole
    from marks where split = '{VALIDATION}' and grading = 'strict' and agreement > 0 and samples > 1
    group by all order by all
"""

Quarters = dict[int, dict[int, dict[str, int]]]  # by round, then by quarter of agreement


class Rewards(NamedTuple):
    """Holds one role's mean reward in each round, and in the parts of each."""

    rounds: list[dict[str, Any]]
    curve: list[dict[str, Any]]

    @property
    def low(self) -> float:
        return min(0, *(point["reward"] for point in self.curve))

    @property
    def high(self) -> float:
        return max(1, *(point["reward"] for point in self.curve))

    def height(self, reward: float) -> float:
        """Measures from the top of the chart, in hundredths of it."""
        return round(100 * (self.high - reward) / (self.high - self.low), 1)


class Training:
    def __init__(self, results: Results) -> None:
        self._tables, parts = results.tables, max(1, MOST_POINTS // max(1, results.last))
        self.rewards: dict[str, Rewards] = defaultdict(lambda: Rewards([], []))
        for row in self._tables.rows(ROUNDS):
            self.rewards[row["role"]].rounds.append(row)
        for row in self._tables.rows(CURVES, parts):
            self.rewards[row["role"]].curve.append(row)
        self.agreement, self.calibration = map(self._quarters, (AGREEMENT, CALIBRATION))
        self.is_checked, self.is_weighed = self._tables.rows(ORIGIN)[0].values()
        self.stopped_early = bool(
            self._tables.rows("select 1 from votes where stopped_early limit 1")
        )

    def _quarters(self, sql: str) -> Quarters:
        found: Quarters = defaultdict(dict)
        for row in self._tables.rows(sql):
            found[row["round"]][row["quarter"]] = row
        return found
