"""Draws the attempts at a question in waves, for as long as a rule asks for more."""

from collections import defaultdict
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from functools import partial

from coevo_core.config.training import Decoding
from coevo_core.records import Attempt, Question, Vote
from coevo_core.voting import rules

Draw = Callable[[Question, int, Decoding | None], Awaitable[Sequence[Attempt]]]


@dataclass
class Poll:
    """No question gets more than `most` attempts. `fate` gives the filter's reason for a vote.

    The challenger's reward never comes from here: stopping early biases a vote's agreement.
    """

    sample: Draw
    most: int
    fate: Callable[[Question, Vote], str | None]
    attempts: dict[Question, list[Attempt]] = field(default_factory=lambda: defaultdict(list))

    async def draw(self, question: Question, count: int, decoding: Decoding | None = None) -> None:
        if count := min(count, self.most - len(own := self.attempts[question])):
            own += await self.sample(question, count, decoding)

    async def follow(self, question: Question, rule: Callable[[Sequence[Attempt]], int]) -> None:
        """Draws what the rule asks for, until it asks for no more."""
        while len(own := self.attempts[question]) < self.most and (count := rule(own)):
            await self.draw(question, count)

    async def until_clear(self, question: Question, stopping: str) -> None:
        """Follows the rule that `solve.stopping` names."""
        wanted: dict[str, Callable[[Sequence[Attempt]], int]] = {
            "none": lambda attempts: self.most,
            "decided": partial(
                rules.until_decided, samples=self.most, fate=partial(self.fate, question)
            ),
            "adaptive": rules.until_confident,
            "esc": rules.until_unanimous,
        }
        await self.follow(question, wanted[stopping])
