"""The four stages that turn the challenger's replies into the solver's training set."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from itertools import groupby

from coevo_core.checking.vote import vote
from coevo_core.datasets.held_out import overlapping
from coevo_core.progress import log
from tasks.files import ATTEMPTS, BASE_MODEL, CURRICULUM, HELD_OUT, QUESTIONS, VOTES, WEIGHTS
from tasks.stage import Job, Stage


def generate(job: Job) -> None:
    from tasks.players import load_player

    count = job.settings.generate.questions
    questions = job.recipe.write_questions(load_player(job), count, job.seed)
    job.write(QUESTIONS, questions)
    _log_counts(question.problem or "well_formed" for question in questions)


def solve(job: Job) -> None:
    from tasks.players import load_player

    groups = job.recipe.attempt(load_player(job), job.read(QUESTIONS), job.seed)
    attempts = [attempt for group in groups for attempt in group]
    job.write(ATTEMPTS, attempts)
    _log_counts("abstained" if attempt.answer is None else "answered" for attempt in attempts)


def verify(job: Job) -> None:
    groups = groupby(job.read(ATTEMPTS), key=lambda attempt: attempt.question_id)
    votes = [vote(list(attempts)) for _, attempts in groups]
    job.write(VOTES, votes)
    if timeouts := sum(result.timeouts for result in votes):
        log.warning(f"{timeouts} comparisons of answers timed out and count as unequal")


def select(job: Job) -> None:
    votes = {result.question_id: result for result in job.read(VOTES)}
    decisions = job.recipe.select(job.read(QUESTIONS), votes)
    kept = [decision.text for decision in decisions if decision.kept]
    leaked = overlapping(kept, (item.question for item in job.read(HELD_OUT)))
    decisions = [
        replace(decision, kept=False, reason="held_out") if decision.text in leaked else decision
        for decision in decisions
    ]
    job.write(CURRICULUM, decisions)
    _log_counts(decision.reason for decision in decisions)


def _log_counts(outcomes: Iterable[str]) -> None:
    counts = Counter(outcomes).most_common()
    log.info(", ".join(f"{count:,} {outcome}" for outcome, count in counts) or "nothing to do")


GENERATE = Stage(
    name="generate",
    version=2,
    run=generate,
    params=("recipe", "seed", "prompts", "challenger", "generate"),
    inputs=(BASE_MODEL, WEIGHTS["challenger"]),
    outputs=(QUESTIONS,),
    accelerator=True,
    samples=lambda settings: settings.generate.questions,
)

SOLVE = Stage(
    name="solve",
    version=2,
    run=solve,
    params=("recipe", "seed", "prompts", "solver", "vote"),
    inputs=(BASE_MODEL, WEIGHTS["solver"].previous, QUESTIONS),
    outputs=(ATTEMPTS,),
    accelerator=True,
    samples=lambda settings: settings.generate.questions * settings.vote.samples,
)

VERIFY = Stage(
    name="verify", version=2, run=verify, params=(), inputs=(ATTEMPTS,), outputs=(VOTES,)
)

FILTER = Stage(
    name="filter",
    version=2,
    run=select,
    params=("recipe", "vote", "filter"),
    inputs=(QUESTIONS, VOTES, HELD_OUT),
    outputs=(CURRICULUM,),
)
