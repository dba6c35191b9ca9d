"""Scores given tokens with a transformers model, in passes of bounded size."""

from collections.abc import Iterator, Sequence

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from coevo_core.models.attention import is_plain_transformer
from coevo_core.models.loading import LanguageModel
from coevo_core.models.logprobs import CHUNK, chosen_logprobs
from coevo_core.models.tree import Tree, shared_length, tree_logprobs
from coevo_core.sampling.protocol import Scoring

TOKENS_AT_ONCE = 8192


def in_passes(
    model: LanguageModel, requests: Sequence[Scoring], rows: int
) -> Iterator[list[Scoring]]:
    """Yields runs of at most `rows` requests. One that exceeds a pass's limits goes alone."""
    is_tree = is_plain_transformer(model)
    run: list[Scoring] = []
    tokens = widest = 0
    for request in requests:
        shared = shared_length(run[-1].sequence, request.sequence) if run and is_tree else 0
        tokens, widest = tokens + len(request.sequence) - shared, max(widest, len(request.tokens))
        logits = 0 if is_tree else widest * (len(run) + 1)  # a tree makes its logits in chunks
        if run and (len(run) == rows or tokens > TOKENS_AT_ONCE or logits > CHUNK):
            yield run
            run, tokens, widest = [], len(request.sequence), len(request.tokens)
        run.append(request)
    if run:
        yield run


@torch.no_grad()
def score_together(model: LanguageModel, requests: Sequence[Scoring]) -> list[list[float]]:
    if is_plain_transformer(model):
        tree = Tree([request.sequence[:-1] for request in requests])
        logprobs = tree_logprobs(model, tree, [request.tokens for request in requests], 1.0)
    else:
        logprobs = _row_logprobs(model, requests)
    return [own.tolist() for own in logprobs.split([len(r.tokens) for r in requests])]


def _row_logprobs(model: LanguageModel, requests: Sequence[Scoring]) -> Tensor:
    """Pads on the left, so that only the last columns need logits."""
    inputs = [torch.tensor(request.sequence[:-1]) for request in requests]
    ids = pad_sequence(inputs, True, -1, "left").to(model.device)
    present, widest = ids >= 0, max(len(request.tokens) for request in requests)
    logits = model(
        input_ids=ids.clamp(min=0),
        attention_mask=present.long(),
        position_ids=(present.cumsum(dim=1) - 1).clamp(min=0),
        use_cache=False,
        logits_to_keep=torch.arange(-widest, 0, device=model.device),
    ).logits
    parts = [
        chosen_logprobs(some, tokens)
        for row, request in zip(logits, requests, strict=True)
        for some, tokens in zip(
            row[-len(request.tokens) :].split(CHUNK),
            ids.new_tensor(request.tokens).split(CHUNK),
            strict=True,
        )
    ]
    return torch.cat(parts)
