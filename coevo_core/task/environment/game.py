"""Plays one game of an environment that has Gymnasium's `reset` and `step`, on text."""

import math
import random
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from reprlib import repr as brief
from traceback import extract_tb
from typing import Any

import numpy as np

from coevo_core.conversations import Turn
from coevo_core.errors import InputError, first_line

LONGEST_OBSERVATION = 100_000  # characters
LONGEST_ERROR = 300
ACTION_KEYS = ("actions", "valid_actions", "admissible_commands")


class Game:
    """It keeps the conversation, in which the environment is the user.

    If the environment raises, or returns what it should not, the game ends with an `error`.
    """

    def __init__(
        self, make: Callable[[], Any], seed: int, win: float, actions: Sequence[str] = ()
    ) -> None:
        self.turns: list[Turn] = []
        self.actions = self._usual_actions = [*actions]
        self.score, self.moves, self.is_over = 0.0, 0, False
        self.error: str | None = None
        self._win, self._info = win, dict[str, Any]()
        self._env: Any = None
        self._states = random.Random(seed).getstate(), np.random.RandomState(seed).get_state()
        with self._calling():
            self._env = make()
            start = self._env.reset(seed=seed)
            self._observe(*start if isinstance(start, tuple) and len(start) == 2 else (start, {}))

    @property
    def is_won(self) -> bool:
        return not self.error and bool(self._info.get("is_success", self.score >= self._win))

    def step(self, reply: str, action: str) -> None:
        """Sends the action, and keeps the reply that it was read from."""
        self.turns.append(("assistant", reply))
        self.moves += 1
        with self._calling():
            result = self._env.step(action)
            if not (isinstance(result, tuple) and len(result) == 5):
                raise InputError(
                    "step must return (observation, reward, terminated, truncated, info), "
                    f"not {brief(result)}"
                )
            observation, reward, terminated, truncated, info = result
            if not math.isfinite(score := self.score + float(reward)):
                raise InputError(f"step gave the reward {reward}")
            self.score, self.is_over = score, bool(terminated or truncated)
            self._observe("" if self.is_over and observation is None else observation, info)

    def close(self) -> None:
        with self._calling(), suppress(Exception):  # the result stands
            self._env.close()

    def _observe(self, observation: object, info: Mapping[str, Any] | None) -> None:
        if not isinstance(observation, str):
            raise InputError(
                f"its observations must be text, and one is {brief(observation)}. Wrap it in a "
                "class that describes them in words"
            )
        if len(observation) > LONGEST_OBSERVATION:
            raise InputError(f"an observation is over {LONGEST_OBSERVATION:,} characters")
        self._info = dict(info or {})
        listed = next((self._info[key] for key in ACTION_KEYS if key in self._info), None)
        # They are sorted, because a set's order differs between processes.
        self.actions = sorted(map(str, self._usual_actions if listed is None else listed))
        self.turns.append(("user", _encodable(observation)))

    @contextmanager
    def _calling(self) -> Iterator[None]:
        """Many games use the global random numbers, so each gets a state of its own."""
        outside = _swap(self._states)
        try:
            yield
        except (Exception, SystemExit) as error:
            self.error, self.is_over = _encodable(_described(error)), True
        finally:
            self._states = _swap(outside)


def mentioned(reply: str, actions: Sequence[str]) -> str | None:
    """Returns the one listed action that a reply names. "go left" does not also name "go"."""
    if reply in actions or not actions:
        return reply if actions else None
    known = {action.casefold(): action for action in actions if action}
    choices = "|".join(map(re.escape, sorted(known, key=len, reverse=True)))
    named = {*re.findall(rf"(?<!\w)(?:{choices})(?!\w)", reply.casefold())}
    return known.get(named.pop()) if len(named) == 1 else None


def _swap(states: tuple[Any, Any]) -> tuple[Any, Any]:
    old = random.getstate(), np.random.get_state()
    random.setstate(states[0])
    np.random.set_state(states[1])
    return old


def _described(error: BaseException) -> str:
    if isinstance(error, InputError):
        return str(error)
    frame, cause = extract_tb(error.__traceback__)[-1], first_line(error)[:LONGEST_ERROR]
    place = f" ({Path(frame.filename).name}, line {frame.lineno})" * (frame.filename != __file__)
    return f"{type(error).__name__}: {cause}{place}"


def _encodable(text: str) -> str:
    return text.encode(errors="replace").decode()
