"""Splits a batch into optimiser steps, and a step into backward passes."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import zip_longest
from math import nan
from operator import not_

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from coevo_core.batching import in_groups
from coevo_core.models.tree import shared_length
from coevo_core.sampling.reply import Reply
from coevo_core.training import team
from coevo_core.training.rollouts import Rollout

Pass = dict[str, Tensor]
Split = Callable[[Sequence[Rollout], int], Sequence[Sequence[Rollout]]]


def in_updates(rollouts: Sequence[Rollout], count: int) -> list[Sequence[Rollout]]:
    """Gives each update an even part of every role's rollouts, and each rollout to one update.

    A recipe may return fewer rollouts than it planned, and then the last updates are empty.
    """
    updates: list[list[Rollout]] = [[] for _ in range(count)]
    for role in dict.fromkeys(rollout.role for rollout in rollouts):
        own = [rollout for rollout in rollouts if rollout.role == role]
        for number, update in enumerate(updates):
            update += own[len(own) * number // count : len(own) * (number + 1) // count]
    return sorted(updates, key=not_)


def probes(rollouts: Sequence[Rollout], each: int) -> list[Rollout]:
    """Picks the longest of each call to the sampler, whose replies share weights and decoding."""
    by_call = defaultdict(list)
    for rollout in sorted(rollouts, key=lambda rollout: -len(rollout.reply.logprobs)):
        by_call[rollout.reply.call].append(rollout)
    return [rollout for own in by_call.values() for rollout in own[:each]]


def with_gradient(rollouts: Sequence[Rollout], kl: float) -> Sequence[Rollout]:
    """Drops the rollouts that add nothing to the loss, having no advantage and no KL term.

    One always stays, because AdamW moves on a gradient of zero but not on a missing one.
    """
    return (
        rollouts if kl else [rollout for rollout in rollouts if rollout.advantage] or rollouts[:1]
    )


def in_rows(rollouts: Sequence[Rollout], rows: int) -> Sequence[Sequence[Rollout]]:
    return in_groups(rollouts, max(rows, 1))


def in_trees(rollouts: Sequence[Rollout], rows: int) -> Sequence[Sequence[Rollout]]:
    """Packs rollouts into trees of at most as many nodes as that many padded rows have tokens."""
    room = rows * max(len(tokens_of(rollout)) for rollout in rollouts)
    trees: list[list[Rollout]] = [[]]
    nodes, previous = 0, tuple[int, ...]()
    for rollout in sorted(rollouts, key=tokens_of):
        sequence = tokens_of(rollout)
        nodes += len(sequence) - shared_length(previous, sequence)
        if nodes > room and trees[-1]:
            trees.append([])
            nodes = len(sequence)
        trees[-1].append(rollout)
        previous = sequence
    return trees


def own_passes(update: Sequence[Rollout], split: Split, rows: int) -> list[list[Rollout]]:
    """Returns this member's passes, padded with rollouts that have no token to train on.

    TRL gathers a metric per row in each pass, and FSDP the weights, so all members need the same
    number of both.
    """
    shares = team.shares(update)
    passes = []
    for together in zip_longest(*(split(s, rows) if s else [] for s in shares), fillvalue=()):
        own = together[team.rank()]
        first = (own or shares[team.rank()] or update)[0]
        idle = replace(first.reply, sampled=(False,) * len(first.reply.tokens))
        passes.append([*own, *[replace(first, reply=idle)] * (max(map(len, together)) - len(own))])
    return passes


def collate(rollouts: Sequence[Rollout], filler: int, device: torch.device) -> Pass:
    """Lays the rollouts out as TRL's GRPO loss reads them."""

    def padded(rows: Sequence[Sequence[float]], side: str, value: float = 0) -> Tensor:
        tensors = [torch.tensor(row) for row in rows]
        return pad_sequence(tensors, True, value, side).to(device)

    replies = [rollout.reply for rollout in rollouts]
    extra_clips = [rollout.reward.extra_clip for rollout in rollouts]
    return {
        "prompt_ids": padded([reply.prompt for reply in replies], "left", filler),
        "prompt_mask": padded([[1] * len(reply.prompt) for reply in replies], "left"),
        "completion_ids": padded([reply.tokens for reply in replies], "right", filler),
        "completion_mask": padded([[1] * len(reply.tokens) for reply in replies], "right"),
        # TRL's name for tokens that are read but not trained on.
        "tool_mask": padded([reply.sampled for reply in replies], "right").long(),
        "sampler_logprobs": padded([*map(_sampler_logprobs, replies)], "right", nan),
        "extra_clip": torch.tensor(extra_clips, device=device),
        "advantages": padded([rollout.token_advantages for rollout in rollouts], "right"),
    }


def _sampler_logprobs(reply: Reply) -> list[float]:
    """Returns log-probabilities, with NaN for each token that this role did not sample."""
    known = zip_longest(reply.sampled, reply.logprobs, fillvalue=nan)
    return [logprob if sampled else nan for sampled, logprob in known]


def tokens_of(rollout: Rollout) -> tuple[int, ...]:
    return rollout.reply.prompt + rollout.reply.tokens
