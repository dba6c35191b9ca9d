"""The round that recipes for plain texts share: draw texts, label them, and imitate the surest."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import ceil
from typing import Any, TypeVar

from coevo_core.config.evaluation import Evaluation
from coevo_core.config.fields import Count, Section, setting
from coevo_core.config.parts import Given
from coevo_core.config.schema import Settings
from coevo_core.config.training import Imitation
from coevo_core.config.validation import Values
from coevo_core.recipe.base import Recipe
from coevo_core.recipe.curriculum import Filter
from coevo_core.recipe.phases import Map, Update
from coevo_core.recipe.run import Run
from coevo_core.records import Attempt, Decision, PoolEntry, Question, Vote
from coevo_core.training.rollouts import Reward

NO_SETS: Values = {"datasets": [], "validation": []}
LEARN: Values = {"model": {"name": "HuggingFaceTB/SmolLM2-135M-Instruct"}}
INSTRUCTED: Values = {"model": {"name": "Qwen/Qwen3-4B-Instruct-2507"}}


class Drawing(Section):
    texts: Count = setting(4000, "of the given ones, each round", shown=True)


class Keeping(Section):
    share: float = setting(
        0.6, "of the texts to train on, the surest first", shown=True, gt=0, le=1
    )


class SelfLabellingSettings(Settings):
    given: Given = setting(Given(), "Your texts. No answers are needed.")
    draw: Drawing = setting(Drawing(), "No text comes again until all the others have come.")
    filter: Keeping = setting(Keeping(), "Which of the model's own answers it learns from.")
    train_solver: Imitation = setting(  # type: ignore[assignment]
        Imitation(steps=100, examples=32, learning_rate=1e-5, warmup_steps=5), "SFT on those."
    )
    eval: Evaluation = setting(Evaluation(**NO_SETS), "Held-out texts, scored after every round.")


S = TypeVar("S", bound=SelfLabellingSettings)


@dataclass(frozen=True)
class Draw(Map):
    """Given texts become the round's questions, with no model."""

    table, usual_roles = "questions", ()


@dataclass(frozen=True)
class Tally(Map):
    """One episode labels all the questions, because calibration needs them together."""

    table, always_uses, usual_roles = "votes", ("questions", "weigh"), ()


def texts_drawn(settings: Any) -> int:
    return int(settings.draw.texts)


DRAW = Draw(
    "take", over="drawn", name="draw", keeps=["pool"], count=texts_drawn, replies=lambda _: 0
)
LEARNING = (Filter("select"), Update("solver", "imitate", over="curriculum"))


class SelfLabelling(Recipe[S]):
    def drawn(self, run: Run, count: int) -> list[PoolEntry]:
        return run.draw("pool", min(count, len(self.tables.pool)))

    def take(self, run: Run, text: PoolEntry) -> Question:
        given = (text.text, None, None, "", "", "given", text.question_id)
        return Question(self.round, run.new_id("g"), *given)

    def texts(self, run: Run, count: int) -> list[Question]:
        return self.tables.questions

    @cached_property
    def attempts(self) -> dict[str, list[Attempt]]:
        """Holds the round's attempts by the id of their text."""
        attempts = defaultdict(list)
        for attempt in self.tables.stream("attempts"):
            attempts[attempt.question_id].append(attempt)
        return attempts

    def is_too_long(self, run: Run, question: Question) -> bool:
        prompter, own = run.solver.prompter, self.settings.solver
        if len(prompter.encode_text(question.text)) > self.question_tokens:
            return True
        prompt = run.solver.force(self.solver_prompt(question.text), "").prompt
        return bool(prompter.context and len(prompt) + own.max_tokens > prompter.context)

    def surest(self, votes: Sequence[Vote]) -> list[Vote]:
        """Chooses among votes that come in order, the surest first."""
        return [*votes[: ceil(self.settings.filter.share * len(votes))]]

    def select(self, run: Run, questions: Sequence[Question], votes: Mapping[str, Vote]) -> None:
        labelled = sorted((v for v in votes.values() if v.label), key=lambda vote: -vote.agreement)
        kept = {vote.question_id for vote in self.surest(labelled)}
        for question in questions:
            vote = votes.get(question.question_id)
            reason = "too_long" if not vote else "unsure" if vote.label else "no_label"
            run.decide(question, None if question.question_id in kept else reason, vote=vote)

    def lesson(self, text: Decision) -> str:
        """Returns the reply to imitate for a kept text."""
        return text.label or ""

    def imitate(self, run: Run, text: Decision) -> None:
        reply = run.solver.force(self.solver_prompt(text.text), self.lesson(text))
        run.reward(reply, Reward(1, label=text.label))
