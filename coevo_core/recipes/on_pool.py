"""What the recipes share that practise on given questions, by their answers or else by a vote."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, TypeVar

from coevo_core.config.fields import GroupSize, Section, setting
from coevo_core.config.parts import Given
from coevo_core.config.roles import Role
from coevo_core.config.schema import Settings
from coevo_core.config.training import Decoding, Imitation
from coevo_core.config.validation import Values, merge
from coevo_core.prompting import Prompt
from coevo_core.recipe.base import Recipe
from coevo_core.recipe.presets import SMALL_FIT, SMALL_UPDATE, STARTER, Presets
from coevo_core.recipe.run import Run, Sampled
from coevo_core.records import PoolEntry
from coevo_core.sampling.reply import Reply
from coevo_core.scheduler import gather
from coevo_core.task.catalog import find_task
from coevo_core.training.rollouts import Reward
from coevo_core.voting.vote import majority

QUICK_UPDATE: Values = {**SMALL_UPDATE, "prompts": 4, "samples": 4}
QUICK_FIT: Values = {**SMALL_FIT, "steps": 2, "examples": 4}


class Labelling(Section):
    labels: bool | None = setting(
        None, "use the given answers; null only if the task has no votes", shown=True
    )
    samples: GroupSize = setting(8, "first attempts behind a vote", shown=True)


class GivenSettings(Settings):
    given: Given = setting(Given(source="math_train"), "The questions to practise on.")
    solver: Role = setting(Role(max_tokens=2048), "The role that answers them.")


class PoolSettings(GivenSettings):
    vote: Labelling = setting(Labelling(), "What counts as the right answer.")


class ImitatingSettings(PoolSettings):
    train_solver: Imitation = setting(  # type: ignore[assignment]
        Imitation(steps=200, examples=32, learning_rate=1e-5), "SFT on the replies that it keeps."
    )


class Drafts(NamedTuple):
    """Holds first attempts with their checks. The `question` has the label that checked them."""

    question: PoolEntry
    attempts: list[Sampled]
    checks: list[Reward]
    agreement: float

    @property
    def pairs(self) -> list[tuple[Reply, Reward]]:
        return [(one.raw, check) for one, check in zip(self.attempts, self.checks, strict=True)]


S = TypeVar("S", bound=PoolSettings)


def presets(smoke: Values, paper: Values, **others: Values) -> Presets:
    """The paper had the answers, and the other presets vote wherever they can."""
    return {
        "smoke": merge({**STARTER, "vote": {"samples": 4}}, smoke),
        **others,
        "gpu": merge({"vote": {"labels": None}}, others.get("gpu", {})),
        "paper": merge({"vote": {"labels": True}}, paper),
    }


class OnPool(Recipe[S]):
    """`also_needs` is what it needs beyond questions and a way to tell a right reply."""

    also_needs: ClassVar[Sequence[str]] = ()

    @cached_property
    def needs(self) -> Sequence[str]:  # type: ignore[override]
        labels, task = self.settings.vote.labels, self.settings.task
        if labels is None and task:
            labels = "votes" not in find_task(task).offers
        return ("checker", *(["labels"] if labels else ["votes", "pool"]), *self.also_needs)

    @property
    def votes(self) -> bool:
        return "labels" not in self.needs

    async def drafts(
        self, run: Run, question: PoolEntry, count: int, prompt: Prompt | None = None, **how: Any
    ) -> Drafts:
        """Only first attempts vote. If revisions did, copying would confirm itself."""
        drawn = max(count, self.settings.vote.samples) if self.votes else count
        attempts, agreement = await run.attempt(question, drawn, prompt=prompt, **how), 1.0
        if self.votes:
            vote = run.vote(attempts)
            question, agreement = replace(question, label=vote.label), vote.agreement
        checks = await gather(self.task.check(question, one) for one in attempts[:count])
        return Drafts(question, attempts[:count], checks, agreement)

    def labelled_by(self, question: PoolEntry, replies: Sequence[Reply]) -> PoolEntry:
        """Gives the question these replies' commonest answer, unless it has a true one."""
        if question.label:
            return question
        return replace(question, label=majority(map(self.task.read, replies), self.task.same))

    async def reinforce(self, run: Run, question: PoolEntry, role: str = "solver") -> None:
        """Plays one item of plain GRPO."""
        drafts = await self.drafts(run, question, self.settings.train_solver.samples, role=role)
        for reply, check in drafts.pairs:
            run.reward(reply, check)


def draws(settings: Any) -> int:
    """Counts the first attempts at one item of GRPO, for a forecast."""
    return max(settings.train_solver.samples, 0 if settings.vote.labels else settings.vote.samples)


def as_lesson(reply: Reply, like: Reply | None = None) -> Reply:
    """Makes a sampled reply a given one for SFT, to the prompt of `like` if there is one."""
    return replace(reply, prompt=(like or reply).prompt, logprobs=(), earlier=())


def commonest(recipe: Recipe[Any], replies: Sequence[Reply]) -> Reply:
    """Returns the first reply with the commonest answer. A tie goes to the earlier reply."""
    answers, task = [*map(recipe.task.read, replies)], recipe.task
    if "votes" not in task.offers or majority(answers, task.same) is None:
        return replies[0]
    votes = [sum(bool(one and two and task.same(one, two)) for two in answers) for one in answers]
    return replies[votes.index(max(votes))]


def chosen(reply: Reply, among: Sequence[Reply]) -> Reply:
    """Returns the reply as the outcome of them all, so that it has their whole cost."""
    return reply.after(*(one for one in among if one is not reply))


async def redrawn(run: Run, prompt: Prompt, first: Reply, budget: int) -> Reply:
    """Spends about that many tokens in all on fresh attempts, and keeps the commonest sound one."""
    recipe, count = run.recipe, round(budget / max(first.cost, 1)) - 1
    decoding = Decoding(recipe.settings.eval.temperature)
    replies = [first, *await run.solver.replies(prompt, max(count, 0), decoding)]
    faults = await gather(recipe.task.inspect(prompt.user, one) for one in replies)
    sound = [one for one, fault in zip(replies, faults, strict=True) if not fault]
    return chosen(commonest(recipe, sound or replies), replies)
