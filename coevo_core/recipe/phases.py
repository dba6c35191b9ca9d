"""The three kinds of phase. Each phase of a recipe becomes one stage of every round."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, ClassVar, Literal

from coevo_core import scheduler
from coevo_core.config.roles import Teacher
from coevo_core.config.training import Imitation, Preference, Ranking, Training
from coevo_core.errors import InputError
from coevo_core.recipe.base import Recipe
from coevo_core.recipe.rewarding import in_role_groups, rollouts_of, shortened
from coevo_core.recipe.roles import Shared
from coevo_core.recipe.run import Run, finished, stored
from coevo_core.sampling.policy import Policy
from coevo_core.sampling.protocol import Decoding
from coevo_core.training.rollouts import (
    Reward,
    Rollout,
    Rule,
    advantages,
    as_weights,
)

Step = str | Callable[..., Any]  # the name of a recipe's method, or a function that takes `run`
FromSettings = Callable[[Any], int]


@dataclass(frozen=True, kw_only=True)
class Phase:
    """`uses` names the roles, settings' sections and tables that it needs beyond its own.

    `keeps` names the state that it writes. `count` gives its number of items, and `replies` how
    many each episode draws, which is only for forecasts.
    """

    name: str = ""
    uses: Sequence[str] = ()
    keeps: Sequence[str] = ()
    count: FromSettings | None = None
    replies: Callable[[Any], float] = lambda settings: 1

    def names(self, recipe: Recipe[Any]) -> list[str]:
        """Lists all the roles, sections and tables that it uses."""
        return [self.name, *self.uses]


@dataclass(frozen=True)
class Update(Phase):
    """Trains a role's weights on the rewards that its episodes give, batch by batch.

    Each batch draws its items from what it is `over`. With nothing there, the episode is the whole
    batch. A `rule` makes a group's advantages, and `rule_for` makes a rule from all the groups.
    """

    role: str
    episode: Step
    over: Step | None = None
    _: KW_ONLY
    per: Literal["sample", "item"] = "sample"
    rule: Rule | None = None
    rule_for: Callable[[Sequence[Sequence[float]]], Rule] | None = None
    starts_from: str | None = None  # the role whose newest weights it takes in place of its own
    full_batches: bool = False  # it refuses a curriculum that cannot fill one batch

    def names(self, recipe: Recipe[Any]) -> list[str]:
        """It uses every role, unless `uses` names some."""
        roles = () if recipe.roles.keys() & set(self.uses) else recipe.roles
        own = ("control", "tuning", self.role, f"train_{recipe.section_of(self.role)}", *roles)
        return [*own, *self.uses, *_table(self.over)]

    def shape(self, recipe: Recipe[Any]) -> tuple[int, int]:
        """Returns the items of a batch, and the episodes of each."""
        settings = recipe.training(self.role)
        if isinstance(settings, Training):
            count = self.count(recipe.settings) if self.count else settings.prompts
            return count, settings.samples if self.per == "sample" else 1
        return self.count(recipe.settings) if self.count else settings.steps * settings.examples, 1

    def advantage_rule(self, recipe: Recipe[Any]) -> Rule:
        settings = recipe.training(self.role)
        is_sft = isinstance(settings, Imitation) and not isinstance(settings, Preference | Ranking)
        return self.rule or (as_weights if is_sft else advantages)

    def play(self, run: Run, seed: int) -> list[Rollout]:
        """Plays one batch, and returns the rollouts of the roles that have these weights."""
        recipe = run.recipe
        episode, (count, samples) = bound(recipe, self.episode), self.shape(recipe)

        async def batch() -> None:
            if self.over is None:
                results = [await finished(episode(run))]
            else:
                results = await run.each(episode, items_of(run, self.over, count), samples)
            if not run.rewards and any(isinstance(one, Reward | float | int) for one in results):
                raise InputError(f"{self.name}: pass each reward to run.reward; do not return it")
            run.commit()

        scheduler.run(batch(), seed)
        roles = (
            name for name, role in recipe.roles.items() if (role_of(role) or name) == self.role
        )
        groups = in_role_groups(run.rewards, [*roles])
        settings, most = recipe.training(self.role), None
        if getattr(settings, "shorten", None):
            most = recipe.settings_of(self.role).max_tokens
        groups = [
            (number, shortened(own, settings, most) if most and own[0].role == self.role else own)
            for number, own in groups
        ]
        values = [[one.reward.value for one in own] for _, own in groups]
        rule = self.rule_for(values) if self.rule_for else self.advantage_rule(recipe)
        return [rollout for number, own in groups for rollout in rollouts_of(number, own, rule)]


@dataclass(frozen=True)
class Map(Phase):
    """Plays an episode for each item, and makes a table of the rows that they return.

    An episode that returns nothing gives the rows that it recorded. The table has the phase's name
    and rows of the class `record`. With a `count` it draws that many items, and else takes all.
    """

    episode: Step
    over: Step | None = None
    _: KW_ONLY
    record: type[Any] | None = None
    samples: FromSettings = lambda settings: 1
    per: Literal["sample", "shard"] = "sample"
    decoding: Callable[[Any], Decoding] = lambda settings: Decoding()

    table: ClassVar[str] = ""  # one of coevo's own, in place of the recipe's
    always_uses: ClassVar[Sequence[str]] = ()
    usual_roles: ClassVar[Sequence[str] | None] = None

    @property
    def makes(self) -> str:
        return self.table or self.name

    def names(self, recipe: Recipe[Any]) -> list[str]:
        """It uses its usual roles, or else all, unless `uses` names some."""
        usual = recipe.roles if self.usual_roles is None else self.usual_roles
        roles = () if recipe.roles.keys() & set(self.uses) else usual
        return [self.name, *roles, *self.always_uses, *self.uses, *_table(self.over)]

    def step(self, recipe: Recipe[Any]) -> Callable[..., Any]:
        return bound(recipe, self.episode)

    def items(self, recipe: Recipe[Any], seed: int) -> Iterable[Any]:
        """They are the same in every process, so that each can take its shard of them."""

        async def drawn() -> Iterable[Any]:
            return self.items_in(Run(recipe, {}))

        recipe.tables.ledger.drawn.clear()
        return scheduler.run(drawn(), seed)

    def items_in(self, run: Run) -> Iterable[Any]:
        count = self.count(run.recipe.settings) if self.count else None
        return [None] if self.over is None else items_of(run, self.over, count)

    def play(self, run: Run, items: Iterable[Any], seed: int, first: int = 0) -> list[Any]:
        """Returns the rows of these items, of which the first has that number among all."""
        step, ledger = self.step(run.recipe), run.recipe.tables.ledger
        samples = self.samples(run.recipe.settings)
        ledger.episodes, run.is_shard = first * samples, self.over is not None
        ledger.recorded.pop(self.makes, None)
        if self.over is None:
            work = run.each(lambda run, _: step(run), items)
        else:
            work = run.each(step, [[*items]] if self.per == "shard" else items, samples, first)
        results = [one for one in scheduler.run(work, seed) if one is not None]
        rows = (row for one in results for row in (one if isinstance(one, list) else [one]))
        return [*map(stored, rows)] if results else ledger.rows(self.makes)


@dataclass(frozen=True)
class Merge(Phase):
    """Gives a role the weighted mean `of` roles' newest weights, by equal `shares`.

    Those may be the name of a method that takes the role. `by` names a section of `Merging`.
    """

    role: str
    of: Sequence[str]
    _: KW_ONLY
    shares: Sequence[float] | str = ()
    by: str | None = None

    def names(self, recipe: Recipe[Any]) -> list[str]:
        return ["tuning", *filter(None, [self.by]), *self.uses]

    def parents(self, recipe: Recipe[Any]) -> list[tuple[str, float]]:
        """Lists each role that has a share, with that share."""
        own = self.shares or [1 / len(self.of)] * len(self.of)
        shares = getattr(recipe, own)(self.role) if isinstance(own, str) else own
        return [pair for pair in zip(self.of, shares, strict=True) if pair[1]]


@dataclass(frozen=True)
class _Method:
    """Makes a phase's items with the recipe's method of that name."""

    name: str

    def __call__(self, run: Run, count: int | None) -> list[Any]:
        return list(getattr(run.recipe, self.name)(run, count))


def for_role(role: str, method: str) -> Step:
    """Makes an episode, or a source of items, of a recipe's method that takes the role first."""
    return _ForRole(role, method)


@dataclass(frozen=True)
class _ForRole:
    role: str
    method: str

    def __call__(self, run: Run, given: Any) -> Any:
        return getattr(run.recipe, self.method)(self.role, run, given)


def phases_of(recipe: Recipe[Any]) -> list[Phase]:
    """Returns the recipe's phases with their names. An update that is alone is called `train`."""

    def name(phase: Phase) -> str:
        if isinstance(phase, Update):
            return "train" if len(recipe.phases) == 1 else f"train_{phase.role}"
        if isinstance(phase, Map):
            return getattr(phase.episode, "__name__", str(phase.episode))
        return f"merge_{getattr(phase, 'role', '')}"

    named = [replace(phase, name=phase.name or name(phase)) for phase in recipe.phases]
    tables = {phase.makes for phase in named if isinstance(phase, Map)}

    def resolved(phase: Any) -> Phase:
        """A map's table has the name of its episode, so tables come before methods."""
        over = getattr(phase, "over", None)
        is_method = isinstance(over, str) and over not in tables and hasattr(recipe, over)
        return replace(phase, over=_Method(str(over))) if is_method else phase

    return [*map(resolved, named)]


def with_decoding(policies: Mapping[str, Policy], decoding: Decoding) -> dict[str, Policy]:
    """Sets how the roles sample in a phase. A teacher or a frozen judge has its own temperature."""

    def own(policy: Policy) -> Decoding:
        is_teacher = isinstance(policy.settings, Teacher)
        return Decoding(getattr(policy.settings, "temperature", 0)) if is_teacher else decoding

    return {role: replace(policy, decoding=own(policy)) for role, policy in policies.items()}


def bound(recipe: Recipe[Any], step: Step) -> Callable[..., Any]:
    return getattr(recipe, step) if isinstance(step, str) else step


def items_of(run: Run, over: Step, count: int | None) -> Iterable[Any]:
    """Calls the function that makes the items, or takes them from a table."""
    if not isinstance(over, str):
        return over(run, count)
    rows = run.recipe.tables.usable(over)
    if count is None:
        return rows
    # A short curriculum is not repeated within a batch.
    return run.draw(over, min(count, len(rows)) if over == "curriculum" else count)


def role_of(source: object) -> str | None:
    """Names the role whose weights a shared role plays with."""
    return source.of if isinstance(source, Shared) else None


def _table(over: Step | None) -> list[str]:
    return [over] if isinstance(over, str) else []
