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
        return chosen_logprobs(head(hidden).float().div_(temperature), tokens)

    def chunk(hidden: Tensor, tokens: Tensor) -> Tensor:
        if not hidden.requires_grad:
            return plain(hidden, tokens)
        if any(weight.requires_grad for weight in head.parameters()):
            return checkpoint(plain, hidden, tokens, use_reentrant=False)
        # Under a frozen head, each result depends on one row alone. Keeping its slope there
        # frees the logits, and spares computing them again.
        fixed = hidden.detach().requires_grad_()
        logprobs = plain(fixed, tokens)
        (slopes,) = torch.autograd.grad(logprobs.sum(), fixed)
        return logprobs.detach() + ((hidden - fixed.detach()).float() * slopes).sum(dim=-1)

    size = CHUNK_ON_CPU if hidden.is_cpu else CHUNK
    return torch.cat([*map(chunk, hidden.split(size), tokens.split(size))])
