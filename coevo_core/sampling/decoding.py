"""Decodes token by token with a transformers model, on any device."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor

from coevo_core.models.loading import LanguageModel
from coevo_core.prompting import Prompter
from coevo_core.sampling.batches import start_batch
from coevo_core.sampling.protocol import GREEDY, ODDS, Completion, Decoding, OnProgress, Request

Fork = tuple[int, int]  # a place in the batch, and a token that follows it
DRAWN_AT_ONCE = 16  # rows of logits that fit a CPU's cache


def draw(logits: Tensor, uniforms: Tensor, decoding: Decoding) -> tuple[Tensor, Tensor]:
    """Draws a token with its log-probability for each row, given a uniform number for each."""
    if decoding.temperature == 0:
        best = logits.log_softmax(dim=-1).max(dim=-1)
        return best.indices, best.values
    candidates = None
    if decoding.top_k or decoding.top_p < 1:
        vocabulary = logits.size(-1)
        logits, candidates = logits.topk(min(decoding.top_k or vocabulary, vocabulary))
    probabilities = (logits / decoding.temperature).softmax(dim=-1)
    if decoding.top_p < 1:
        probabilities *= probabilities.cumsum(dim=-1) - probabilities < decoding.top_p
    cumulative = probabilities.cumsum(dim=-1)
    total = cumulative[:, -1:]
    # The target lies in (0, total], so the first place that reaches it has some probability.
    chosen = torch.searchsorted(cumulative, (1 - uniforms[:, None]) * total)
    # A GPU's parallel sum can rise by a rounding error at a place that has none.
    chosen = chosen.where(probabilities.gather(1, chosen) > 0, logits.argmax(-1, keepdim=True))
    logprobs = (probabilities.gather(1, chosen) / total).log()
    tokens = chosen if candidates is None else candidates.gather(1, chosen)
    return tokens[:, 0], logprobs[:, 0]


class _Row:
    """Holds one sample, whose own random stream makes it independent of its neighbours."""

    def __init__(self, request: Request, sample: int) -> None:
        self.request, self.greedy = request, sample < 0
        self.random = np.random.default_rng([request.seed, max(sample, 0)])
        self.tokens: list[int] = []
        self.logprobs: list[float] = []
        self.stopped = False
        # A token holds at least a byte, so a new stop string lies within this many tokens.
        self._window = 1 + max((len(text.encode()) for text in request.stop), default=0)

    def append(self, token: int, logprob: float, prompter: Prompter) -> None:
        self.tokens.append(token)
        self.logprobs.append(logprob)
        tail = prompter.decode(self.tokens[-self._window :]) if self.request.stop else ""
        self.stopped = token in prompter.end_tokens or any(s in tail for s in self.request.stop)

    @property
    def open(self) -> bool:
        return not self.stopped and len(self.tokens) < self.request.max_tokens


@torch.no_grad()
def decode(
    model: LanguageModel,
    prompter: Prompter,
    requests: Sequence[Request],
    decoding: Decoding,
    on_progress: OnProgress,
) -> list[list[Completion]]:
    """Samples all the requests together. Samples share a place in the batch until they differ."""
    groups = [[_Row(r, sample) for sample in range(-r.greedy, r.samples)] for r in requests]
    rows = [row for group in groups for row in group]
    prompts = {prompt: n for n, prompt in enumerate(dict.fromkeys(r.prompt for r in requests))}
    places = [prompts[row.request.prompt] for row in rows]
    batch, logits = start_batch(model, list(prompts), len(rows))
    odds = [_odds(logits[prompts[r.prompt]], decoding) if r.weighed else () for r in requests]
    while True:
        uniforms = torch.tensor([row.random.random(dtype=np.float32) for row in rows])
        tokens, logprobs = _draw_at(places, logits, uniforms.to(logits.device), decoding)
        if greedy := [number for number, row in enumerate(rows) if row.greedy]:
            at = [places[number] for number in greedy]
            tokens[greedy], logprobs[greedy] = _draw_at(at, logits, uniforms, GREEDY)
        for row, token, logprob in zip(rows, tokens.tolist(), logprobs.tolist(), strict=True):
            row.append(token, logprob, prompter)
        taken = [
            (place, row.tokens[-1]) for place, row in zip(places, rows, strict=True) if row.open
        ]
        on_progress(len(rows) - len(taken))
        if not taken:
            break
        forks = _seated(taken)
        batch.keep([place for place, _ in forks], len(taken))
        logits = batch.feed([[token] for _, token in forks])
        rows, places = [row for row in rows if row.open], [forks[fork] for fork in taken]
    return [
        [Completion(row.tokens, row.logprobs, not row.stopped, first) for row in group]
        for group, first in zip(groups, odds, strict=True)
    ]


def _odds(logits: Tensor, decoding: Decoding) -> tuple[tuple[int, float], ...]:
    likeliest = (logits / (decoding.temperature or 1)).softmax(dim=-1).topk(ODDS)
    return tuple(zip(likeliest.indices.tolist(), likeliest.values.tolist(), strict=True))


def _draw_at(
    places: list[int], logits: Tensor, uniforms: Tensor, decoding: Decoding
) -> tuple[Tensor, Tensor]:
    size = DRAWN_AT_ONCE if logits.is_cpu else len(places)
    parts = [slice(start, start + size) for start in range(0, len(places), size)]
    drawn = [draw(logits[places[part]], uniforms[part], decoding) for part in parts]
    tokens, logprobs = map(torch.cat, zip(*drawn, strict=True))
    return tokens, logprobs


def _seated(taken: Sequence[Fork]) -> dict[Fork, int]:
    """Gives each distinct fork its next place. One fork of each place stays, so few move."""
    forks = list(dict.fromkeys(taken))
    staying = {fork[0]: fork for fork in forks}
    moving = (fork for fork in forks if fork[0] >= len(forks) or staying[fork[0]] != fork)
    return {staying.get(place) or next(moving): place for place in range(len(forks))}


def in_batches(requests: Sequence[Request], size: int) -> Iterator[list[Request]]:
    """Runs of whole requests with at most `size` completions; a larger request goes alone."""
    batch: list[Request] = []
    for request in requests:
        if batch and sum(other.completions for other in batch) + request.completions > size:
            yield batch
            batch = []
        batch.append(request)
    if batch:
        yield batch
