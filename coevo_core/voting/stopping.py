"""The attempts behind the solver's labels, under each value of `solve.stopping`.

The challenger's reward never comes from here: stopping early biases a vote's agreement.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any

from coevo_core.play.two_models import TwoModels
from coevo_core.records import Attempt, Question, Vote
from coevo_core.sampling.policy import Policy
from coevo_core.voting import rules
from coevo_core.voting.dsc import poll_by_difficulty
from coevo_core.voting.poll import Poll


def attempt_until_clear(
    recipe: TwoModels[Any], solver: Policy, questions: Sequence[Question], seed: int
) -> list[list[Attempt]]:
    stopping = recipe.stopping
    if stopping == "none":
        return recipe.attempt(solver, questions, seed)
    stop_when_clear(poll := Poll(recipe, solver, questions, seed), stopping)
    return list(poll.attempts.values())


def stop_when_clear(poll: Poll, stopping: str) -> None:
    recipe = poll.recipe

    def fate(question: Question, vote: Vote) -> str:
        return recipe.select([question], {question.question_id: vote})[0].reason

    def wanted(question: Question) -> int:
        attempts, samples = poll.attempts[question], recipe.settings.vote.samples
        if stopping == "decided":
            return rules.until_decided(attempts, samples, partial(fate, question))
        rule = rules.until_confident if stopping == "adaptive" else rules.until_unanimous
        return rule(attempts)

    if stopping == "dsc":
        poll_by_difficulty(poll)
    else:
        poll.follow(wanted, poll.attempts)
