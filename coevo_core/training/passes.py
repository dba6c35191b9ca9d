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
from coevo_core.sampling.player import Reply
from coevo_core.training import team
from coevo_core.training.episodes import Episode
from coevo_core.training.tree import shared_length

Pass = dict[str, Tensor]
Split = Callable[[Sequence[Episode], int], Sequence[Sequence[Episode]]]


def in_updates(episodes: Sequence[Episode], count: int) -> list[Sequence[Episode]]:
    """Gives each update an even part of every role's episodes, and each episode to one update.

    A recipe may return fewer episodes than it planned, and then the last updates are empty.
    """
    updates: list[list[Episode]] = [[] for _ in range(count)]
    for role in dict.fromkeys(episode.role for episode in episodes):
        own = [episode for episode in episodes if episode.role == role]
        for number, update in enumerate(updates):
            update += own[len(own) * number // count : len(own) * (number + 1) // count]
    return sorted(updates, key=not_)


def probes(episodes: Sequence[Episode], each: int) -> list[Episode]:
    """Picks the longest of each call to the sampler, whose replies share weights and decoding."""
    by_call = defaultdict(list)
    for episode in sorted(episodes, key=lambda episode: -len(episode.reply.logprobs)):
        by_call[episode.reply.call].append(episode)
    return [episode for own in by_call.values() for episode in own[:each]]


def with_gradient(episodes: Sequence[Episode], kl: float) -> Sequence[Episode]:
    """With no KL term, an episode with no advantage adds nothing to the loss.

    One always stays, because AdamW moves on a gradient of zero but not on a missing one.
    """
    return (
        episodes if kl else [episode for episode in episodes if episode.advantage] or episodes[:1]
    )


def in_rows(episodes: Sequence[Episode], rows: int) -> Sequence[Sequence[Episode]]:
    return in_groups(episodes, max(rows, 1))


def in_trees(episodes: Sequence[Episode], rows: int) -> Sequence[Sequence[Episode]]:
    """No tree has more nodes than that many padded rows would have tokens, or else one episode."""
    room = rows * max(len(tokens_of(episode)) for episode in episodes)
    trees: list[list[Episode]] = [[]]
    nodes, previous = 0, tuple[int, ...]()
    for episode in sorted(episodes, key=tokens_of):
        sequence = tokens_of(episode)
        nodes += len(sequence) - shared_length(previous, sequence)
        if nodes > room and trees[-1]:
            trees.append([])
            nodes = len(sequence)
        trees[-1].append(episode)
        previous = sequence
    return trees


def own_passes(update: Sequence[Episode], split: Split, rows: int) -> list[list[Episode]]:
    """Returns this member's passes, padded with episodes that have no token to train on.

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


def collate(episodes: Sequence[Episode], filler: int, device: torch.device) -> Pass:
    """Lays the episodes out as TRL's GRPO loss reads them."""

    def padded(rows: Sequence[Sequence[float]], side: str, value: float = 0) -> Tensor:
        tensors = [torch.tensor(row) for row in rows]
        return pad_sequence(tensors, True, value, side).to(device)

    replies = [episode.reply for episode in episodes]
    return {
        "prompt_ids": padded([reply.prompt for reply in replies], "left", filler),
        "prompt_mask": padded([[1] * len(reply.prompt) for reply in replies], "left"),
        "completion_ids": padded([reply.tokens for reply in replies], "right", filler),
        "completion_mask": padded([[1] * len(reply.tokens) for reply in replies], "right"),
        # TRL's name for tokens that are read but not trained on.
        "tool_mask": padded([reply.sampled for reply in replies], "right").long(),
        "sampler_logprobs": padded([*map(_sampler_logprobs, replies)], "right", nan),
        "extra_clip": torch.tensor([e.reward.extra_clip for e in episodes], device=device),
        "advantages": torch.tensor([e.advantage for e in episodes], device=device),
    }


def _sampler_logprobs(reply: Reply) -> list[float]:
    """They are NaN for forced tokens, tools' results, and a reply that another wrote."""
    known = zip_longest(reply.sampled, reply.logprobs, fillvalue=nan)
    return [logprob if sampled else nan for sampled, logprob in known]


def tokens_of(episode: Episode) -> tuple[int, ...]:
    return episode.reply.prompt + episode.reply.tokens
