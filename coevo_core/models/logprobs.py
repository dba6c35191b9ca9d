"""Computes log-probabilities of chosen tokens, with no table of all the logits ever in memory."""

import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

# A CPU's allocator reuses small blocks, and maps large ones afresh each time.
CHUNK_ON_CPU, CHUNK = 160, 1024


def chosen_logprobs(logits: Tensor, tokens: Tensor) -> Tensor:
    return logits.float().log_softmax(dim=-1).gather(1, tokens[:, None])[:, 0]


def token_logprobs(head: nn.Module, hidden: Tensor, tokens: Tensor, temperature: float) -> Tensor:
    def plain(hidden: Tensor, tokens: Tensor) -> Tensor:
        return chosen_logprobs(_tempered(head(hidden), temperature), tokens)

    def chunk(hidden: Tensor, tokens: Tensor) -> Tensor:
        if not hidden.requires_grad:
            return plain(hidden, tokens)
        if any(weight.requires_grad for weight in head.parameters()):
            return checkpoint(plain, hidden, tokens, use_reentrant=False)
        # Under a frozen head, each result depends on one row alone. Keeping its slope there
        # frees the logits, and spares computing them again.
        logits = head(fixed := hidden.detach().requires_grad_())
        every = _tempered(logits.detach(), temperature).log_softmax(dim=-1)
        logprobs = every.gather(1, tokens[:, None])
        # The negative logarithm's slope at a logit is its probability, less 1 if it was chosen.
        at_logits = every.exp_().scatter_(1, tokens[:, None], logprobs.expm1())
        (slopes,) = torch.autograd.grad(logits, fixed, at_logits.to(logits.dtype))
        moved = ((hidden - fixed.detach()).float() * slopes).sum(dim=-1)
        return logprobs[:, 0] - moved / temperature

    size = CHUNK_ON_CPU if hidden.is_cpu else CHUNK
    return torch.cat([*map(chunk, hidden.split(size), tokens.split(size))])


def _tempered(logits: Tensor, temperature: float) -> Tensor:
    return logits.float() if temperature == 1 else logits.float() / temperature
