"""The four phases that write a round's questions ahead of training, with their usual episodes."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from itertools import groupby
from statistics import fmean
from typing import Any, NamedTuple

from coevo_core.grading.questions import text_key
from coevo_core.recipe.base import Recipe
from coevo_core.recipe.phases import FromSettings, Map, Step, bound
from coevo_core.recipe.run import Run, finished
from coevo_core.records import Attempt, PoolEntry, Question, Vote
from coevo_core.sampling.protocol import Decoding
from coevo_core.scheduler import gather


def attempts_each(settings: Any) -> int:
    """Returns `solve.samples`, or `vote.samples` in a recipe that has no such key."""
    return getattr(getattr(settings, "solve", None), "samples", None) or settings.vote.samples


def vote_decoding(settings: Any) -> Decoding:
    vote = getattr(settings, "vote", None)
    return Decoding(getattr(vote, "temperature", 1.0), top_k=getattr(vote, "top_k", 0))


async def attempt(run: Run, question: Question) -> None:
    await run.attempt(question, attempts_each(run.recipe.settings))


def by_majority(run: Run, question: Question, attempts: Sequence[Attempt]) -> Vote:
    return run.vote(attempts)


async def by_checker(run: Run, question: Question, attempts: Sequence[Attempt]) -> Vote:
    """Keeps the writer's answer as the label. The agreement is the solver's success."""
    checks = await gather(run.recipe.task.check(question, one) for one in attempts)
    scored = [check.parts.get("match", check.value) for check in checks if check.weight]
    return run.success(attempts, fmean(scored or [0]), question.label)


def keep_labelled(run: Run, questions: Sequence[Question], votes: Mapping[str, Vote]) -> None:
    for question in questions:
        vote = votes.get(question.question_id)
        label = vote.label if vote else question.label
        run.decide(question, None if label else "no_label", label, vote)


def keep_solved(run: Run, questions: Sequence[Question], votes: Mapping[str, Vote]) -> None:
    """Keeps each question once, with its writer's answer, unless every attempt at it failed."""
    kept = set[str]()
    for question in questions:
        vote, key = votes.get(question.question_id), text_key(question.text)
        reason = "never_solved" if vote and not vote.agreement else None
        if run.decide(question, "duplicate" if key in kept else reason, question.label, vote):
            kept.add(key)


def _well_formed(run: Run, count: None) -> Iterator[Question]:
    return (one for one in run.recipe.tables.stream("questions") if not one.problem)


def _attempted(run: Run, count: None) -> Iterator[tuple[Question, list[Attempt]]]:
    questions = {one.question_id: one for one in _well_formed(run, count)}
    groups = groupby(run.recipe.tables.stream("attempts"), key=lambda one: one.question_id)
    return ((questions[id_], [*attempts]) for id_, attempts in groups)


class _Joining(NamedTuple):
    entry: PoolEntry


@dataclass(frozen=True)
class Generate(Map):
    """The challenger writes `generate.questions`. An episode takes an item, and asks for one.

    `also` takes the items, and returns entries of the pool that join them as they are.
    """

    over: Step | None = lambda run, count: range(count)
    _: KW_ONLY
    name: str = "generate"
    count: FromSettings | None = lambda settings: settings.generate.questions
    decoding: Callable[[Any], Decoding] = lambda settings: settings.generate.decoding
    also: Step | None = None

    table, usual_roles = "questions", ("challenger",)

    def items_in(self, run: Run) -> Iterable[Any]:
        items = [*super().items_in(run)]
        joining = bound(run.recipe, self.also)(run, items) if self.also else ()
        return [*items, *map(_Joining, joining)]

    def step(self, recipe: Recipe[Any]) -> Callable[..., Any]:
        async def write(run: Run, item: Any) -> Any:
            if not isinstance(item, _Joining):
                return await finished(bound(recipe, self.episode)(run, item))
            given = (item.entry.text, item.entry.label, None, "", "", "given")
            return Question(recipe.round, run.new_id("g"), *given, item.entry.question_id)

        return write


@dataclass(frozen=True)
class Solve(Map):
    """The solver attempts them. An episode takes a well-formed question."""

    episode: Step = attempt
    over: Step | None = _well_formed
    _: KW_ONLY
    name: str = "solve"
    decoding: Callable[[Any], Decoding] = vote_decoding
    replies: Callable[[Any], float] = attempts_each

    table, always_uses, usual_roles = "attempts", ("solver", "questions"), ()


@dataclass(frozen=True)
class Verify(Map):
    """Each question gets a label. An episode takes it and its attempts, and returns a vote."""

    episode: Step = by_majority
    over: Step | None = _attempted
    _: KW_ONLY
    name: str = "verify"
    replies: Callable[[Any], float] = lambda settings: 0

    table, always_uses, usual_roles = "votes", ("questions", "attempts"), ()

    def step(self, recipe: Recipe[Any]) -> Callable[..., Any]:
        return lambda run, pair: bound(recipe, self.episode)(run, *pair)


@dataclass(frozen=True)
class Filter(Map):
    """One episode takes all the questions and their votes by id, and decides on each."""

    episode: Step = keep_labelled
    _: KW_ONLY
    name: str = "filter"
    replies: Callable[[Any], float] = lambda settings: 0

    table, always_uses, usual_roles = "curriculum", ("questions", "votes"), ()

    def step(self, recipe: Recipe[Any]) -> Callable[..., Any]:
        tables = recipe.tables
        # A test set may have grown since the questions were written.
        usable = [one.text for one in tables.questions if not one.problem]
        leaked = {text for text, leaks in zip(usable, tables.leaks(usable), strict=True) if leaks}
        questions = [
            replace(one, problem="held_out") if one.text in leaked else one
            for one in tables.questions
        ]
        votes = {vote.question_id: vote for vote in tables.votes}
        return lambda run: bound(recipe, self.episode)(run, questions, votes)
