"""Draws the solver's attempts in waves, each of them one batch over all the open questions."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from coevo_core.hashing import derive_seed
from coevo_core.play.two_models import TwoModels
from coevo_core.records import Attempt, Question
from coevo_core.sampling.policy import Policy, Reply
from coevo_core.sampling.protocol import Decoding


class Poll:
    def __init__(
        self, recipe: TwoModels[Any], solver: Policy, questions: Sequence[Question], seed: int
    ) -> None:
        self.recipe, self.solver, self.seed = recipe, solver, seed
        self.attempts: dict[Question, list[Attempt]] = {
            question: [] for question in questions if question.problem is None
        }

    def draw(self, wanted: Mapping[Question, int], decoding: Decoding | None = None) -> None:
        """No question gets more than `vote.samples` in all."""
        recipe, most = self.recipe, self.recipe.settings.vote.samples
        asked = [
            question
            for question, count in wanted.items()
            for _ in range(min(count, most - len(self.attempts[question])))
        ]
        replies = self._replies(asked, decoding or recipe.vote_decoding)
        for question, reply in zip(asked, replies, strict=True):
            own = self.attempts[question]
            own.append(recipe.read_attempt(self.solver, question, len(own), reply))

    def follow(self, rule: Callable[[Question], int], questions: Iterable[Question]) -> None:
        """Draws what the rule asks for each question, until it asks for no more."""
        most = self.recipe.settings.vote.samples
        wanted = dict.fromkeys(questions, 1)
        while wanted:
            open_ = (question for question in wanted if len(self.attempts[question]) < most)
            wanted = {question: count for question in open_ if (count := rule(question))}
            self.draw(wanted)

    def _replies(self, asked: Sequence[Question], decoding: Decoding) -> list[Reply]:
        prompts = [self.recipe.solver_prompt(question.text) for question in asked]
        self.seed = derive_seed(self.seed)
        return [reply for (reply,) in self.solver.reply(prompts, 1, decoding, self.seed)]
