"""What a recipe remembers. A stage fills it from tables, and writes it back to them."""

from dataclasses import dataclass, field

from coevo_core.records import Attempt, Decision, PoolEntry, Question, Verdict, Vote


@dataclass
class Notes:
    """`pool` and `counts` pass from round to round. No question may copy one that is `held_out`."""

    pool: list[PoolEntry] = field(default_factory=list)
    counts: dict[str, float] = field(default_factory=dict)
    held_out: list[str] = field(default_factory=list)
    questions: list[Question] = field(default_factory=list)
    attempts: list[Attempt] = field(default_factory=list)
    votes: list[Vote] = field(default_factory=list)
    decisions: list[Decision] = field(default_factory=list)
    verdicts: list[Verdict] = field(default_factory=list)
    tokens: int = 0  # that the stage has sampled so far, in all roles

    def spend(self, tokens: int) -> None:
        self.tokens += tokens

    @property
    def given(self) -> list[PoolEntry]:
        return [task for task in self.pool if not task.joined]
