"""Finds what makes an environment: a Gymnasium id, a TextArena id or the user's `module:name`."""

import re
from collections.abc import Callable, Mapping
from copy import deepcopy
from difflib import get_close_matches
from functools import partial
from inspect import isclass
from typing import Any, NamedTuple

from coevo_core.errors import InputError
from coevo_core.extras import require_extra
from coevo_core.importing import users_object

_LISTED = re.compile(r"(?:available|valid|legal) (?:actions|moves)\b.*", re.IGNORECASE)
_MOVE = re.compile(r"\[[^\[\]]+\]")


class Source(NamedTuple):
    """`make` gives a new environment. One that is `bracketed` wants its moves like [this]."""

    make: Callable[[], Any]
    bracketed: bool = False


def find_source(name: str, options: Mapping[str, Any]) -> Source:
    """As in Gymnasium, `module:Game-v0` imports a module that registers that id."""
    module, colon, id_ = name.rpartition(":")
    if colon and id_.isidentifier():
        return Source(_own(name, options))
    require_extra("environments", f"the environment '{name}'")
    if colon:
        users_object(f"{module}:__name__", "environment")
    import gymnasium

    if id_ in gymnasium.registry:
        return Source(partial(_from_gymnasium, id_, options))
    from textarena.envs.registration import ENV_REGISTRY

    if id_ in ENV_REGISTRY:
        return Source(partial(TextArenaGame, id_, options), bracketed=True)
    near = get_close_matches(id_, [*ENV_REGISTRY, *gymnasium.registry], n=1)
    raise InputError(
        f"unknown environment '{name}': it is no id of Gymnasium or TextArena, and no module:name."
        + "".join(f" Did you mean '{one}'?" for one in near)
    )


def _own(name: str, options: Mapping[str, Any]) -> Callable[[], Any]:
    """A class or a function is called for each game, and an environment itself is copied."""
    found = users_object(name, "environment")
    if hasattr(found, "step") and not isclass(found):
        if options:
            raise InputError(
                f"environment.options needs a class or a function, and '{name}' is none"
            )
        return partial(deepcopy, found)
    if not callable(found) or (isclass(found) and not {"reset", "step"} <= {*dir(found)}):
        raise InputError(f"environment '{name}' needs the methods `reset` and `step`")
    return partial(found, **options)


def _from_gymnasium(id_: str, options: Mapping[str, Any]) -> Any:
    """Its checker is off, because a `Text` space allows only letters and digits by default."""
    import gymnasium

    env = gymnasium.make(id_, disable_env_checker=True, **options)
    if isinstance(getattr(env, "action_space", None), gymnasium.spaces.Discrete):
        raise InputError(
            "its actions must be text, and are numbers. Wrap it in a class of your own"
        )
    return env


class TextArenaGame:
    """Gives a TextArena game for one player Gymnasium's interface.

    Only a win is paid. TextArena's own partial credit pays for quitting with two invalid moves.
    """

    def __init__(self, id_: str, options: Mapping[str, Any]) -> None:
        import textarena

        self._env = self._core = textarena.make(id_, **options)
        while isinstance(self._core, textarena.Wrapper):
            self._core = self._core.env
        self._actions: list[str] = []

    def reset(self, seed: int) -> tuple[str, dict[str, Any]]:
        self._env.reset(num_players=1, seed=seed)
        return self._news(), {"actions": self._actions or None}

    def step(self, action: str) -> tuple[str, float, bool, bool, dict[str, Any]]:
        is_done, _ = self._env.step(action)
        news = self._news()
        if not is_done:
            return news, 0.0, False, False, {"actions": self._actions or None}
        rewards, players = self._env.close()
        news = f"{news}\n{players[0].get('reason') or ''}".strip()
        return news, float(bool(rewards) and rewards[0] >= 1), True, False, {}

    def _news(self) -> str:
        """Reads past the wrappers, which repeat the whole game, and notes the valid moves."""
        from textarena import GAME_ID

        _, messages = self._core.get_observation()
        news = "\n".join(text for sender, text, _ in messages if sender == GAME_ID)
        if lines := _LISTED.findall(news):
            self._actions = _MOVE.findall(lines[-1])
        if type(core := self._core).__name__ == "GuessTheNumberEnv":  # it lists none
            left = {*range(core.min_number, core.max_number + 1)} - core.guessed_numbers
            self._actions = [f"[{number}]" for number in left]
        return news
