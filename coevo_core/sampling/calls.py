"""The batches of work that policies wait for. Requests to equal ones are served together."""

from collections.abc import Callable
from dataclasses import dataclass, field

from coevo_core import scheduler
from coevo_core.progress import Progress
from coevo_core.sampling.protocol import Completion, Decoding, Ended, Request, Sampler, Scoring


@dataclass(frozen=True)
class Sampling:
    """Draws from the weights of `role`, and tells `spend` how many tokens that took."""

    sampler: Sampler
    role: str
    decoding: Decoding
    spend: Callable[[int], None] = field(compare=False)

    def __call__(self, requests: list[Request]) -> list[list[Completion]]:
        progress = Progress(sum(one.completions for one in requests), f"{self.role} samples")

        def on_progress(ended: Ended) -> None:
            progress.advance(ended.replies)
            for number, group in ended.groups.items():
                scheduler.hand_over(number, group)

        groups = self.sampler.sample(self.role, requests, self.decoding, on_progress)
        self.spend(sum(len(completion.tokens) for group in groups for completion in group))
        return groups


@dataclass(frozen=True)
class Scorer:
    """Gives the log-probabilities of given tokens under the weights of `role`."""

    sampler: Sampler
    role: str

    def __call__(self, requests: list[Scoring]) -> list[list[float]]:
        return self.sampler.score(self.role, requests)
