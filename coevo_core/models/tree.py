"""Scores sequences as one tree, so that what they share is computed once and padding never is.

Each distinct prefix is one node, and a node attends only to its ancestors. The log-probabilities
and gradients equal those of the separate sequences.
"""

from collections.abc import Iterator, Sequence
from functools import partial

import torch
from torch import Tensor

from coevo_core.models import flash
from coevo_core.models.attention import head_width, hidden_states
from coevo_core.models.loading import LanguageModel
from coevo_core.models.logprobs import token_logprobs
from coevo_core.models.masked_attention import masked_attention
from coevo_core.models.sharding import as_forward

# A token's attention costs as much as the rest of a layer when it reads this many model widths.
ATTENTION_PARITY = 6
MASK_COST = 2  # of attention under a mask, against the causal kernel's
# Nodes attend in blocks, each with its own copy of its ancestors' keys.
SMALLEST_BLOCK, BLOCKS_PER_PATH = 128, 8
MOST_KEY_COPIES = 4  # for each node, if each branch is to have its own copy


class Tree:
    """Nodes are numbered depth first, so a node's descendants run from it to its `end`."""

    def __init__(self, sequences: Sequence[Sequence[int]]) -> None:
        self.tokens: list[int] = []
        self.positions: list[int] = []
        self.paths: list[list[int]] = [[] for _ in sequences]
        self.branches: list[tuple[int, list[int]]] = []  # a count of new nodes, and their path
        self.ends = torch.zeros(sum(map(len, sequences)), dtype=torch.long)
        previous: Sequence[int] = []
        path: list[int] = []
        for number, sequence in sorted(enumerate(sequences), key=lambda pair: tuple(pair[1])):
            shared, first = shared_length(previous, sequence), len(self.tokens)
            self.tokens += sequence[shared:]
            self.positions += range(shared, len(sequence))
            path = self.paths[number] = [*path[:shared], *range(first, len(self.tokens))]
            self.ends[path] = len(self.tokens)
            if shared < len(sequence):
                self.branches.append((len(sequence) - shared, path))
            previous = sequence

    def blocks(self) -> Iterator[tuple[Tensor, Tensor]]:
        """Runs of nodes, each with all the nodes that any of them sees."""
        size = max(SMALLEST_BLOCK, max(self.positions) // BLOCKS_PER_PATH)
        for block in torch.arange(len(self.tokens)).split(size):
            yield block, (self.ends[: block[-1] + 1] > block[0]).nonzero()[:, 0]

    def cost(self, width: int) -> float:
        return sum(_cost(len(block), MASK_COST * len(seen), width) for block, seen in self.blocks())

    def suits_flash(self, device: torch.device, dtype: torch.dtype, head_width: int) -> bool:
        """Many short branches on one long start are better served in blocks."""
        keys = sum(len(path) for _, path in self.branches)
        is_lean = keys <= MOST_KEY_COPIES * len(self.tokens)
        return is_lean and flash.has_flash(device, dtype, head_width)


class TreeAttention:
    """Chooses its way at the first layer, when the precision is known."""

    def __init__(self, tree: Tree) -> None:
        self._tree = tree
        self._way: _ByBranches | _InBlocks | None = None

    def __call__(self, _: int, query: Tensor, key: Tensor, value: Tensor, scale: float) -> Tensor:
        if self._way is None:
            is_flash = self._tree.suits_flash(query.device, query.dtype, query.size(2))
            self._way = (_ByBranches if is_flash else _InBlocks)(self._tree, query.device)
        return self._way(query, key, value, scale)


class _ByBranches:
    """A branch's nodes end its path, so they attend to it causally and need no mask."""

    def __init__(self, tree: Tree, device: torch.device) -> None:
        counts, paths = zip(*tree.branches, strict=True)
        self._seen = torch.tensor([node for path in paths for node in path], device=device)
        self._spans = flash.Spans.of(counts, device), flash.Spans.of([*map(len, paths)], device)

    def __call__(self, query: Tensor, key: Tensor, value: Tensor, scale: float) -> Tensor:
        keys, values = (part.index_select(0, self._seen) for part in (key, value))
        return flash.flash_attention(query, keys, values, *self._spans, scale, causal=True)[0]


class _InBlocks:
    def __init__(self, tree: Tree, device: torch.device) -> None:
        blocks = list(tree.blocks())
        self._seen = torch.cat([seen for _, seen in blocks]).to(device)
        self._masks = [
            ((seen <= block[:, None]) & (block[:, None] < tree.ends[seen])).to(device)
            for block, seen in blocks
        ]
        self._biases: list[Tensor] = []

    def __call__(self, query: Tensor, key: Tensor, value: Tensor, scale: float) -> Tensor:
        # The query heads that share a key head pass as more queries, so no key is repeated.
        heads, group = key.size(1), query.size(1) // key.size(1)
        self._biases = self._biases or [
            torch.where(mask, 0, -torch.inf).to(query.dtype).repeat_interleave(group, dim=0)
            for mask in self._masks
        ]
        queries = query.unflatten(1, (heads, group)).transpose(0, 1).flatten(1, 2)[None]
        asking, seen = zip(*(bias.shape for bias in self._biases), strict=True)
        keys, values = (
            part.index_select(0, self._seen).transpose(0, 1)[None].split(seen, dim=2)
            for part in (key, value)
        )
        blocks = zip(queries.split(asking, dim=2), keys, values, self._biases, strict=True)
        mixed = torch.cat([masked_attention(*block, scale) for block in blocks], dim=2)
        return mixed[0].unflatten(1, (-1, group)).transpose(0, 1).flatten(1, 2)


def score_as_tree(
    model: LanguageModel, ids: Tensor, mask: Tensor, scored: int, temperature: float
) -> Tensor | None:
    """Returns the last `scored` columns' log-probabilities, or None if a tree would cost more."""
    present, (rows, columns) = mask.bool(), ids.shape
    width = model.config.get_text_config().hidden_size
    # Nothing is predicted from a sequence's last token.
    tree = Tree([row[keep].tolist()[:-1] for row, keep in zip(ids, present, strict=True)])
    dtype = torch.bfloat16 if torch.is_autocast_enabled(ids.device.type) else model.dtype
    is_flash = tree.suits_flash(ids.device, dtype, head_width(model))
    if not is_flash and tree.cost(width) > _cost(rows * columns, columns / 2, width):
        return None
    targets = present[:, -scored:]
    ends = [row[keep].tolist() for row, keep in zip(ids[:, -scored:], targets, strict=True)]
    logprobs = tree_logprobs(model, tree, ends, temperature)
    return logprobs.new_zeros(targets.shape).masked_scatter(targets, logprobs)


def tree_logprobs(
    model: LanguageModel, tree: Tree, ends: Sequence[Sequence[int]], temperature: float
) -> Tensor:
    """Returns, in one row, the log-probabilities of the tokens that end each sequence.

    The tree holds the sequences without their last tokens.
    """
    tensor = partial(torch.tensor, dtype=torch.long, device=model.device)
    vocabulary = model.config.get_text_config().vocab_size
    edges = [
        node * vocabulary + token
        for path, end in zip(tree.paths, ends, strict=True)
        for node, token in zip(path[len(path) - len(end) :], end, strict=True)
    ]
    distinct, edge_of = tensor(edges).unique(return_inverse=True)
    nodes, tokens = distinct // vocabulary, distinct % vocabulary
    inputs = tensor(tree.tokens), tensor(tree.positions)

    def score() -> Tensor:
        hidden = hidden_states(model, *inputs, TreeAttention(tree))
        head = model.get_output_embeddings()
        return token_logprobs(head, hidden.index_select(0, nodes), tokens, temperature)

    return as_forward(model, score)[edge_of]


def shared_length(first: Sequence[int], second: Sequence[int]) -> int:
    differing = (n for n, (a, b) in enumerate(zip(first, second, strict=False)) if a != b)
    return next(differing, min(len(first), len(second)))


def _cost(tokens: int, read: float, width: int) -> float:
    """Estimates the cost of a pass over tokens that each attend to `read` others."""
    return tokens * (1 + read / (ATTENTION_PARITY * width))
