"""Defines what every sampler does: token ids in, token ids and log-probabilities out."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from coevo_core.config.training import Decoding as Decoding
from coevo_core.errors import InputError

ODDS = 20  # the most that vLLM gives

GREEDY = Decoding(temperature=0)


@dataclass(frozen=True)
class Request:
    """Asks for replies. With `greedy`, a greedy one comes first, and shares the samples' work."""

    prompt: tuple[int, ...]
    samples: int
    max_tokens: int
    seed: int
    stop: tuple[str, ...] = ()
    greedy: bool = False
    weighed: bool = False

    @property
    def completions(self) -> int:
        return self.greedy + self.samples


@dataclass(frozen=True)
class Completion:
    """Holds a reply's tokens, the last included, and their log-probabilities as they were drawn.

    If the request is `weighed`, `odds` are the likeliest first tokens with their probabilities.
    A server gives none.
    """

    tokens: list[int]
    logprobs: list[float]
    truncated: bool
    odds: tuple[tuple[int, float], ...] = ()


class Ended(NamedTuple):
    """Counts replies that have just ended. A sampler may add the `groups` that are now whole."""

    replies: int
    groups: Mapping[int, list[Completion]] = {}  # by the numbers of their requests


OnProgress = Callable[[Ended], None]


@dataclass(frozen=True)
class Scoring:
    """Asks how likely `tokens` are after `prompt`, which holds at least one token."""

    prompt: tuple[int, ...]
    tokens: tuple[int, ...]

    def __post_init__(self) -> None:
        if not self.prompt:
            raise ValueError("tokens can be scored only after a prompt")

    @property
    def sequence(self) -> tuple[int, ...]:
        return self.prompt + self.tokens


def distinct_scorings(requests: Sequence[Scoring], longest: int | None) -> list[Scoring]:
    """Returns the requests that need the model, sorted so that neighbours share prefixes."""
    distinct = sorted(dict.fromkeys(r for r in requests if r.tokens), key=lambda r: r.sequence)
    length = max((len(request.sequence) for request in distinct), default=0)
    if longest and length > longest:
        raise InputError(f"a text of {length} tokens is too long to score; the limit is {longest}")
    return distinct


class Sampler(Protocol):
    def sample(
        self, role: str, requests: Sequence[Request], decoding: Decoding, on_progress: OnProgress
    ) -> list[list[Completion]]:
        """Returns each request's completions, and tells `on_progress` of them as they end."""

    def score(self, role: str, requests: Sequence[Scoring]) -> list[list[float]]:
        """Returns the role's log-probability of each request's tokens, at temperature 1."""

    def sync(self) -> None:
        """Takes up the current weights of the role in training."""

    def sleep(self) -> None:
        """Leaves the device's memory to the trainer, until the next `sync`."""
