"""Scores sequences with a shared start as one tree, so that the start is computed once.

Each distinct prefix is one node, and a node attends only to its ancestors. The log-probabilities
and gradients equal those of the separate sequences.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

from coevo_core.models.loading import LanguageModel

# A token's attention costs as much as the rest of a layer when it reads this many model widths.
ATTENTION_PARITY = 6


class Tree:
    def __init__(self, sequences: Sequence[Sequence[int]]) -> None:
        nodes: dict[tuple[int, int], int] = {}
        self.paths: list[list[int]] = []
        for sequence in sequences:
            path = [-1]
            for token in sequence[:-1]:  # nothing is predicted from the last token
                path.append(nodes.setdefault((path[-1], token), len(nodes)))
            self.paths.append(path[1:])
        self.tokens = [token for _, token in nodes]

    def inputs(self, device: torch.device) -> dict[str, Tensor]:
        size = len(self.tokens)
        positions = torch.zeros(size, dtype=torch.long)
        visible = torch.zeros(size, size, dtype=torch.bool)
        for path in map(torch.tensor, self.paths):
            positions[path] = torch.arange(len(path))
            visible[path[:, None], path] = True
        return {
            "input_ids": torch.tensor([self.tokens], device=device),
            "position_ids": positions[None].to(device),
            # A node is numbered after its ancestors and before its descendants.
            "attention_mask": visible.tril()[None, None].to(device),
        }


def score_as_tree(
    model: LanguageModel, ids: Tensor, mask: Tensor, scored: int, temperature: float, width: int
) -> tuple[Tensor, Tensor] | None:
    """Log-probabilities and entropies of the last `scored` columns, or None if a tree is no use."""
    present = mask.bool()
    tree = Tree([row[keep].tolist() for row, keep in zip(ids, present, strict=True)])
    if _cost(len(tree.tokens), width) > len(ids) * _cost(ids.size(1), width):
        return None
    targets = present[:, -scored:]
    counts = targets.sum(dim=1).tolist()
    sources = [
        node for path, n in zip(tree.paths, counts, strict=True) for node in path[len(path) - n :]
    ]
    nodes, rows = torch.tensor(sources, device=ids.device).unique(return_inverse=True)
    logits = model(**tree.inputs(ids.device), logits_to_keep=nodes, use_cache=False).logits[0]
    logprobs = (logits.float() / temperature).log_softmax(dim=-1)
    with torch.no_grad():
        entropies = -(logprobs.exp() * logprobs).sum(dim=-1)
    blank = logprobs.new_zeros(targets.shape)
    return (
        blank.masked_scatter(targets, logprobs[rows, ids[:, -scored:][targets]]),
        blank.masked_scatter(targets, entropies[rows]),
    )


def _cost(tokens: int, width: int) -> float:
    """Of one pass. Attention over a tree is dense, so a large one costs more than sharing saves."""
    return tokens * (1 + tokens / (ATTENTION_PARITY * width))
