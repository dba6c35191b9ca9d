"""The loop of the agents: play episodes, turn them into entries, and put those in later prompts."""

import random
from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

from coevo_core.config.fields import Count, Section, setting
from coevo_core.config.schema import Settings
from coevo_core.conversations import turns_in
from coevo_core.hashing import derive_seed
from coevo_core.prompting import Prompt
from coevo_core.recipe.base import Recipe
from coevo_core.recipe.run import Run
from coevo_core.recipe.store import STORE, Entry, Store
from coevo_core.records import PoolEntry
from coevo_core.sampling.reply import Reply
from coevo_core.task.catalog import find_task
from coevo_core.task.environment import TRAINING_SEEDS, Environment
from coevo_core.training.rollouts import Reward

WITHOUT, AT_RANDOM = "without the store", "with entries drawn at random"
TAUGHT = "Earlier attempts taught this:"
LONGEST_ENTRY, LONGEST_EPISODE = 300, 800  # characters, in a prompt
Item = PoolEntry | int  # a question, or a game's seed


class Keeping(Section):
    shown: Count = setting(6, "entries in a prompt, at most", shown=True)
    size: Count = setting(200, "entries in use, at most")
    episodes: Count = setting(5, "that a writer reads at once, at most")


class StoreSettings(Settings):
    store: Keeping = setting(Keeping(), "What the agent keeps from its episodes.")


class Episode(NamedTuple):
    """It began with the `opening`, and its prompts held the entries that it `used`."""

    opening: str
    turns: Sequence[str]
    replies: Sequence[Reply]
    reward: Reward
    used: Sequence[Entry] = ()
    proposed: Sequence[str] = ()  # skills that were drawn from it, and are worth keeping

    @property
    def success(self) -> float:
        return self.reward.parts.get("won", min(max(self.reward.value, 0.0), 1.0))

    @property
    def origin(self) -> dict[str, str]:
        """Gives the columns of an entry that was drawn from it."""
        outcome = "a success" if self.success >= 1 else "a failure"
        origin = f"{outcome} on {self.reward.question_id}"
        return {"origin": origin, "topic": self.opening[:LONGEST_ENTRY]}

    @property
    def told(self) -> str:
        """Words it for a writer, with its end where it is long."""
        half, rest = LONGEST_EPISODE // 2, "\n".join(self.turns)
        outcome = "It succeeded." if self.success >= 1 else "It failed."
        lines = (f"Task: {self.opening[:half]}", rest[-half:], outcome, self.reward.feedback)
        return "\n".join(filter(None, lines))


S = TypeVar("S", bound=Settings)
K = TypeVar("K", bound=StoreSettings)


def filler(characters: int) -> str:
    """Stands for a text of that length, to size a prompt."""
    return "word " * (characters // 5)


def with_advice(prompt: Prompt, texts: Sequence[str]) -> Prompt:
    advice = "\n".join([TAUGHT, *(f"- {text}" for text in texts)])
    return replace(prompt, system=f"{prompt.system}\n\n{advice}") if texts else prompt


class Agent(Recipe[S]):
    """An episode is a whole game, or one reply to a question that the task can check."""

    @cached_property
    def needs(self) -> Sequence[str]:  # type: ignore[override]
        task = find_task(self.settings.task or "maths")
        if "games" in task.offers:
            return ("games",)
        return ("checker", "pool" if task.needs_no_labels else "labels")

    @property
    def turns(self) -> int:
        own = getattr(self.settings, Environment.section, None)
        return own.turns if own else 1

    def items(self, run: Run, count: int) -> Sequence[Item]:
        if isinstance(self.task, Environment):
            return run.rng.sample(TRAINING_SEEDS, count)
        return run.draw("pool", min(count, len(self.tables.pool)))

    def opening(self, item: Item) -> str:
        if isinstance(item, PoolEntry):
            return item.text
        assert isinstance(self.task, Environment)
        (game := self.task.start(item)).close()
        return "".join(text for _, text in game.turns[:1])

    def recall(self, opening: str) -> Sequence[Entry]:
        return ()

    def advised(self, prompt: Prompt, entries: Sequence[Entry]) -> Prompt:
        return with_advice(prompt, [one.text for one in entries])

    async def act(self, run: Run, prompt: Prompt) -> Reply:
        return await run.solver.reply(prompt)

    async def play(self, run: Run, item: Item, used: Sequence[Entry] | None = None) -> Episode:
        """Plays with those entries, or else with the ones that it recalls."""
        opening = self.opening(item)
        entries = self.recall(opening) if used is None else used

        async def ask(text: str) -> Reply:
            return await self.act(run, self.advised(self.task.prompt(text), entries))

        if isinstance(item, PoolEntry):
            check = await self.task.check(item, reply := await ask(opening))
            reward = replace(check, question_id=item.question_id)
            return Episode(opening, [f"Reply: {reply.text}"], [reply], reward, entries)
        assert isinstance(self.task, Environment)
        played = await self.task.play(item, ask)
        reward = replace(played.reward, question_id=f"seed-{item}")
        return Episode(opening, played.lines[1:], played.replies, reward, entries)


class WithStore(Agent[K]):
    """A relative says how entries are written, and may replace `retrieve` and `advised`."""

    state: Mapping[str, type[Any]] = {STORE: Entry}
    answer_uses: Sequence[str] = ("store",)
    _ablation: str | None = None

    @property
    def store(self) -> Store:
        return Store([] if self._ablation == WITHOUT else self.tables.store, self.round)

    def retrieve(self, opening: str) -> Sequence[Entry]:
        return self.store.nearest(opening, self.settings.store.shown)

    def recall(self, opening: str) -> Sequence[Entry]:
        """The control draws as many from all that were ever written."""
        found = self.retrieve(opening)
        if self._ablation == AT_RANDOM:
            return random.Random(derive_seed(opening)).sample(self.store.rows, len(found))
        return found

    def solver_prompt(self, question: str) -> Prompt:
        opening = turns_in(question)[0][1] if isinstance(self.task, Environment) else question
        return self.advised(self.task.prompt(question), self.recall(opening))

    def longest_solver_prompt(self, question: str) -> Prompt:
        texts = [filler(LONGEST_ENTRY)] * self.settings.store.shown
        return with_advice(self.task.prompt(question), texts)

    def ablations(self) -> Mapping[str, Recipe[Any]]:
        others = {name: copy(self) for name in (WITHOUT, AT_RANDOM) if self.round}
        for name, other in others.items():
            other._ablation = name
        return others

    def credit(self, episodes: Sequence[Episode]) -> None:
        """An episode that could not be scored counts for nothing."""
        for one in episodes:
            self.store.credit(one.used if one.reward.weight else (), one.success)
