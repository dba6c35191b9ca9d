"""Rewards that name their question: for matching its label, passing its tests, or anything else."""

from collections.abc import Sequence
from statistics import fmean

from coevo_core.grading.grader import same_answer
from coevo_core.grading.programs import first_fault, passed
from coevo_core.records import Question
from coevo_core.sandbox.runner import Execution
from coevo_core.training.rollouts import Reward
from coevo_core.voting.vote import tally


def paid(question: Question, value: float, problem: str | None = None, **parts: float) -> Reward:
    """For writing that question, or for answering it."""
    label, problem = question.claimed_answer, question.problem or problem
    return Reward(
        value, parts, question.question_id, label, problem, passage_id=question.passage_id
    )


def match_reward(answer: str | None, label: str | None, question_id: str) -> Reward:
    """1 or 0. Its parts are `match` and `format`."""
    verdict = answer is not None and label is not None and same_answer(answer, label)
    match, boxed = float(bool(verdict)), float(answer is not None)
    parts, problem = {"match": match, "format": boxed}, None if boxed else "no_answer"
    reward = Reward(match, parts, question_id, label, problem)
    return reward.unless("grader_timeout" if verdict is None else None)


def majority_rewards(answers: Sequence[str | None], question_id: str) -> list[Reward]:
    label = tally(answers).label
    return [match_reward(answer, label, question_id) for answer in answers]


def passing_reward(runs: Sequence[Execution], question_id: str, has_program: bool) -> Reward:
    """The share of its checks that a program passes. `problem` names a crash or a time-out."""
    share, fault = fmean(passed(runs)), first_fault(runs)
    problem = fault.ending if fault and fault.ending != "failed" else None
    parts = {"match": share, "format": float(has_program)}
    return Reward(share, parts, question_id, problem=problem if has_program else "no_answer")
