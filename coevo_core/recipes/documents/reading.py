"""What the recipes that read a corpus share: its passages, its search and their small presets."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from statistics import fmean
from typing import TypeVar

from coevo_core.config.corpus import CorpusSettings
from coevo_core.config.validation import Values
from coevo_core.recipe.base import Recipe
from coevo_core.recipe.roles import Source, Trained
from coevo_core.recipe.run import Run, Sampled
from coevo_core.records import Attempt, Decision, Passage, Question
from coevo_core.task.base import Labelled
from coevo_core.tools import Toolbox
from coevo_core.training.rollouts import Reward

S = TypeVar("S", bound=CorpusSettings)
READING: Values = {
    "corpus": {"passage_characters": 500},
    "challenger": {"max_tokens": 40, "passage_tokens": 128},
    "solver": {"max_tokens": 12},
    "eval": {"datasets": ["corpus_cloze"], "answers": "text", "metric": "f1"},
}
SEARCHING: Values = {
    **READING,
    "retrieval": {"results": 1},
    "tools": {"turns": 1, "result_tokens": 128},
    "eval": {**READING["eval"], "context": "search"},
}


class FromDocuments(Recipe[S]):
    needs: Sequence[str] = ("passages", "checker")
    roles: Mapping[str, Source] = {"challenger": Trained(), "solver": Trained()}
    question_tokens = 512

    def passage(self, run: Run, about: Passage | Question) -> str:
        """Returns a passage, or a question's, cut to what the challenger reads of it."""
        policy = run.roles.get("challenger") or run.solver
        text = self._passages[about.passage_id or ""].text
        return policy.prompter.clip(text, self.settings.challenger.passage_tokens)

    def mark(self, attempt: Attempt, label: str | None) -> Reward:
        """Gives 1 for the challenger's answer, and 0 for any other."""
        match = self.task.match(attempt.answer, label)
        return Reward(match.value, label=label).unless(None if match.weight else match.problem)

    async def tried(
        self, run: Run, question: Labelled, samples: int
    ) -> tuple[list[Sampled], float]:
        """Returns the solver's attempts, and the share of them that give the label."""
        attempts = await run.attempt(question, samples)
        success = fmean(self.mark(attempt, question.label).value for attempt in attempts)
        run.success(attempts, success, question.label)
        return attempts, success

    async def practise(self, run: Run, question: Decision) -> None:
        (attempt,) = await run.attempt(question, 1)
        run.reward(attempt, self.solver_reward(attempt, question))

    def solver_reward(self, attempt: Sampled, question: Decision) -> Reward:
        return self.mark(attempt, question.label)

    @cached_property
    def toolbox(self) -> Toolbox:
        return self.tables.search_tool(self.settings)

    @cached_property
    def _passages(self) -> dict[str, Passage]:
        return {passage.passage_id: passage for passage in self.tables.library.passages}
