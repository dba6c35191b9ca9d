"""The four stages that turn the challenger's replies into the solver's training set."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import chain, groupby
from typing import TypeVar

from coevo_core.data.held_out import kept_from_training
from coevo_core.data.overlap import overlapping
from coevo_core.progress import log
from coevo_core.records import Attempt, Question
from coevo_core.voting.stopping import attempt_until_clear
from tasks.files import ATTEMPTS, BASE_MODEL, CURRICULUM, HELD_OUT, POOL, QUESTIONS, VOTES, WEIGHTS
from tasks.on_demand import policy_on_demand
from tasks.stage import Job, Shard, Stage

R = TypeVar("R")


def generate(job: Job) -> None:
    given = (
        Question(
            job.round,
            f"r{job.round}-g{n:06}",
            task.text,
            task.label,
            None,
            "",
            "",
            "given",
            task.question_id,
        )
        for n, task in enumerate(job.recipe.given_to_solver(job.seed))
    )
    questions = chain(job.sharded_rows(), given)
    job.write(QUESTIONS, _counted(questions, lambda question: question.problem or "well_formed"))


def _generate_shards(job: Job) -> list[Shard[Question]]:
    challenger = policy_on_demand(job)

    def write(span: range) -> list[Question]:
        return job.recipe.write_questions(challenger(), span, job.seed + span.start)

    spans = job.spans(job.settings.generate.questions, replies_each=1)
    return [Shard(QUESTIONS, f"{s.start}-{s.stop}", partial(write, s)) for s in spans]


def solve(job: Job) -> None:
    attempts = job.sharded_rows()
    job.write(
        ATTEMPTS, _counted(attempts, lambda one: "abstained" if one.answer is None else "answered")
    )


def _solve_shards(job: Job) -> list[Shard[Attempt]]:
    solver, questions = policy_on_demand(job), job.read(QUESTIONS)

    def attempt(span: range) -> Iterable[Attempt]:
        asked, seed = questions[span.start : span.stop], job.seed + span.start
        return chain.from_iterable(attempt_until_clear(job.recipe, solver(), asked, seed))

    spans = job.spans(len(questions), job.settings.vote.samples)
    return [Shard(ATTEMPTS, f"{s.start}-{s.stop}", partial(attempt, s)) for s in spans]


def verify(job: Job) -> None:
    groups = groupby(job.stream(ATTEMPTS), key=lambda attempt: attempt.question_id)
    questions = {question.question_id: question for question in job.stream(QUESTIONS)}
    votes = [job.recipe.verify(questions[id_], list(own)) for id_, own in groups]
    job.write(VOTES, votes)
    if timeouts := sum(result.timeouts for result in votes):
        log.warning(f"{timeouts} comparisons of answers timed out and count as unequal")


def select(job: Job) -> None:
    votes = {result.question_id: result for result in job.stream(VOTES)}
    decisions = job.recipe.select(job.read(QUESTIONS), votes)
    kept = [decision.text for decision in decisions if decision.kept]
    leaked = overlapping(kept, kept_from_training(job.stream(HELD_OUT)))
    decisions = [
        replace(decision, kept=False, reason="held_out") if decision.text in leaked else decision
        for decision in decisions
    ]
    decisions += job.recipe.remember([one for one in decisions if one.kept], job.seed)
    job.write(CURRICULUM, _counted(decisions, lambda decision: decision.reason))
    job.write_pool()


def _counted(rows: Iterable[R], outcome: Callable[[R], str]) -> Iterator[R]:
    """Passes the rows on, then logs how many had each outcome."""
    counts: Counter[str] = Counter()
    for row in rows:
        counts[outcome(row)] += 1
        yield row
    log.info(", ".join(f"{n:,} {name}" for name, n in counts.most_common()) or "nothing to do")


GENERATE = Stage(
    name="generate",
    version=6,
    run=generate,
    params=("recipe", "seed", "prompts", "challenger", "generate", "anchors"),
    inputs=(BASE_MODEL, WEIGHTS["challenger"], POOL.previous),
    outputs=(QUESTIONS,),
    accelerator=True,
    samples=lambda recipe: recipe.settings.generate.questions,
    shards=_generate_shards,
)

SOLVE = Stage(
    name="solve",
    version=5,
    run=solve,
    params=("recipe", "seed", "prompts", "solver", "vote", "solve", "sandbox"),
    inputs=(BASE_MODEL, WEIGHTS["solver"].previous, QUESTIONS),
    outputs=(ATTEMPTS,),
    accelerator=True,
    samples=lambda recipe: recipe.settings.generate.questions * recipe.settings.vote.samples,
    shards=_solve_shards,
)

VERIFY = Stage(
    name="verify",
    version=5,
    run=verify,
    params=("recipe", "vote"),
    inputs=(ATTEMPTS, QUESTIONS),
    outputs=(VOTES,),
)

FILTER = Stage(
    name="filter",
    version=5,
    run=select,
    params=("recipe", "seed", "vote", "filter", "memory"),
    inputs=(QUESTIONS, VOTES, HELD_OUT, POOL.previous),
    outputs=(CURRICULUM, POOL),
)
