"""A stage whose shards are all done needs no model, so its player loads on first use."""

from collections.abc import Callable, Sequence
from functools import cache

from coevo_core.sampling.player import Player
from tasks.stage import Job


def player_on_demand(job: Job, asked: Sequence[str] = ()) -> Callable[[], Player]:
    """The only role of a stage that trains nothing."""

    @cache
    def load() -> Player:
        from tasks.players import load_players

        (player,) = load_players(job, asked=asked)[0].values()
        return player

    return load
