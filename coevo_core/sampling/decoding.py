"""Decodes token by token with a transformers model, on any device."""

from collections import deque
from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor

from coevo_core.batching import in_groups
from coevo_core.prompting import Prompter
from coevo_core.sampling.batches import Batch
from coevo_core.sampling.protocol import GREEDY, ODDS, Completion, Decoding, Request

DRAWN_AT_ONCE = 16  # rows of logits that fit a CPU's cache
BLOCK = 64  # tokens of the vocabulary


def draw(logits: Tensor, uniforms: Tensor, decoding: Decoding) -> tuple[Tensor, Tensor]:
    """Draws a token with its log-probability for each row, given a uniform number for each."""
    if decoding.temperature == 0:
        best = logits.float().log_softmax(dim=-1).max(dim=-1)
        return best.indices, best.values
    candidates = None
    if decoding.top_k or decoding.top_p < 1:
        logits, candidates = _likeliest(logits, decoding.top_k or logits.size(-1))
    probabilities = (logits.float() / decoding.temperature).softmax(dim=-1)
    if decoding.top_p < 1:
        probabilities *= probabilities.cumsum(dim=-1) - probabilities < decoding.top_p
    cumulative = probabilities.cumsum(dim=-1)
    total = cumulative[:, -1:]
    # The target lies in (0, total], so the first place that reaches it has some probability.
    chosen = torch.searchsorted(cumulative, (1 - uniforms[:, None]) * total)
    if not logits.is_cpu:  # a parallel sum can rise by a rounding error at a place that has none
        chosen = chosen.where(probabilities.gather(1, chosen) > 0, logits.argmax(-1, keepdim=True))
    logprobs = (probabilities.gather(1, chosen) / total).log()
    tokens = chosen if candidates is None else candidates.gather(1, chosen)
    return tokens[:, 0], logprobs[:, 0]


def _likeliest(logits: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """The best few lie in as many blocks, and a block's best is quicker to find than to sort."""
    vocabulary = logits.size(-1)
    if vocabulary % BLOCK or count * BLOCK >= vocabulary:
        return logits.topk(min(count, vocabulary))
    blocks = logits.unflatten(1, (-1, BLOCK)).amax(dim=2).topk(count).indices
    tokens = (blocks[:, :, None] * BLOCK + torch.arange(BLOCK, device=logits.device)).flatten(1)
    best, places = logits.gather(1, tokens).topk(count)
    return best, tokens.gather(1, places)


class _Row:
    """Holds one sample, whose own random stream makes it independent of its neighbours."""

    def __init__(self, number: int, request: Request, sample: int) -> None:
        self.number, self.request, self.sample = number, request, sample
        self.random = np.random.default_rng([request.seed, max(sample, 0)])
        self.tokens: list[int] = []
        self.logprobs: list[float] = []
        self.odds: tuple[tuple[int, float], ...] = ()
        self.stopped = False
        self.place = 0  # its sequence's number in the batch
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
    batch: Batch, prompter: Prompter, requests: Sequence[Request], decoding: Decoding
) -> Iterator[tuple[int, list[Completion]]]:
    """Yields each request's number and completions, as soon as it has them all.

    Samples share a sequence of the batch until they differ.
    """
    groups = [
        [_Row(number, request, sample) for sample in range(-request.greedy, request.samples)]
        for number, request in enumerate(requests)
    ]
    waiting = deque(row for number in batch.plan(requests) for row in groups[number])
    unfinished, rows = [*map(len, groups)], list[_Row]()
    while rows or waiting:
        parts = [_advance(batch, rows)] if rows else []
        if count := min(batch.vacancies(len(rows)), len(waiting)):
            joining = [waiting.popleft() for _ in range(count)]
            parts.append(_admit(batch, joining, sum(map(len, parts)), decoding))
            rows += joining
        _extend(rows, torch.cat(parts) if len(parts) > 1 else parts[0], decoding, prompter)
        for number in (row.number for row in rows if not row.open):
            unfinished[number] -= 1
            if not unfinished[number]:
                yield number, [*map(_completion, groups[number])]
        if not (rows := [row for row in rows if row.open]):
            batch.empty()


def _advance(batch: Batch, rows: Sequence[_Row]) -> Tensor:
    forks: dict[tuple[int, int], int] = {}
    for row in rows:
        row.place = forks.setdefault((row.place, row.tokens[-1]), len(forks))
    return batch.feed([*forks])


def _admit(batch: Batch, rows: Sequence[_Row], first: int, decoding: Decoding) -> Tensor:
    prompts: dict[tuple[int, ...], int] = {}
    for row in rows:
        row.place = first + prompts.setdefault(row.request.prompt, len(prompts))
    logits = batch.join([*prompts])
    for row in (row for row in rows if row.request.weighed):
        scaled = logits[row.place - first].float() / (decoding.temperature or 1)
        likeliest = scaled.softmax(dim=-1).topk(ODDS)
        row.odds = tuple(zip(likeliest.indices.tolist(), likeliest.values.tolist(), strict=True))
    return logits


def _extend(rows: Sequence[_Row], logits: Tensor, decoding: Decoding, prompter: Prompter) -> None:
    size = DRAWN_AT_ONCE if logits.is_cpu else len(rows)
    for is_greedy in (False, True):
        for some in in_groups([row for row in rows if (row.sample < 0) == is_greedy], size):
            uniforms = torch.tensor([row.random.random(dtype=np.float32) for row in some])
            own = logits.index_select(
                0, torch.tensor([row.place for row in some]).to(logits.device)
            )
            drawn = draw(own, uniforms.to(logits.device), GREEDY if is_greedy else decoding)
            for row, token, logprob in zip(some, *(part.tolist() for part in drawn), strict=True):
                row.append(token, logprob, prompter)


def _completion(row: _Row) -> Completion:
    return Completion(row.tokens, row.logprobs, not row.stopped, row.odds)
