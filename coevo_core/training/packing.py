"""Lays out a pass of SFT as one row, in which the start that its prompts share comes only once."""

from collections.abc import Sequence
from typing import Any

import torch

from coevo_core.models.attention import is_plain_transformer, use_our_attention
from coevo_core.models.loading import LanguageModel
from coevo_core.models.tree import Tree, TreeAttention
from coevo_core.sampling.reply import Reply

MOST_NODES = 0.75  # of the padded rows' tokens, above which a tree saves too little


def as_one_row(model: LanguageModel, replies: Sequence[Reply]) -> dict[str, Any] | None:
    """Returns the model's inputs and the `completion_mask`, or None if separate rows are better.

    The loss predicts each token from the one before it in the row, and counts it once. So the
    replies must part ways before their first trained token.
    """
    if not is_plain_transformer(model):
        return None
    tree = Tree([reply.prompt + reply.tokens for reply in replies])
    edges = [
        (path[place - 1], path[place])
        for reply, path in zip(replies, tree.paths, strict=True)
        for place, is_trained in enumerate(reply.sampled, len(reply.prompt))
        if is_trained
    ]
    nodes = sorted({node for parent, node in edges if node == parent + 1})
    padded = len(replies) * max(map(len, tree.paths))
    if len(nodes) < len(edges) or len(tree.tokens) > MOST_NODES * padded:
        return None
    trained = torch.zeros(1, len(tree.tokens), dtype=torch.long)
    trained[0, nodes] = 1
    use_our_attention(model)
    return {
        "input_ids": torch.tensor([tree.tokens]),
        "position_ids": torch.tensor([tree.positions]),
        "attention_mask": trained.new_empty(0, 0, 0, 0),  # given four axes, it builds no mask
        "attend": TreeAttention(tree),
        "completion_mask": trained,
    }
