"""How an episode asks a judge. Every reply of the judge is recorded as a verdict."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TypeVar

from coevo_core.judging.prompts import claim_prompt, judge_prompt
from coevo_core.judging.ratings import Case, Rating, rating_of, read_verdict
from coevo_core.judging.rulings import Claim, Ruling, read_ruling, ruling_of
from coevo_core.recipe.run import Run
from coevo_core.records import Question, Verdict
from coevo_core.sampling.reply import Reply
from coevo_core.scheduler import gather

Q = TypeVar("Q", bound=Question)


async def rate(run: Run, case: Case, role: str = "judge") -> Rating:
    """Asks for scores from 1 to 10, and returns their mean on a scale from 0 to 1."""
    judge, task = getattr(run, role), run.recipe.task
    replies = await judge.replies(judge_prompt(task.style, case), judge.settings.samples)
    answer = task.read(Reply((), text=case.work)) if case.subject == "answer" else None
    for reply in replies:
        record_verdict(run, case.question_id, case.subject, reply, read_verdict(reply), answer)
    return rating_of(replies)


async def rule(run: Run, claim: Claim, role: str = "judge") -> Ruling:
    """Asks whether a claim holds, and returns the chance of a yes."""
    judge = getattr(run, role)
    replies = await judge.replies(
        claim_prompt(run.recipe.task.style, claim), judge.settings.samples
    )
    for reply in replies:
        score = read_ruling(reply)
        record_verdict(run, claim.question_id, claim.subject, reply, score, None, claim.criterion)
    return ruling_of(replies)


async def gate(run: Run, question: Q, claims: Sequence[Claim], least: float) -> Q:
    """Returns the question, with the subject of the first claim that fails as its problem."""
    if question.problem:
        return question
    rulings = zip(claims, await gather(rule(run, claim) for claim in claims), strict=True)
    failed = (
        one.error or f"failed_{claim.subject}" for claim, one in rulings if one.value <= least
    )
    return replace(question, problem=next(failed, None))


def record_verdict(
    run: Run,
    question_id: str,
    subject: str,
    reply: Reply,
    score: float | None,
    answer: str | None = None,
    criterion: str | None = None,
) -> None:
    said = (reply.text, score, criterion, sum(reply.sampled))
    run.record("verdicts", Verdict(run.recipe.round, question_id, subject, answer, *said))
