"""Games in an environment. A question names a seed, and a reply is a whole game."""

import random
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from statistics import fmean
from typing import NamedTuple

from pydantic import field_validator

from coevo_core.config.fields import Section, Text, setting
from coevo_core.conversations import as_question
from coevo_core.data.columns import Names
from coevo_core.errors import InputError, RunError
from coevo_core.grading.calls import read_json
from coevo_core.hashing import derive_seed
from coevo_core.progress import log
from coevo_core.prompting import Blank, Prompt
from coevo_core.records import GAME, HeldOut, Item
from coevo_core.sampling.policy import Policy
from coevo_core.sampling.reply import Reply
from coevo_core.scheduler import barrier
from coevo_core.task.base import Grade
from coevo_core.task.environment.game import Game, mentioned
from coevo_core.task.environment.sources import Source, find_source
from coevo_core.task.named import NamedTask
from coevo_core.training.rollouts import Reward

HELD_OUT_SEEDS = {"games/test": range(1000), "games/validation": range(1000, 2000)}
TRAINING_SEEDS = range(2000, 2**31)
RANDOM_PLAY = "random_play"  # among a game's credits, the share of random games that are won
FAILED = "environment_failed"
SPEAKERS = {"user": "Game", "assistant": "Player"}


class EnvironmentSettings(Section):
    name: Text | None = setting(None, "a Gymnasium or TextArena id, or module:name", shown=True)
    options: list[Text] = setting([], "arguments that make it, each as KEY=VALUE")
    turns: int = setting(10, "most moves in a game", shown=True, ge=1, le=200)
    win: float = setting(1.0, "the least final score that wins, unless info has is_success")
    actions: list[Text] = setting([], "the valid actions, unless info lists them")
    random_games: int = setting(8, "played at random from each held-out seed", ge=0, le=1000)

    @field_validator("options")
    @classmethod
    def _options_are_assignments(cls, options: list[str]) -> list[str]:
        for option in options:
            if "=" not in option or not option.partition("=")[0].isidentifier():
                raise ValueError(f"'{option}' should be like size=3")
        return options


class Played(NamedTuple):
    """It holds a finished game, and the replies that made its moves."""

    game: Game
    replies: list[Reply]

    @property
    def lines(self) -> list[str]:
        return [f"{SPEAKERS[role]}: {text}" for role, text in self.game.turns]

    @property
    def reward(self) -> Reward:
        """Pays the final score. A game in which the environment failed is unscored."""
        game = self.game
        parts = {"score": game.score, "won": float(game.is_won), "moves": float(game.moves)}
        return Reward(game.score, parts).unless(game.error and f"{FAILED}: {game.error}")


@dataclass(frozen=True, kw_only=True)
class Transcript(Reply):
    """A held-out game stands where a reply would, with the whole conversation as its text."""

    played: Played


class Environment(NamedTask):
    name, kind = "environment", GAME
    offers = ("games",)
    test_set, validation_set = HELD_OUT_SEEDS
    recipe = "play"
    right_if = "its moves win the game"
    schema, section = EnvironmentSettings, "environment"
    flags = {"data": "environment.name"}

    @property
    def own(self) -> EnvironmentSettings:
        return self.settings.environment

    @property
    def modules(self) -> list[str]:
        """Finding the source refuses a module that does not import."""
        module = (self.own.name or "").rpartition(":")[0]
        return [module] if module and self._source else []

    def validate(self) -> None:
        game = self.start(TRAINING_SEEDS[0])
        game.close()
        if game.error:
            raise InputError(f"the environment '{self.own.name}' does not start: {game.error}")

    def examples(self) -> list[str]:
        """Shows how three training games open."""
        games = [self.start(seed) for seed in TRAINING_SEEDS[:3]]
        for game in games:
            game.close()
        return [f"A game that opens:\n{as_question(game.turns)}" for game in games]

    def load(self, source: str, names: Names, *, quiet: bool = False) -> list[Item]:
        """A question is not the game's opening, since many games open with the same words."""
        if source not in HELD_OUT_SEEDS:
            raise InputError(
                f"an environment is scored on held-out seeds, and not on '{source}'. Leave out "
                f"--eval and --validation; its sets are {' and '.join(HELD_OUT_SEEDS)}."
            )
        own = self.own  # scores compare only if these are equal, as the answers then are
        game = ", ".join([own.name or "", *own.options, *(f"'{one}'" for one in own.actions)])
        goal = f"A win, or a score of {own.win:g}, within {own.turns} moves of {game}"
        return [Item(str(n), f"Seed {n}", goal, kind=GAME) for n in HELD_OUT_SEEDS[source]]

    def prompt(self, question: str) -> Prompt:
        """The question is the game so far. By examples, a move is one line or one bracket."""
        is_bracketed, form = bool(self.own.name) and self._source.bracketed, Blank()
        if self.style == "examples":
            form = Blank("[", ("]",)) if is_bracketed else Blank(ends=("\n",))
        layout = ", in square brackets" * is_bracketed
        listed = f" The moves are: {', '.join(self.own.actions)}." * bool(self.own.actions)
        system = f"You are playing a game. Reply with your next move alone{layout}.{listed}"
        return Prompt(system, question, form=(form,))

    def start(self, seed: int) -> Game:
        return Game(self._source.make, seed, self.own.win, self.own.actions)

    async def play(
        self, seed: int, ask: Callable[[str], Awaitable[Reply]], until: str | None = None
    ) -> Played:
        """Plays a game to its end or `until` it says that, and `ask` replies to the turns so far.

        It then waits for the games beside it, and stops the run if most of them failed.
        """
        game, replies = self.start(seed), list[Reply]()
        while not game.is_over and game.moves < self.own.turns:
            replies.append(reply := await ask(as_question(game.turns)))
            if reply.truncated and not reply.tokens:  # the game has filled the model's context
                break
            said = self.read(reply) or ""
            game.step(said, mentioned(said, game.actions) or said)
            if game.turns[-1] == ("user", until):
                break
        game.close()
        await barrier(_require_most_to_work, game.error)
        return Played(game, replies)

    async def attempt(self, item: HeldOut, ask: Callable[[str], Awaitable[Reply]]) -> Reply:
        _, replies = played = await self.play(int(item.item_id), ask)
        return Transcript(
            prompt=(),
            tokens=tuple(token for reply in replies for token in reply.tokens),
            text="\n".join(played.lines),
            sampled=tuple(flag for reply in replies for flag in reply.sampled),
            truncated=any(reply.truncated for reply in replies),
            tool_calls=sum(reply.tool_calls for reply in replies),
            played=played,
        )

    async def grade(self, item: HeldOut, reply: Reply, judge: Callable[[], Policy]) -> Grade:
        assert isinstance(reply, Transcript)
        game, chance = reply.played.game, self._random_play(int(item.item_id))
        credit = {"final_score": game.score} | ({} if chance is None else {RANDOM_PLAY: chance})
        if game.error:
            return Grade(None, None, None, reply.played.reward.problem, credit)
        outcome = "won" if game.is_won else "not won"
        return Grade(outcome, outcome, game.is_won, credit=credit)

    def random_play(self, seed: int) -> float | None:
        """Returns the share of games that random valid moves win, or None if none are listed."""
        rng, wins = random.Random(derive_seed(seed, RANDOM_PLAY)), []
        for _ in range(self.own.random_games):
            game = self.start(seed)
            while game.actions and not game.is_over and game.moves < self.own.turns:
                game.step(action := rng.choice(game.actions), action)
            game.close()
            if not (game.is_over or game.moves == self.own.turns):
                return None
            wins.append(game.is_won)
        return fmean(wins) if wins else None

    @cached_property
    def _random_play(self) -> Callable[[int], float | None]:
        return cache(self.random_play)

    @cached_property
    def _source(self) -> Source:
        if not self.own.name:
            raise InputError(
                "name the environment with --data or environment.name: a Gymnasium id, "
                "a TextArena id or module:name"
            )
        pairs = (option.split("=", 1) for option in self.own.options)
        return find_source(self.own.name, {key: _typed(text) for key, text in pairs})


def _typed(text: str) -> object:
    """Reads an option's value as JSON, with Python's spellings too, or else as text."""
    constants = {"null": None, "None": None, "True": True, "False": False}
    return constants.get(text, text) if (value := read_json(text)) is None else value


def _require_most_to_work(errors: Sequence[str | None]) -> list[None]:
    if failed := [error for error in errors if error]:
        count = f"the environment failed in {len(failed):,} of {len(errors):,} games"
        if 2 * len(failed) > len(errors):
            raise RunError(
                f"{count}, first with {failed[0]}. It should answer an invalid move with an "
                "observation, and not raise."
            )
        log.warning(f"{count}, which are unscored; the first error was {failed[0]}")
    return [None] * len(errors)
